# nginx with TLS, an app, PostgreSQL and a migration job. As root, in a copy of this folder:
#
#   docker build -t shop:1 app
#   refit deploy
#   curl --cacert /etc/ssl/shop/fullchain.pem https://localhost:8443
#
# Then change something, and deploy again or leave `refit agent` running. No request fails:
#
# - An edit of nginx.conf or postgresql.conf is checked, and then reloaded.
# - So is a new certificate in /etc/ssl/shop. The first one is self-signed.
# - A new app, built as shop:2 and named in app_image, takes over once it is ready.
site: shop

vars:
  app_image: shop:1
  db_password: change-me # change it before the first deploy; `refit secret encrypt` makes it safe to commit

presets:
  shop:
    image: "{{ app_image }}"
    pull_policy: never # it is built on this host
    environment: {PGHOST: db, PGUSER: shop, PGPASSWORD: "{{ db_password }}"}

containers:
  proxy:
    image: nginx:1.27
    ports: ["127.0.0.1:8443:443"]
    files:
      /etc/nginx/nginx.conf: {source: nginx.conf}
    volumes: [/etc/ssl/shop:/tls:ro]
    watch: [/etc/ssl/shop]
    check: [nginx, -t]
    reload: SIGHUP
    ready: {port: 443, scheme: https, path: /up}
    depends_on:
      certificate: {condition: completed}
      app: {reload: true} # nginx looks up the app's address only when it reads its config

  app:
    extends: shop
    rollout: {order: start-first}
    ready: {port: 8000, path: /health, timeout: 15s}
    on_unready: restart
    depends_on: [migrate]

  migrate:
    extends: shop
    job: on_change
    command: [python, migrate.py]
    depends_on: [db]

  db:
    image: postgres:17
    command: [postgres, --config-file=/etc/postgresql.conf]
    environment: {POSTGRES_USER: shop, POSTGRES_PASSWORD: "{{ db_password }}"}
    files:
      /etc/postgresql.conf: {source: postgresql.conf}
    volumes: [data:/var/lib/postgresql/data]
    check: [postgres, -C, work_mem, --config-file=/etc/postgresql.conf] # prints one setting, and fails on an error anywhere in the file
    reload: SIGHUP
    ready: {exec: [pg_isready, --host=localhost, --username=shop], interval: 30s}

  certificate:
    image: nginx:1.27 # only because this image has openssl
    job: once
    volumes: [/etc/ssl/shop:/tls]
    command:
      - sh
      - -c
      - test -e /tls/privkey.pem || openssl req -x509 -newkey rsa:2048 -noenc -days 365 -subj /CN=localhost
        -addext subjectAltName=DNS:localhost -keyout /tls/privkey.pem -out /tls/fullchain.pem
