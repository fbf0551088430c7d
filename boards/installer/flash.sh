#!/bin/sh
# Installs or upgrades rowgate on a box, over ssh alone. This script runs on the developer's machine.
# usage: boards/installer/flash.sh HOST TARBALL [INSTALLER_OPTION...]
# $SSH is the command to connect with.
set -eu
# shellcheck source=cross/toolchain.sh
. "$(dirname "$0")/../../cross/toolchain.sh"
[ $# -ge 2 ] || fail "usage: make flash BOARD=NAME HOST=user@box"
host=$1 tarball=$2
shift 2
case $host in -*) fail "HOST must be user@box; give ssh's options in SSH" ;; esac
case "$*" in *[!A-Za-z0-9\ =-]*) fail "'$*' are not options of the installer" ;; esac
SSH=${SSH:-ssh -o ServerAliveInterval=15}
NEEDS_PASSWORD=77

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
tar -xzf "$tarball" -C "$stage" || fail "cannot unpack $tarball"
kit=$(echo "$stage"/*)
[ -f "$kit/install.sh" ] || fail "$tarball holds no installer: make it with 'make dist'"
tar -C "$kit" --format=ustar -czf "$stage/kit.tgz" install.sh services board.conf rowgate.sha256 rowgate.example.toml
kit_bytes=$(($(wc -c <"$stage/kit.tgz")))
binary_bytes=$(($(wc -c <"$kit/rowgate")))
folder=/tmp/${stage##*/}.rowgate

# The scripts go to /tmp, which is memory. The binary follows them on the same stream, straight to its folder;
# dd reads single bytes so as to take none of it. Only when sudo wants a password does it wait in /tmp.
receive="mkdir -m 700 $folder && cd $folder || exit 1
trap \"rm -rf $folder\" EXIT
trap \"exit 1\" HUP PIPE TERM
dd bs=1 count=$kit_bytes of=kit.tgz 2>/dev/null
gunzip <kit.tgz >kit.tar && tar -xf kit.tar || { echo error: the transfer was cut, or /tmp is full >&2; exit 1; }
if [ \$(id -u) != 0 ] && command -v sudo >/dev/null && ! sudo -n true 2>/dev/null; then
  cat >rowgate || exit 1
  trap - EXIT
  exit $NEEDS_PASSWORD
fi
sh ./install.sh --stdin $binary_bytes $*"

status=0
# shellcheck disable=SC2086 # a command and its options
cat "$stage/kit.tgz" "$kit/rowgate" | $SSH "$host" "sh -c '$receive'" || status=$?
if [ $status = $NEEDS_PASSWORD ]; then
  status=0
  # shellcheck disable=SC2086 # a command and its options
  $SSH -t "$host" "sh -c 'trap \"rm -rf $folder\" EXIT; sh $folder/install.sh $*'" || status=$?
fi
[ $status != 255 ] || echo "ssh failed or dropped. If a trial had begun, the box finishes it or goes back by itself;" \
  "the outcome is in /var/run/rowgate-install/log there." >&2
exit $status
