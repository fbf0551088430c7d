#!/bin/sh
# Runs the end-to-end tests against the binary in a release tarball, under qemu-user if it is for another processor.
# usage: cross/test.sh TARGET FEATURES [TEST_ARGUMENT...]
set -eu
cd "$(dirname "$0")/.."
. cross/toolchain.sh
target=${1:?usage: cross/test.sh TARGET FEATURES [TEST_ARGUMENT...]}
features=${2:?}
shift 2

case $target in
  "$(uname -m)"-*) runner= ;;
  # The oldest core that is supported. With NEON off, an instruction that needs it is a crash.
  armv7-*) runner="qemu-arm-static -cpu cortex-a8,neon=off" ;;
  aarch64-*) runner="qemu-aarch64-static -cpu cortex-a53" ;;
  *) runner=qemu-${target%%-*}-static ;;
esac
if [ -n "$runner" ]; then
  need "${runner%% *}" "apt install qemu-user-static"
  # These watch the process's memory over many calls, and would see the emulator's growing code cache.
  set -- "$@" --skip relay_link::soak --skip relay_link::upkeep
fi

tarball=$(cross/packaging/dist.sh "$target" "$features")
unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT
# Some tests run the binary as another user.
chmod 755 "$unpacked"
tar -xzf "$tarball" -C "$unpacked" --strip-components 1
export ROWGATE_TEST_BIN="$unpacked/rowgate" ROWGATE_TEST_RUNNER="$runner"
$runner "$ROWGATE_TEST_BIN" check -c "$unpacked/rowgate.example.toml"
cargo test --locked --features full --test e2e -- "$@"
