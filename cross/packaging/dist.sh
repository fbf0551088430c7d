#!/bin/sh
# Builds one release archive into dist/, or $ROWGATE_DIST, prints its path, and brings SHA256SUMS up to date.
# usage: cross/packaging/dist.sh TARGET [FEATURES]
#        cross/packaging/dist.sh --board BOARD       also writes the board's root file system overlay
# ROWGATE_BINARY names a binary to pack in place of building one.
set -eu
cd "$(dirname "$0")/../.."
. cross/packaging/packing.sh
usage="usage: cross/packaging/dist.sh TARGET [FEATURES], or cross/packaging/dist.sh --board BOARD"

value() {
  printf '%s\n' "$profile" | sed -n "s/^$1=//p"
}

# overlay INIT ARCHIVE: what the installer lays out on a box with that init system.
overlay() {
  root=$stage/root-$1
  mkdir "$root"
  printf '%s\n' "$profile" | sed "s/^INIT=.*/INIT=$1/" >"$folder/board.conf"
  sh "$folder/install.sh" --root "$root" >/dev/null
  # The image's own folders are left out, so that unpacking changes neither their modes nor a link such as /lib.
  (cd "$root" && find . ! -type d -o -name '*rowgate*') | cut -c3- | LC_ALL=C sort >"$stage/members"
  pack "$root" "$2" --no-recursion --files-from "$stage/members"
  echo "wrote $2" >&2
}

add_box_installer() {
  boards/installer/kit.sh "$folder"
  printf '%s\n' "$profile" >"$folder/board.conf"
  [ -z "$board" ] || cross/board.sh config "$board" >"$folder/rowgate.example.toml"
}

board=
if [ "${1:?$usage}" = --board ]; then
  board=${2:?$usage}
  profile=$(cross/board.sh profile "$board")
  target=$(value TARGET) features=$(value FEATURES)
  name=rowgate-$version-$(basename "$board" .conf | tr '[:upper:]' '[:lower:]')
else
  target=$1 features=${2:-default}
  profile=TARGET=$target
  name=rowgate-$version-$target
  [ "$features" = default ] || name=$name-$(echo "$features" | tr -s ' ,' '+')
fi

binary=${ROWGATE_BINARY:-$(cross/build.sh "$target" "$features")}
[ -f "$binary" ] || fail "ROWGATE_BINARY names $binary, which is not a file"

folder=$stage/$name
mkdir "$folder"
cp -R README.md LICENSE docs cross/packaging/rowgate.example.toml "$folder/"
# An archive has no Makefile, so the demos go beside its manual.
cp tests/demo/*.sh "$folder/docs/"
cross/packaging/licences.sh "$target" "$features" >"$folder/THIRD-PARTY-LICENSES.txt"
case $target in
  *-windows-*)
    archive=$dist/$name.zip
    install -m 755 "$binary" "$folder/rowgate.exe"
    pack_zip "$stage" "$archive"
    ;;
  *)
    archive=$dist/$name.tar.gz
    install -m 755 "$binary" "$folder/rowgate"
    case $target in *-linux-*) add_box_installer ;; esac
    pack "$stage" "$archive" --mode=u+rw,go=rX,a-s "$name"
    ;;
esac

if [ -n "$(value INIT)" ]; then
  overlay "$(value INIT)" "$dist/$name-overlay.tar.gz"
elif [ -n "$board" ]; then
  # An image cannot be asked for its init system, so its builder chooses.
  for init in systemd procd busybox; do overlay "$init" "$dist/$name-overlay-$init.tar.gz"; done
fi

write_checksums
echo "$archive"
