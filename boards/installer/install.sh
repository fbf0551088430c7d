#!/bin/sh
# Installs, upgrades or removes the rowgate service. It needs only BusyBox. docs/box.md is the manual.
set -eu
umask 022
PATH=$PATH:/sbin:/usr/sbin
KIT=$(cd "$(dirname "$0")" && pwd)
STATE=/var/run/rowgate-install
ROLLED_BACK=3

usage() {
  cat <<END
usage: sh install.sh [OPTION...]
  --settle SECONDS      how long the new version must stay up; 15 by default
  --link-wait SECONDS   how long it has to regain the relay link; 120 by default
  --init NAME           systemd, procd or busybox, where it is detected wrongly
  --uninstall           remove the service and the binary, and keep the config
  --root DIR            only lay the files out under DIR, for an image
  --stdin BYTES         take the binary from standard input
END
  exit "$1"
}

fail() {
  echo "error: $*" >&2
  exit 1
}

# Everything that can be checked while the old version still runs.
prepare() {
  check_architecture
  begin_changes
  [ -n "$stdin_bytes" ] || exec <"$KIT/rowgate"
  check_space "${stdin_bytes:-$(wc -c <"$KIT/rowgate")}"
  stage_binary "$stdin_bytes"
  version=$(limited "$staged" version) || fail "the new binary does not run on this box; nothing was changed"
  echo "Installing $(echo "$version" | head -n 1) for $INIT."
  stage_service
  add_account
  add_config
  ROWGATE_BINARY=$staged limited sh "$(beside "$LAUNCHER" new)" check --offline >/dev/null ||
    fail "the new version cannot read the config in $CONFIG_DIR, so it was not installed. If permission was denied:" \
      "chgrp -R rowgate $CONFIG_DIR; chmod -R g+rX $CONFIG_DIR"
  keep_installer
}

# limited COMMAND...: BusyBox's `timeout` is often left out, and its flags have changed.
limited() {
  "$@" </dev/null &
  limited=$!
  (
    for _ in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15; do
      sleep 2
    done
    kill -9 $limited
  ) </dev/null >/dev/null 2>&1 &
  timer=$!
  wait $limited && code=0 || code=$?
  kill $timer 2>/dev/null || true
  return "$code"
}

begin_changes() {
  lock
  trap 'status=$?; set +e; tidy 2>/dev/null; leave $status' EXIT
  trap 'exit 1' HUP INT TERM PIPE
  make_writable
  if [ -e "$WORK/on-trial" ]; then
    echo "An earlier upgrade did not finish: going back to the version before it."
    go_back || true
  fi
  tidy
}

# The trial runs by itself and writes to a file, so that nothing depends on the terminal or on ssh.
start_trial() {
  rm -f "$STATE/status"
  : >"$STATE/log"
  trap '' HUP INT
  trap - EXIT
  cd /
  (detach sh "$WORK/install.sh" --trial --init "$INIT" --settle "$settle" --link-wait "$link_wait") \
    </dev/null >>"$STATE/log" 2>&1 &
  trial=$!
  : >"$STATE/claim.$trial"
  trap 'exit 1' HUP INT
  shown=0
  while :; do
    grep -q . "/proc/$trial/cmdline" 2>/dev/null && ended='' || ended=yes
    lines=$(wc -l <"$STATE/log")
    [ "$lines" -le $shown ] || sed -n "$((shown + 1)),$((lines))p" "$STATE/log"
    shown=$((lines))
    [ -z "$ended" ] || [ ! -e "$STATE/status" ] || break
    [ -z "$ended" ] || kill -0 $trial 2>/dev/null || break
    sleep 1
  done
  rm -f "$STATE/claim.$$"
  [ -s "$STATE/status" ] || fail "the trial was killed; the next boot or install goes back to the previous version"
  exit "$(cat "$STATE/status")"
}

trial() {
  trap 'after_trial $?' EXIT
  trap 'exit 1' TERM
  was_running='' had_link=''
  if [ -x "$LAUNCHER" ]; then
    ! "$LAUNCHER" pid >/dev/null || was_running=yes
    ! "$LAUNCHER" linked || had_link=yes
  fi
  if [ -e "$BINARY" ] && [ -e "$SERVICE" ]; then
    keep_previous
    stop_service
  fi
  sync
  swap_in "$BINARY" "$LAUNCHER" "$SERVICE"
  # shellcheck disable=SC2046 # one word per link
  link_to "$SERVICE" $(service_links)
  service_reload
  if [ -z "$was_running" ] && ! "$LAUNCHER" configured 2>/dev/null; then
    end_trial
    say_next_steps
    return
  fi
  echo "Starting it. It must stay up for $settle s${had_link:+ and regain the relay link within $link_wait s}."
  service_start || fail "the service did not start"
  watch_service
  end_trial
  echo "Done: $("$LAUNCHER" status)."
  "$LAUNCHER" linked || echo "To try the sources and the relay: $LAUNCHER check"
}

