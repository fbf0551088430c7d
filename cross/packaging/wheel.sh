#!/bin/sh
# Repacks one target's `full` archive as a Python wheel, and prints its path. usage: cross/packaging/wheel.sh TARGET
set -eu
cd "$(dirname "$0")/../.."
. cross/packaging/packing.sh
target=${1:?usage: cross/packaging/wheel.sh TARGET}

# A static binary runs beside either C library.
case $target in
  armv7-*-linux-musl*) platforms="manylinux_2_17_armv7l musllinux_1_1_armv7l" ;;
  *-linux-musl) platforms="manylinux_2_17_${target%%-*} musllinux_1_1_${target%%-*}" ;;
  aarch64-apple-darwin) platforms=macosx_13_0_arm64 ;;
  x86_64-apple-darwin) platforms=macosx_13_0_x86_64 ;;
  x86_64-pc-windows-*) platforms=win_amd64 ;;
  *) fail "no wheel tag is known for $target" ;;
esac

unpack_full "$target"
wheel=$stage/wheel
info=rowgate-$version.dist-info
install -D -t "$wheel/rowgate-$version.data/scripts" "$program"
install -D -m 644 -t "$wheel/$info/licenses" "$kit/LICENSE" "$kit/THIRD-PARTY-LICENSES.txt"
cat - "$kit/README.md" >"$wheel/$info/METADATA" <<END
Metadata-Version: 2.4
Name: rowgate
Version: $version
Summary: $description
License-Expression: Apache-2.0
License-File: LICENSE
License-File: THIRD-PARTY-LICENSES.txt
Description-Content-Type: text/markdown

END
{
  printf 'Wheel-Version: 1.0\nGenerator: rowgate\nRoot-Is-Purelib: false\n'
  for platform in $platforms; do echo "Tag: py3-none-$platform"; done
} >"$wheel/$info/WHEEL"

find "$wheel" -type f -printf '%P %s\n' | LC_ALL=C sort | while read -r file bytes; do
  digest=$(sha256sum <"$wheel/$file" | cut -c1-64 | tr a-f A-F | basenc -d --base16 | basenc --base64url)
  echo "$file,sha256=${digest%=},$bytes"
done >"$stage/record"
echo "$info/RECORD,," | cat "$stage/record" - >"$wheel/$info/RECORD"

archive=$dist/rowgate-$version-py3-none-$(echo "$platforms" | tr ' ' .).whl
pack_zip "$wheel" "$archive"
echo "$archive"
