#!/bin/sh
# Fuzzes each named parser, or all of them, for $FUZZ_SECONDS. usage: tests/fuzz/run.sh [TARGET...]
# To keep a finding as a test, save it as tests/fuzz/seeds/TARGET/finding-WHAT.
set -eu
cd "$(dirname "$0")/../.."
tools=${ROWGATE_TOOLS:-$PWD/target/tools}
work=${ROWGATE_FUZZ_DIR:-$PWD/target/fuzz}
PATH=$tools/fuzz/bin:$PATH

[ -x "$tools/fuzz/bin/cargo-fuzz" ] || cargo install -q --debug --locked --root "$tools/fuzz" cargo-fuzz@0.13.2
# The same versions as in the product.
cp Cargo.lock tests/fuzz/
# The parsers are safe Rust, so a sanitizer, and the nightly compiler that it needs, would add nothing.
cargo fuzz build --fuzz-dir tests/fuzz --target-dir "$work" --sanitizer none --debug-assertions --codegen-units 16
binary=$work/$(rustc --print host-tuple)/release/parsers

# shellcheck disable=SC2046 # one word per target
[ $# -gt 0 ] || set -- $(ls tests/fuzz/seeds)
# A Rust program ignores SIGPIPE, but this one starts in libFuzzer's main.
trap '' PIPE
status=0
for target; do
  corpus=$work/corpus/$target
  mkdir -p "$corpus"
  [ "$target" != guard ] || cut -c3- src/query/tests/verdicts/*.txt | split -l 1 -a 3 - "$corpus/verdict-"
  # A network of its own, with loopback alone: an input can name a server to go to.
  ROWGATE_FUZZ_TARGET=$target unshare -rn sh -c 'ip link set lo up && exec "$@"' sh "$binary" \
    -max_total_time="${FUZZ_SECONDS:-300}" -max_len=8192 -timeout=10 -rss_limit_mb=1024 \
    -artifact_prefix="$work/$target-" "$corpus" "tests/fuzz/seeds/$target" >"$work/$target.log" 2>&1 || status=1
  echo "$target: $(grep -E '^Done|panicked|^SUMMARY|Test unit written' "$work/$target.log" || tail -n 1 "$work/$target.log")"
done
exit "$status"