watch_service() {
  began=$(uptime_seconds)
  until first=$("$LAUNCHER" pid); do
    [ $(($(uptime_seconds) - began)) -le $((settle + 10)) ] || fail "the new version did not stay up"
    sleep 1
  done
  began=$(uptime_seconds)
  while :; do
    sleep 1
    [ "$("$LAUNCHER" pid)" = "$first" ] || fail "the new version did not stay up"
    elapsed=$(($(uptime_seconds) - began))
    if [ -z "$had_link" ] || "$LAUNCHER" linked; then
      [ $elapsed -lt "$settle" ] || return 0
    elif [ $elapsed -ge "$link_wait" ]; then
      fail "the new version did not regain the relay link"
    fi
  done
}

after_trial() {
  set +e
  # Caught and not ignored, since the service would inherit that.
  trap : TERM
  status=$1
  if [ "$status" != 0 ]; then
    service_log 2>/dev/null | sed 's/^/  log: /'
    if [ ! -e "$WORK/on-trial" ]; then
      echo "Mend the cause, then run: $RESTART_COMMAND"
    elif go_back; then
      echo "Rolled back to the previous version."
      status=$ROLLED_BACK
    else
      echo "error: the previous version did not start either; see: $LOG_COMMAND"
    fi
  fi
  tidy
  leave "$status"
}

# The old service file does the stopping, since the new one may be what is broken.
go_back() {
  restore_previous || return
  service_reload
  stop_service
  service_start
}

# procd returns before the process has ended.
stop_service() {
  service_stop 2>/dev/null || true
  [ -x "$LAUNCHER" ] || return 0
  deadline=$(($(uptime_seconds) + 20))
  while pid=$("$LAUNCHER" pid); do
    [ "$(uptime_seconds)" -lt $deadline ] || { kill -9 "$pid" || true; break; }
    sleep 1
  done
}

say_next_steps() {
  cat <<END
Installed. The service is not started, because no relay is configured yet. Next:
  1. add [relay] and your sources to $CONFIG_DIR/rowgate.toml
  2. $LAUNCHER check
  3. $RESTART_COMMAND
END
}

# At boot, before the service starts.
recover() {
  lock
  trap 'leave $?' EXIT
  make_writable
  if [ -e "$WORK/on-trial" ]; then
    restore_previous
    echo "rowgate: an upgrade was cut short; rolled back to the previous version." | tee "$STATE/log"
  fi
  tidy
  service_after_recovery
}

uninstall() {
  begin_changes
  [ ! -e "$SERVICE" ] || stop_service
  # shellcheck disable=SC2046 # one word per link
  rm -f $(service_links) "$SERVICE" "$LAUNCHER" "$BINARY"
  rm -rf /var/run/rowgate /var/run/rowgate-init
  # /var may be a read-only file system of its own, which is no reason to stop half-way.
  rm -rf /var/cache/rowgate || echo "warning: /var/cache/rowgate could not be removed"
  service_reload
  echo "Removed. $CONFIG_DIR and the account rowgate are kept."
}

lay_out() {
  stage_binary <"$KIT/rowgate"
  stage_service
  add_config
  swap_in "$BINARY" "$LAUNCHER" "$SERVICE"
  # shellcheck disable=SC2046 # one word per link
  link_to "$SERVICE" $(service_links)
}

read_options() {
  action=install ROOT='' chosen_init='' stdin_bytes='' settle=15 link_wait=120
  while [ $# -gt 0 ]; do
    option=$1
    shift
    case $option in
      -h | --help) usage 0 ;;
      --uninstall | --trial | --recover) action=${option#--} && continue ;;
      --*=*) argument=${option#*=} ;;
      *) argument=${1-} && shift $(($# > 0)) ;;
    esac
    case ${option%%=*}:$argument in
      *: | --settle:*[!0-9]* | --link-wait:*[!0-9]* | --stdin:*[!0-9]*) usage 2 >&2 ;;
      --root:*) ROOT=$argument ;;
      --init:*) chosen_init=$argument ;;
      --settle:*) settle=$argument ;;
      --link-wait:*) link_wait=$argument ;;
      --stdin:*) stdin_bytes=$argument ;;
      *) usage 2 >&2 ;;
    esac
  done
  [ -z "$ROOT" ] || [ "$action" = install ] || usage 2 >&2
}

read_options "$@"
if [ -z "$ROOT" ] && [ "$(id -u)" != 0 ]; then
  command -v sudo >/dev/null || fail "run this as root; this box has no sudo"
  exec sudo sh "$KIT/install.sh" "$@"
fi
[ -d "$KIT/services/installer" ] || fail "services/ is missing beside install.sh: unpack the whole tarball"
# shellcheck source=boards/installer/box.sh
. "$KIT/services/installer/box.sh"
# shellcheck source=boards/installer/files.sh
. "$KIT/services/installer/files.sh"
[ "$action" != recover ] || chosen_init=$(value "$KIT/board.conf" INIT)
read_profile

case $action in
  install)
    if [ -n "$ROOT" ]; then
      lay_out
    else
      prepare
      start_trial
    fi
    ;;
  trial) trial ;;
  recover) recover ;;
  uninstall) uninstall ;;
esac
