#!/bin/bash
# Makes the cluster on first start, brings the extension up to date on every start, and becomes the server.
set -euo pipefail
: "${POSTGRES_PASSWORD:?set it to the password that user postgres is to have}"
PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
export PGDATA=${PGDATA:-/var/lib/postgresql/data}

if [ ! -d "$PGDATA" ]; then
    rm -rf "$PGDATA.new"
    initdb --encoding=UTF8 --locale=C.UTF-8 --auth-local=peer --auth-host=scram-sha-256 \
        --pwfile=<(printf '%s\n' "$POSTGRES_PASSWORD") "$PGDATA.new"
    echo "host all all all scram-sha-256" >>"$PGDATA.new/pg_hba.conf"
    cat >>"$PGDATA.new/postgresql.conf" <<-SETTINGS
	shared_preload_libraries = 'pg_cron'
	cron.database_name = 'hexhaven'
	cron.use_background_workers = on
	max_worker_processes = 16
	jit = off
	SETTINGS
    echo "CREATE DATABASE hexhaven" | postgres --single -D "$PGDATA.new" -c shared_preload_libraries= postgres >/dev/null
    mv "$PGDATA.new" "$PGDATA"
fi
unset POSTGRES_PASSWORD

# No TCP yet, so the health check passes only once the extension is there.
pg_ctl start --silent -o "-c listen_addresses="
psql --quiet --dbname hexhaven -c "SET client_min_messages = warning" -c "CREATE EXTENSION IF NOT EXISTS pg_cron"
hexhaven setup --db "host=/var/run/postgresql dbname=hexhaven"
pg_ctl stop --silent

exec postgres -c "listen_addresses=${LISTEN_ADDRESSES:-*}" "$@"
