#!/bin/sh
# Adds to the release folder what is made from its `full` archives: wheels, the MCP bundle and the ways to find them.
# ROWGATE_RELEASE_URL is the address at which that folder will be served.
set -eu
cd "$(dirname "$0")/../.."
. cross/packaging/packing.sh
url=${ROWGATE_RELEASE_URL:-}
url=${url%/}
# It is written into a script and into JSON.
case $url in *[!A-Za-z0-9:/._~%+-]*) fail "ROWGATE_RELEASE_URL may hold only letters, digits and :/._~%+-" ;; esac

targets=$(find "$dist/" -maxdepth 1 -printf '%f\n' | sed -En "s/^rowgate-$version-(.*)-full\.(tar\.gz|zip)$/\1/p" | sort)
[ -n "$targets" ] || fail "$dist holds no full archive of version $version: run 'make dist FEATURES=full'"
for target in $targets; do cross/packaging/wheel.sh "$target"; done
# shellcheck disable=SC2086 # one word per target
bundle=$(cross/packaging/mcpb.sh $targets)
echo "$bundle"

sed "s|^RELEASE_URL=|&$url|" cross/packaging/get.sh >"$dist/get.sh"
sed "s|^ARG VERSION$|&=$version|" cross/packaging/Dockerfile >"$dist/Dockerfile"

case $url in
  https://github.com/*/*/releases/download/*)
    fill cross/packaging/server.json -e "s|@RELEASE_URL@|$url|" -e "s|@REPOSITORY@|${url%/releases/download/*}|" \
      -e "s|@OWNER@|$(echo "$url" | cut -d/ -f4)|" -e "s|@BUNDLE_SHA256@|$(sha256sum <"$bundle" | cut -c1-64)|" \
      >"$dist/server.json"
    ;;
  *)
    rm -f "$dist/server.json"
    echo "No server.json: it needs ROWGATE_RELEASE_URL to be the download folder of a GitHub release." >&2
    ;;
esac
write_checksums
