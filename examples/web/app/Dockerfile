FROM python:3.13-slim
RUN pip install --no-cache-dir gunicorn psycopg2-binary
WORKDIR /app
COPY --chown=www-data *.py ./
USER www-data
ENV HOME=/tmp
CMD ["gunicorn", "--bind=0.0.0.0:8000", "--workers=2", "app:app"]
