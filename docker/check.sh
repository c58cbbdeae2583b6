#!/bin/bash
# Does what the Dockerfile and the compose file would, and runs the demo against the result. For make test-image.
set -euo pipefail
cd "$(dirname "$0")"
./install.sh

port=54329
password=$(head -c 16 /dev/urandom | od -An -tx1 | tr -d ' ')
rm -rf /var/lib/postgresql/data
install -d -o postgres /var/run/postgresql
as_postgres=(setpriv --reuid postgres --regid postgres --init-groups env HOME=/var/lib/postgresql "PGPORT=$port")

if "${as_postgres[@]}" ./entrypoint.sh 2>/dev/null; then
    echo "error: the server started with no password" >&2
    exit 1
fi

for start in first second; do
    "${as_postgres[@]}" POSTGRES_PASSWORD="$password" LISTEN_ADDRESSES=127.0.0.1 ./entrypoint.sh &
    timeout 120 sh -c "until pg_isready -q --host 127.0.0.1 --port $port --dbname hexhaven; do sleep 1; done"
    export HEXHAVEN_DB=postgresql://postgres:$password@127.0.0.1:$port/hexhaven
    hexhaven doctor
    (cd /tmp && hexhaven demo)
    unset HEXHAVEN_DB
    kill -INT $!
    wait $!
    echo "The $start start passed."
done
