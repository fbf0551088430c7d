#!/bin/sh
# Prints the size of the armv7 release binary for each set of features, and fails if one is over its budget.
# usage: cross/size.sh FEATURES...
#        cross/size.sh --crates [FEATURES]    shows where the bytes are
set -eu
cd "$(dirname "$0")/.."

target=armv7-unknown-linux-musleabihf

# A symbol counts for the first crate in its name. Unnamed constants and unwind tables are left out.
if [ "${1-}" = --crates ]; then
  binary=$(cross/build.sh "$target" "${2:-default}" --symbols)
  nm --demangle --print-size --radix=d "$binary" | awk '
    NF < 4 || $3 ~ /[bB]/ || $4 ~ /^\.L/ || seen[$1]++ { next }
    { owner = "(C and assembly)" }
    match($0, /[a-z_0-9]+::/) { owner = substr($0, RSTART, RLENGTH - 2) }
    { bytes[owner] += $2 }
    END { for (owner in bytes) printf "%9d %s\n", bytes[owner], owner }' | sort -rn
  echo "The symbols are in $binary"
  exit
fi

status=0
for features; do
  case $features in
    default) budget=$((4096 * 1024)) ;;
    postgres) budget=$((2560 * 1024)) ;;
    *) budget= ;;
  esac
  binary=$(cross/build.sh "$target" "$features")
  bytes=$(wc -c <"$binary")
  verdict=
  if [ -n "$budget" ] && [ "$bytes" -gt "$budget" ]; then
    verdict="  OVER the budget of $budget"
    status=1
  elif [ -n "$budget" ]; then
    verdict="  $((100 * bytes / budget))% of the budget"
  fi
  printf '%-10s %9d bytes%s\n' "$features" "$bytes" "$verdict"
done
exit "$status"
