#!/bin/sh
# Installs the rowgate binary for this machine from a release, after verifying its checksum.
set -eu

# A release's copy of this script has its address here.
RELEASE_URL=

usage() {
  cat <<END
usage: curl -fsSL RELEASE_URL/get.sh | sh -s -- [OPTION...]
  --dir FOLDER   where the binary goes; ~/.local/bin by default
  --edge         the small build for Linux boxes, in place of the one with every feature
  --from URL     another release folder, such as a mirror or file:///media/usb/rowgate
END
  exit "$1"
}

fail() {
  echo "error: $*" >&2
  exit 1
}

read_options() {
  folder='' build=-full
  while [ $# -gt 0 ]; do
    case $1 in
      --dir=*) folder=${1#*=} ;;
      --from=*) RELEASE_URL=${1#*=} ;;
      --dir | --from)
        [ $# -ge 2 ] || usage 2 >&2
        if [ "$1" = --dir ]; then folder=$2; else RELEASE_URL=$2; fi
        shift
        ;;
      --edge) build= ;;
      -h | --help) usage 0 ;;
      *) usage 2 >&2 ;;
    esac
    shift
  done
  folder=${folder:-$HOME/.local/bin}
  [ -n "$RELEASE_URL" ] || fail "this copy of the script has no release address: give one with --from URL"
}

pick_target() {
  platform="$(uname -s) $(uname -m)"
  sha256=sha256sum
  case $platform in
    "Linux x86_64") target=x86_64-unknown-linux-musl ;;
    "Linux aarch64") target=aarch64-unknown-linux-musl ;;
    "Linux armv7l" | "Linux armv8l") target=armv7-unknown-linux-musleabihf ;;
    "Darwin x86_64") target=x86_64-apple-darwin sha256="shasum -a 256" ;;
    "Darwin arm64") target=aarch64-apple-darwin sha256="shasum -a 256" ;;
    MINGW* | MSYS* | CYGWIN*) fail "on Windows, unpack the release's .zip file" ;;
    *) fail "no rowgate is built for $platform; try building it with cargo" ;;
  esac
}

download() {
  curl -fsSL --proto-redir =https --connect-timeout 30 --max-time 3600 --max-filesize 200000000 \
    -o "$work/$1" --url "${RELEASE_URL%/}/$1" || fail "cannot download $1 from the release; nothing was changed"
}

# Sets $name, the archive's name without its ending.
fetch_archive() {
  download SHA256SUMS
  name=$(tr -d '\r' <"$work/SHA256SUMS" | sed -n "s/.*[ *]\(rowgate-[0-9.]*-$target$build\)\.tar\.gz$/\1/p" | tail -n 1)
  [ -n "$name" ] || fail "the release has no rowgate-VERSION-$target$build.tar.gz"
  download "$name.tar.gz"
  sum=$($sha256 <"$work/$name.tar.gz")
  grep -iq "${sum%% *} [ *]$name\.tar\.gz" "$work/SHA256SUMS" ||
    fail "$name.tar.gz does not match its checksum; nothing was changed"
}

main() {
  read_options "$@"
  pick_target
  # Beside its place, so that the last step is a rename, and because /tmp may be small or forbid programs.
  mkdir -p -- "$folder" || fail "cannot make $folder: choose another with --dir"
  folder=$(CDPATH='' cd -- "$folder" && pwd)
  [ ! -d "$folder/rowgate" ] || fail "$folder/rowgate is a folder: choose another with --dir"
  work=$(mktemp -d "$folder/.rowgate.XXXXXX") || fail "cannot write to $folder: choose another with --dir"
  trap 'rm -rf "$work"' EXIT
  trap 'exit 1' HUP INT TERM

  fetch_archive
  tar -xozf "$work/$name.tar.gz" -C "$work" "$name/rowgate"
  version=$("$work/$name/rowgate" version) || fail "the new binary does not run here; nothing was changed"
  mv -f "$work/$name/rowgate" "$folder/rowgate"

  echo "Installed $(echo "$version" | head -n 1) as $folder/rowgate."
  case :$PATH: in *:"$folder":*) ;; *) echo "Add $folder to your PATH." ;; esac
  echo "Try it: rowgate query demo: 'SELECT * FROM machines'"
}

# Nothing runs before this line, so a download that is cut short does nothing.
main "$@"
