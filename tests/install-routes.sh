#!/bin/sh
# Installs rowgate from the release folder by each route, outside the checkout, and has it answer a query.
# usage: tests/install-routes.sh [tarball|script|wheel|git|crate|image]...
set -eu
cd "$(dirname "$0")/.."
. cross/toolchain.sh
checkout=$PWD
dist=$(realpath -e "${ROWGATE_DIST:-dist}") || fail "run 'make dist' first"
version=$(package_version)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# sqrt() shows that the math functions need no build option.
QUERY="SELECT 6 * 7 FROM machines WHERE sqrt(4) = 2 LIMIT 1"
# answers COMMAND...: runs it as an MCP client would. Its server must have one source, with a table of machines.
answers() {
  printf '%s\n' \
    '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}' \
    '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"query_database","arguments":{"query":"'"$QUERY"'"}}}' |
    timeout 120 "$@" >reply || fail "$* failed"
  grep -qF '[[42]]' reply || fail "$* answered: $(cat reply)"
}

try_tarball() {
  (cd "$dist" && sha256sum --check --quiet SHA256SUMS)
  for name in "rowgate-$version-$(uname -m)-unknown-linux-musl" "rowgate-$version-$(uname -m)-unknown-linux-musl-full"; do
    tar -xzf "$dist/$name.tar.gz"
    answers "$name/rowgate" serve -c "$name/rowgate.example.toml"
  done
}

try_script() {
  sh -s -- --from "file://$dist" --dir bin <"$dist/get.sh"
  answers bin/rowgate serve demo:
}

try_wheel() {
  python3 -m venv venv
  venv/bin/pip install -q --disable-pip-version-check uv==0.13.8
  set -- env UV_CACHE_DIR=uv MCP_DB_CONFIG=aliases.db venv/bin/uvx --no-index --find-links "$dist" rowgate
  python3 -c "import sqlite3; sqlite3.connect('plant.db').executescript('CREATE TABLE machines AS SELECT 1')"
  "$@" add-db --alias plant --type sqlite --dbname plant.db
  answers "$@" run
}

# Here cargo does not read .cargo/config.toml, so SQLite is built with its crate's own options.
cargo_install() {
  cargo install --quiet --locked --debug --target-dir "${CARGO_TARGET_DIR:-target}" --root cargo --force "$@"
  answers cargo/bin/rowgate serve demo:
}

try_git() {
  cargo_install --git "file://$checkout" rowgate
}

try_crate() {
  tar -xzf "$dist/rowgate-$version.crate"
  cargo_install --path "rowgate-$version"
}

# Buildah needs no engine. Each image's files then run alone in a chroot, as the image's user and with its command.
try_image() {
  need buildah "apt install buildah"
  [ "$(id -u)" = 0 ] || fail "the image route needs root, for chroot"
  for pair in amd64:x86_64 arm64:aarch64 arm/v7:arm; do
    processor=${pair#*:}
    images build --quiet --pull-never --isolation chroot --platform "linux/${pair%:*}" --tag "$processor" "$dist"
    root=$(images mount "$(images from --pull-never --platform "linux/${pair%:*}" "localhost/$processor")")
    user=$(images inspect --format '{{.OCIv1.Config.User}}' "localhost/$processor")
    [ "${user%:*}" -gt 0 ] || fail "the image runs as root"
    [ "$(stat -c %u "$root/var/tmp")" = "${user%:*}" ] || fail "the image's user does not own /var/tmp"
    start=$(images inspect --format '{{range .OCIv1.Config.Entrypoint}}{{.}} {{end}}{{range .OCIv1.Config.Cmd}}{{.}} {{end}}' \
      "localhost/$processor")
    if [ "$processor" != "$(uname -m)" ]; then
      need "qemu-$processor-static" "apt install qemu-user-static"
      cp "$(command -v "qemu-$processor-static")" "$root/qemu"
      start="/qemu $start"
    fi
    install -D -m 644 "$checkout/cross/packaging/rowgate.example.toml" "$root/etc/rowgate/rowgate.toml"
    # shellcheck disable=SC2086 # a command and its arguments
    answers env -i "$(command -v chroot)" --userspec="$user" "$root" $start
  done
}

images() {
  buildah --root "$work/images" --runroot "$work/images-run" --storage-driver vfs "$@"
}

[ $# -gt 0 ] || set -- tarball script wheel git crate image
for route; do
  command -v "try_$route" >/dev/null || fail "there is no route '$route'"
  "try_$route"
  echo "$route: ok"
done
