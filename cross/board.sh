#!/bin/sh
# Reads a board profile, which docs/releases.md describes.
# usage: cross/board.sh profile BOARD    prints it checked and clean, with every key
#        cross/board.sh config BOARD     prints the example config with its limits
# BOARD is a name in boards/, or the path of a profile.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=cross/toolchain.sh
. "$root/cross/toolchain.sh"
export LC_ALL=C
usage="usage: cross/board.sh profile|config BOARD"
[ $# = 2 ] || fail "$usage"

case $2 in
  */*) file=$2 ;;
  *) file=$root/boards/$(printf %s "${2%.conf}" | tr '[:upper:]' '[:lower:]').conf ;;
esac
if [ ! -f "$file" ]; then
  fail "there is no board '$2'. Give the path of a profile, or one of: $(cd "$root/boards" && echo *.conf | sed 's/\.conf//g')"
fi
[ "$(tr -cd '\000' <"$file" | wc -c)" -eq 0 ] || fail "$file is UTF-16 or not text: save it as UTF-8"

profile=$(awk -v features="$(sed -n '/^\[features]/,/^\[/s/^\([a-z0-9_-]*\) =.*/\1/p' "$root/Cargo.toml" | xargs)" \
  -f "$root/cross/board.awk" "$file")

value() {
  printf '%s\n' "$profile" | sed -n "s/^$1=//p"
}

case $1 in
  profile) printf '%s\n' "$profile" ;;
  config)
    sed "s|/etc/rowgate|$(value CONFIG_DIR)|g" "$root/cross/packaging/rowgate.example.toml" |
      while IFS= read -r line; do
        printf '%s\n' "$line"
        [ "$line" = "[security]" ] || continue
        echo "# Sized for a memory limit of $(value MEMORY_MAX_MB) MB, and for the board's flash."
        printf '%s\n' "$profile" | sed -n 's/^\(MAX_.*\)=\(..*\)/\1 = \2/p' | tr '[:upper:]' '[:lower:]'
        echo
      done
    ;;
  *) fail "$usage" ;;
esac
