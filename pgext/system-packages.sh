#!/bin/bash
# Installs what is missing of PostgreSQL and the extensions that Hexhaven builds on, from Debian.
# Usage: system-packages.sh [MAJOR]   (default: the newest server installed, or else the release's own)
#        system-packages.sh --only PACKAGE...
set -euo pipefail

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_update() {
    [ -n "${updated:-}" ] || as_root apt-get -qq update
    updated=yes
}

# A server that is already there is not upgraded: only the packages that are missing are named.
install() {
    local package missing=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing with apt: ${missing[*]}" >&2
    apt_update
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Debian 12 has no h3-pg, and Debian 13's binaries need a newer glibc, so build Debian 13's sources.
build_h3() {
    install build-essential cmake dpkg-dev debian-archive-keyring "postgresql-server-dev-$major"
    echo "Building libh3 (into /usr/local) and h3-pg from Debian 13's source packages" >&2
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    chmod 755 "$work"
    cd "$work"
    mkdir -p lists/partial cache
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
    local apt=(apt-get -qq -o "Dir::Etc::sourcelist=$work/sources.list" -o Dir::Etc::sourceparts=/dev/null
        -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work/cache")
    quietly "${apt[@]}" update
    quietly "${apt[@]}" source libh3-1 postgresql-17-h3
    quietly cmake -S libh3-*/ -B libh3 -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON -DBUILD_TESTING=OFF \
        -DBUILD_BENCHMARKS=OFF -DBUILD_FUZZERS=OFF -DBUILD_FILTERS=OFF -DBUILD_GENERATORS=OFF -DENABLE_DOCS=OFF
    quietly cmake --build libh3 -j "$(nproc)"
    quietly as_root cmake --install libh3
    as_root ldconfig
    quietly cmake -S h3-pg-*/ -B h3pg -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS=-I/usr/local/include/h3 \
        -DPostgreSQL_CONFIG="/usr/lib/postgresql/$major/bin/pg_config"
    quietly cmake --build h3pg -j "$(nproc)"
    quietly as_root cmake --install h3pg --component h3-pg
}

quietly() {
    "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2; return 1; }
}

if ! command -v apt-get >/dev/null; then
    echo "error: set-up installs PostgreSQL with apt, which this machine lacks. Use Debian 12 or 13, or docker/." >&2
    exit 1
fi

if [ "${1:-}" = --only ]; then
    install "${@:2}"
    exit
fi

major=${1:-$(find /usr/lib/postgresql/*/bin/postgres 2>/dev/null | cut -d/ -f5 | sort -n | tail -n 1 || true)}
if [ -z "$major" ]; then
    apt_update
    major=$(apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p')
fi

install ca-certificates libgomp1 python3-venv "postgresql-$major" "postgresql-plpython3-$major" "postgresql-$major-cron" \
    "postgresql-$major-postgis-3" "postgresql-$major-postgis-3-scripts"

if [ ! -e "/usr/share/postgresql/$major/extension/h3_postgis.control" ]; then
    apt_update
    if apt-cache show "postgresql-$major-h3" >/dev/null 2>&1; then install "postgresql-$major-h3"; else build_h3; fi
fi

# From Debian 13 on, the release's CPU build of torch is recent enough, and spares a CUDA build of several GB.
if /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 13))'; then
    install python3-torch
fi
