#!/bin/bash
# The image's build step: the same set-up as on any Debian machine.
set -euo pipefail
source=$(dirname "$(dirname "$(realpath "$0")")")
export PIP_NO_CACHE_DIR=1

"$source/pgext/system-packages.sh"
major=$(ls /usr/lib/postgresql)
# Debian's packages make a cluster. The image makes its own on first start, in the volume.
[ ! -d "/etc/postgresql/$major/main" ] || pg_dropcluster --stop "$major" main

/usr/bin/python3 -m venv /opt/hexhaven/client
/opt/hexhaven/client/bin/pip install --quiet --constraint "$source/pgext/constraints.txt" "$source"
ln -sf /opt/hexhaven/client/bin/hexhaven /usr/local/bin/hexhaven
hexhaven setup --files-for "$major"
rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
