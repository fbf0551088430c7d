#!/bin/sh
# Runs `make test` as on a machine that has only Rust, a C compiler, Perl, make, sh and coreutils.
# It fails if a test fails there, or if a test of the relay link or of SQLite is skipped.
# usage: tests/bare.sh [--quick]    --quick leaves out the slowest tests.
set -eu
cd "$(dirname "$0")/.."

BUILD_TOOLS="cargo rustc rustdoc cc as ld ar make sh"
COREUTILS="basename cat chmod chown cp cut date dd df dirname du echo env expr false head id install ln ls mkdir
  mkfifo mktemp mv printf pwd readlink rm rmdir seq sha256sum sleep sort stat sync tail tee test touch tr true
  uname uniq wc"
# The unit tests, which start no program, and the slowest of the others.
SLOW="::tests:: sqlite::follows_a_schema_that_outgrows_the_heap"

# The tests that must run here, by a part of their names.
MUST_RUN="relay_link:: relay_mcp:: relay_protocol:: relay_sync:: sqlite"
# The exceptions, by the start of their names. Each needs a real server, or checks against another's program,
# or needs a tmpfs or Wine, or is a known gap.
MAY_SKIP="
conformance::sqlite::keys_and_comments
conformance::sqlite::read_only
outside::chinook::
relay_link::peers::
relay_link::upkeep::a_dropped_link_cancels_its_queries
relay_mcp::a_full_queue_refuses_at_once_and_still_cancels
relay_mcp::only_its_own_client_cancels_a_call
relay_protocol::list_sources_tells_the_true_state
relay_protocol::postgres_
relay_protocol::schema::postgres_
relay_protocol::the_command_timeout_stops_the_query
relay_sync::connections::
relay_sync::hosts::hosts_are_checked_by_their_address
relay_sync::hosts::nothing_local_is_reached
relay_sync::hosts::sql_server_
relay_sync::secrets_stay_in_memory
relay_sync::the_local_policy_is_a_ceiling
sqlite_sorts::a_folder_in_memory_is_passed_over
windows::
"

fail() {
  echo "error: $*" >&2
  exit 1
}

flags=
case ${1-} in
  "") ;;
  --quick) for name in $SLOW; do flags="$flags --skip $name"; done ;;
  *) fail "usage: tests/bare.sh [--quick]" ;;
esac

# OpenSSL's build needs Perl, which no test may rely on.
cargo test --locked --features full --no-run

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
mkdir "$folder/bin" "$folder/no-tools"
# Some tests start programs as another user.
chmod 755 "$folder"
for program in $BUILD_TOOLS $COREUTILS; do
  # `command -v` would name the shell's own echo and test, which are not files.
  ln -s "$(which "$program")" "$folder/bin/$program" || fail "$program is missing"
done

(
  unset ROWGATE_REQUIRE_ALL ROWGATE_CHINOOK ROWGATE_DEFOG ROWGATE_MCP_CLIENTS ROWGATE_MCP_SCHEMAS
  export PATH="$folder/bin" ROWGATE_TOOLS="$folder/no-tools" ROWGATE_PATH_ONLY=1
  # A pipeline has the status of its last command, so success leaves a file.
  { make test TEST_FLAGS="--color never$flags" && touch "$folder/passed"; } | tee "$folder/log"
)
[ -e "$folder/passed" ] || fail "make test fails without the tools"

# names OUTCOME: the tests that ended so.
names() {
  sed -n "s/^test \([^ ]*\)  *\.\.\. $1.*/\1/p" "$folder/log"
}

may_skip() {
  for start in $MAY_SKIP; do
    case $1 in "$start"*) return 0 ;; esac
  done
  return 1
}

wrongly_skipped=
for part in $MUST_RUN; do
  names ok | grep -qF "$part" || fail "no test with $part in its name ran"
  for name in $(names ignored | grep -F "$part"); do
    may_skip "$name" || wrongly_skipped="$wrongly_skipped $name"
  done
done
[ -z "$wrongly_skipped" ] || fail "these must run without the tools, but were skipped:$wrongly_skipped"
