#!/bin/bash
# Runs a command as root on a fresh Debian, in a copy of this checkout's tracked files, with no container engine.
# Usage: chroot.sh RELEASE COMMAND...   The system is kept in $HEXHAVEN_CHROOT: remove that for a fresh one.
set -euo pipefail
release=$1
shift
checkout=$(dirname "$(dirname "$(realpath "$0")")")
root=${HEXHAVEN_CHROOT:-/var/cache/hexhaven/$release}

if [ ! -e "$root/etc/debian_version" ] || [ -d "$root/debootstrap" ]; then
    command -v debootstrap >/dev/null || apt-get install -qq -y debootstrap
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    mkdir -p "$root"
    debootstrap --variant=minbase --include=make,ca-certificates "$release" "$root" "$mirror" >/dev/null
    printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d" # Packages start no services.
    chmod +x "$root/usr/sbin/policy-rc.d"
fi

# The same view of the network as this machine has.
cp /etc/hosts /etc/resolv.conf "$root/etc/"
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
mkdir -p "$root/usr/src/hexhaven" "$root/data"
git -C "$checkout" ls-files -z | tar -C "$checkout" --null -T - -c | tar -C "$root/usr/src/hexhaven" -x

# The mounts and every process end with the command.
# shellcheck disable=SC2016
exec unshare --mount --pid --ipc --fork --kill-child bash -euc '
    root=$1
    shift
    mount -t proc proc "$root/proc"
    mount --rbind /dev "$root/dev"
    mount --rbind /sys "$root/sys"
    if [ -n "${HEXHAVEN_DATA:-}" ]; then
        mount --bind -o ro "$HEXHAVEN_DATA" "$root/data"
        export HEXHAVEN_DATA=/data
    fi
    chroot "$root" env -u HEXHAVEN_HOME -u HEXHAVEN_DB -C /usr/src/hexhaven HOME=/root LANG=C.UTF-8 \
        PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "$@"
' bash "$root" "$@"
