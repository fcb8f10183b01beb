# examples/web for Compose. Folders are mounted, as a mounted file would miss an editor's rename.
name: shop

x-shop: &shop
  image: shop:1
  environment: {PGHOST: db, PGUSER: shop, PGPASSWORD: change-me}

services:
  proxy:
    image: nginx:1.27
    container_name: shop-proxy
    restart: unless-stopped
    ports: ["127.0.0.1:8443:443"]
    volumes: [.:/etc/nginx:ro, /etc/ssl/shop:/tls:ro, ./download:/download:ro]
    depends_on: {app: {condition: service_healthy}}

  app:
    <<: *shop
    container_name: shop-app
    restart: unless-stopped
    healthcheck: {test: [CMD, wget, -qO-, "http://127.0.0.1:8000/health"], interval: 1s, retries: 15}
    depends_on: {migrate: {condition: service_completed_successfully}}

  migrate:
    <<: *shop
    command: [python, migrate.py]
    depends_on: {db: {condition: service_healthy}}

  db:
    image: postgres:17
    container_name: shop-db
    restart: unless-stopped
    command: [postgres, --config-file=/etc/postgresql/postgresql.conf]
    environment: {POSTGRES_USER: shop, POSTGRES_PASSWORD: change-me}
    volumes: [.:/etc/postgresql:ro, data:/var/lib/postgresql/data]
    healthcheck: {test: [CMD, pg_isready, --host=localhost, --username=shop], interval: 5s}

volumes:
  data:
