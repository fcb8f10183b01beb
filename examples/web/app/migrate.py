# This runs before each new version of the app starts, so it must be safe to repeat.
# The old version is still serving, so it must also work on the new schema.
import psycopg2

with psycopg2.connect("") as db, db.cursor() as cursor:
    cursor.execute("CREATE TABLE IF NOT EXISTS visits (id serial PRIMARY KEY, at timestamptz DEFAULT now())")
