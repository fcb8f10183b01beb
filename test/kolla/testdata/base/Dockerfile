FROM stand-in/debian:lab
COPY prepare /
RUN /prepare && rm /prepare
COPY api-paste.ini /etc/nova/
# Debian builds uWSGI's HTTP server as a plugin.
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 KOLLA_BASE_DISTRO=debian UWSGI_PLUGINS=corerouter,http
# Kolla's module needs an image to have a label.
LABEL name=stand-in
