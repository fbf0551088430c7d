#!/bin/sh
# Repacks the `full` archives of these targets as one MCP bundle, and prints its path.
# usage: cross/packaging/mcpb.sh TARGET...
set -eu
cd "$(dirname "$0")/../.."
. cross/packaging/packing.sh
[ $# -gt 0 ] || fail "usage: cross/packaging/mcpb.sh TARGET..."

bundle=$stage/bundle
install -D -m 644 -t "$bundle" LICENSE cross/packaging/mcpb/rowgate.toml cross/packaging/mcpb/start.sh
for target; do
  # Each folder is named as `uname -sm` names its system.
  case $target in
    x86_64-*-linux-*) folder=Linux-x86_64 platform=linux ;;
    aarch64-*-linux-*) folder=Linux-aarch64 platform=linux ;;
    x86_64-apple-darwin) folder=Darwin-x86_64 platform=darwin ;;
    aarch64-apple-darwin) folder=Darwin-arm64 platform=darwin ;;
    x86_64-pc-windows-*) folder=Windows platform=win32 ;;
    *) continue ;;
  esac
  unpack_full "$target"
  mkdir "$bundle/$folder"
  cp "$program" "$kit/THIRD-PARTY-LICENSES.txt" "$bundle/$folder/"
  echo "\"$platform\"" >>"$stage/platforms"
done
[ -f "$stage/platforms" ] || fail "a bundle is for desktops, and none of these is one: $*"

fill cross/packaging/mcpb/manifest.json -e "s|\"@PLATFORMS@\"|$(sort -u "$stage/platforms" | paste -sd,)|" >"$bundle/manifest.json"
pack_zip "$bundle" "$dist/rowgate-$version.mcpb"
echo "$dist/rowgate-$version.mcpb"
