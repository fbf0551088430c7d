# shellcheck shell=sh
# What the scripts that fill the release folder share. Sourced from the repository's root.
. cross/toolchain.sh
umask 022
need sha256sum "install GNU coreutils"
tar --version 2>/dev/null | grep -q GNU || fail "GNU tar is missing: it is what makes the archive reproducible"

dist=${ROWGATE_DIST:-dist}
version=$(package_version)
description=$(sed -n 's/^description = "\(.*\)"/\1/p' Cargo.toml)
mkdir -p "$dist"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# pack_zip FOLDER ARCHIVE: a reproducible zip file of all that is in FOLDER. Zip holds no time before 1980.
pack_zip() {
  need zip "apt install zip"
  zip_time=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || echo 315532800)}
  chmod -R u+rw,go=rX,a-s "$1"
  find "$1" -type f -exec touch -d "@$zip_time" {} +
  (cd "$1" && find . -type f | cut -c3- | LC_ALL=C sort | TZ=UTC zip -q9X "$stage/part.zip" -@)
  mv "$stage/part.zip" "$2"
}

# unpack_full TARGET: sets $kit to a folder with what that target's `full` archive holds, and $program to its binary.
# shellcheck disable=SC2034 # for the caller
unpack_full() {
  kit=$stage/rowgate-$version-$1-full
  case $1 in
    *-windows-*)
      need unzip "apt install unzip"
      unzip -q "$dist/${kit##*/}.zip" -d "$stage"
      program=$kit/rowgate.exe
      ;;
    *)
      tar -xzf "$dist/${kit##*/}.tar.gz" -C "$stage"
      program=$kit/rowgate
      ;;
  esac
}

# fill TEMPLATE SED_OPTION...: prints it with Cargo.toml's facts in place.
fill() {
  fill_template=$1
  shift
  sed -e "s|@VERSION@|$version|g" -e "s|@DESCRIPTION@|$description|" "$@" "$fill_template"
}

# Files that are left from other versions stay out, so that the list describes one release.
write_checksums() (
  cd "$dist" || exit
  for file in "rowgate-$version"[-.]* Dockerfile get.sh server.json; do
    [ ! -f "$file" ] || sha256sum -- "$file"
  done >SHA256SUMS
)
