import psycopg2

db = None


def app(request, respond):
    page = "Healthy\n" if request["PATH_INFO"] == "/health" else f"Hello, visitor {count_visit()}\n"
    respond("200 OK", [("Content-Type", "text/plain")])
    return [page.encode()]


def count_visit():
    global db
    if db is None or db.closed:
        db = psycopg2.connect("")  # to PGHOST, as PGUSER, with PGPASSWORD
    with db, db.cursor() as cursor:
        cursor.execute("INSERT INTO visits DEFAULT VALUES RETURNING id")
        return cursor.fetchone()[0]
