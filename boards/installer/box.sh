# shellcheck shell=sh disable=SC2034 # read by install.sh
# Finding out what kind of box this is, and making it ready for changes.

# value FILE KEY
value() {
  tr -d '\r"\357\273\277' <"$1" | sed -n "s/^ *$2 *= *\([^#[:space:]]*\).*/\1/p" | tail -n 1
}

# installed KEY: a service file notes in its comments what it was made with.
installed() {
  [ ! -f "$ROOT$SERVICE" ] || value "$ROOT$SERVICE" "# $1"
}

detect_init() {
  if [ -d "$ROOT/run/systemd/system" ]; then
    echo systemd
  elif [ -e "$ROOT/sbin/procd" ]; then
    echo procd
  elif [ -z "$ROOT" ] || [ -e "$ROOT/etc/inittab" ]; then
    echo busybox
  else
    echo systemd
  fi
}

# The folders of an installed service come before the profile's, so that any tarball finds the config.
read_profile() {
  [ -f "$KIT/board.conf" ] || fail "board.conf is missing beside install.sh: unpack the whole tarball"
  TARGET=$(value "$KIT/board.conf" TARGET)
  INIT=$(value "$KIT/board.conf" INIT)
  BIN_DIR=$(value "$KIT/board.conf" BIN_DIR)
  CONFIG_DIR=$(value "$KIT/board.conf" CONFIG_DIR)
  MEMORY_MAX_MB=$(value "$KIT/board.conf" MEMORY_MAX_MB)
  INIT=${chosen_init:-${INIT:-$(detect_init)}}
  [ -f "$KIT/services/$INIT/init.sh" ] || fail "INIT must be systemd, procd or busybox, not '$INIT'"
  [ -n "$ROOT$chosen_init" ] || [ "$INIT" = "$(detect_init)" ] ||
    fail "this tarball is for a box with $INIT, and this one has $(detect_init): pick another board"
  # shellcheck source=boards/services/systemd/init.sh
  . "$KIT/services/$INIT/init.sh"
  if [ -n "$(installed BIN_DIR)" ] && [ "${KIT##*/}" != .rowgate-install ]; then
    BIN_DIR=$(installed BIN_DIR)
    CONFIG_DIR=$(installed CONFIG_DIR)
    MEMORY_MAX_MB=${MEMORY_MAX_MB:-$(installed MEMORY_MAX_MB)}
  fi
  : "${BIN_DIR:=/usr/local/bin}" "${CONFIG_DIR:=/etc/rowgate}" "${MEMORY_MAX_MB:=64}"
  for folder in "$BIN_DIR" "$CONFIG_DIR"; do
    case $folder in
      [!/]* | *[!A-Za-z0-9/._-]*) fail "board.conf: '$folder' must be a full path of letters, digits and . _ -" ;;
    esac
  done
  case $MEMORY_MAX_MB in *[!0-9]*) fail "board.conf: MEMORY_MAX_MB must be a number" ;; esac
  BINARY=$BIN_DIR/rowgate LAUNCHER=$BIN_DIR/rowgate-service WORK=$BIN_DIR/.rowgate-install
}

check_architecture() {
  case ${TARGET%%-*}:$(uname -m) in
    armv7:armv7* | armv7:armv8* | armv7:aarch64 | "$(uname -m)":*) ;;
    *) fail "this tarball is for $TARGET, and this box is $(uname -m): pick another board or target" ;;
  esac
}

# df_field FOLDER NUMBER, for the nearest folder that exists.
df_field() {
  nearest=$1
  while [ ! -d "$nearest" ]; do nearest=$(dirname "$nearest"); done
  df -Pk "$nearest" 2>/dev/null | awk -v field="$2" 'NR == 2 { print $field }'
}

# check_space BYTES. The previous binary is kept by a hard link, which takes no room.
check_space() {
  needed=$(($1 / 1024 + 256))
  free=$(df_field "$BIN_DIR" 4)
  # A root in memory has no size.
  [ "$(df_field "$BIN_DIR" 2)" != 0 ] || return 0
  [ "${free:-$needed}" -ge $needed ] ||
    fail "$BIN_DIR has $free KiB free and needs $needed: make room, or build with fewer FEATURES"
}

# Each installer leaves its claim before it looks for others, so two never both go on.
lock() {
  mkdir -p "$STATE" || fail "cannot write to $STATE: /var/run must be writable"
  chmod 700 "$STATE"
  : >"$STATE/claim.$$"
  for claim in "$STATE"/claim.*; do
    other=${claim##*.}
    [ "$other" != $$ ] || continue
    # Of two that start together, the later one gives way.
    [ "$other" -lt $$ ] || ! is_installer "$other" || sleep 2
    if is_installer "$other"; then
      rm -f "$STATE/claim.$$"
      fail "another install is under way (process $other): try again when it has ended"
    fi
    rm -f "$claim"
  done
}

is_installer() {
  [ -e "$STATE/claim.$1" ] && grep -q 'install\.sh' "/proc/$1/cmdline" 2>/dev/null
}

make_writable() {
  for folder in "$BIN_DIR" "$CONFIG_DIR" "${SERVICE%/*}"; do
    mount=$(df_field "$folder" 6)
    options=$(awk -v at="$mount" '$2 == at { options = $4 } END { print options }' /proc/mounts)
    case $options in ro | ro,*) ;; *) continue ;; esac
    mount -o remount,rw "$mount" ||
      fail "$mount is read-only and cannot be remounted: put rowgate into the image, from the overlay"
    echo "$mount" >>"$STATE/remounted"
  done
}

# leave STATUS. By exec, since a file system stays writable while a deleted script is open on it.
leave() {
  trap - EXIT
  mounts=$(cat "$STATE/remounted" 2>/dev/null) || true
  rm -f "$STATE/remounted"
  # shellcheck disable=SC2016,SC2086 # for the inner shell to expand; one word per mount
  exec sh -c 'state=$1 status=$2; shift 2
    for mount; do mount -o remount,ro "$mount" || echo "warning: $mount stays writable until the next boot"; done
    echo "$status" >"$state/status"; rm -f "$state/claim.$$"; exit "$status"' install.sh "$STATE" "$1" $mounts
}

# OpenWrt and many BusyBox builds have no command for this.
add_account() {
  ! grep -q '^rowgate:' /etc/passwd || return 0
  ! useradd -r -U -M -d / -s /bin/false rowgate 2>/dev/null || return 0
  number=$(awk -F: '{ used[$3] } END { n = 900; while (n in used) n--; print n }' /etc/passwd /etc/group)
  grep -q '^rowgate:' /etc/group || append /etc/group "rowgate:x:$number:"
  append /etc/passwd "rowgate:*:$number:$(awk -F: '$1 == "rowgate" { print $3 }' /etc/group):rowgate:/:/bin/false"
}

# append FILE LINE
append() {
  [ -z "$(tail -c 1 "$1")" ] || echo >>"$1"
  echo "$2" >>"$1"
}

new_session() {
  if command -v setsid >/dev/null; then exec setsid "$@"; else exec "$@"; fi
}

# The clock may jump when the box finds a time server.
uptime_seconds() {
  cut -d. -f1 /proc/uptime
}
