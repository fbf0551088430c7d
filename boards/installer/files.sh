# shellcheck shell=sh
# Writing, swapping and restoring files. A file's next and previous versions lie hidden in its own folder,
# so that each swap is one rename, and going back needs no free space.

# beside FILE SUFFIX
beside() {
  echo "$ROOT${1%/*}/.${1##*/}.$2"
}

# render TEMPLATE FILE MODE: writes the file's next version.
render() {
  mkdir -p "$ROOT${2%/*}"
  tr -d '\r' <"$KIT/services/$1" | sed -e "s|@BIN_DIR@|$BIN_DIR|g" -e "s|@CONFIG_DIR@|$CONFIG_DIR|g" \
    -e "s|@MEMORY_MAX_MB@|$MEMORY_MAX_MB|g" -e "s|@RUN_AS@|${run_as-}|g" >"$(beside "$2" new)"
  [ -s "$(beside "$2" new)" ] || fail "services/$1 is missing or empty: unpack the whole tarball"
  chmod "$3" "$(beside "$2" new)"
}

swap_in() {
  for file; do mv -f "$(beside "$file" new)" "$ROOT$file"; done
}

# link_to FILE LINK...
link_to() {
  linked=$1
  shift
  for link; do
    mkdir -p "$ROOT${link%/*}"
    [ -L "$ROOT$link" ] || ln -s "$linked" "$ROOT$link"
  done
}

# stage_binary: from standard input. The checksum is taken of what was written, not of what was sent.
stage_binary() {
  staged=$(beside "$BINARY" new)
  mkdir -p "$ROOT$BIN_DIR"
  cat >"$staged" || fail "cannot write to $BIN_DIR: is it full?"
  received=$(wc -c <"$staged")
  [ "$received" -eq "${1:-$received}" ] || fail "the transfer was cut after $received of $1 bytes: try again"
  [ "$(sha256sum <"$staged" | cut -c1-64)" = "$(cut -c1-64 "$KIT/rowgate.sha256")" ] ||
    fail "the binary does not match its checksum: copy the tarball again"
  chmod 755 "$staged"
}

stage_service() {
  render rowgate-service "$LAUNCHER" 755
  render "$SERVICE_TEMPLATE" "$SERVICE" "$FILE_MODE"
}

# Adds only what is missing. A config that was there first may be for root's eyes alone, and then root runs it.
add_config() {
  run_as=root mode=644
  if [ -z "$ROOT" ] && [ ! -d "$CONFIG_DIR" ]; then
    mkdir -p "$CONFIG_DIR"
    # Files made here later take the folder's group, so the service can read them.
    chown "0:$(id -g rowgate)" "$CONFIG_DIR"
    chmod 2750 "$CONFIG_DIR"
  fi
  [ -n "$ROOT" ] || [ ! -g "$CONFIG_DIR" ] || run_as=rowgate mode=640
  if [ ! -e "$ROOT$CONFIG_DIR/service.conf" ]; then
    render service.conf "$CONFIG_DIR/service.conf" $mode
    swap_in "$CONFIG_DIR/service.conf"
    [ -n "$ROOT" ] || [ $run_as = rowgate ] || [ "$INIT" = systemd ] ||
      echo "$CONFIG_DIR was already there, so the service runs as root; RUN_AS in service.conf changes that."
  fi
  if [ ! -e "$ROOT$CONFIG_DIR/rowgate.toml" ] && [ ! -e "$ROOT$CONFIG_DIR/coremcp.yaml" ]; then
    cat "$KIT/rowgate.example.toml" >"$(beside "$CONFIG_DIR/rowgate.toml" new)"
    chmod $mode "$(beside "$CONFIG_DIR/rowgate.toml" new)"
    swap_in "$CONFIG_DIR/rowgate.toml"
  fi
}

# The trial, and a boot after a power cut, must not need the USB stick or /tmp.
keep_installer() {
  mkdir -p "$WORK"
  cp -R "$KIT/install.sh" "$KIT/services" "$WORK/"
  printf '%s\n' "TARGET=$TARGET" "INIT=$INIT" "BIN_DIR=$BIN_DIR" "CONFIG_DIR=$CONFIG_DIR" >"$WORK/board.conf"
  chmod -R go-rwx "$WORK"
}

# From here until $WORK/on-trial is removed, every way out leads back to these files.
keep_previous() {
  for file in "$BINARY" "$LAUNCHER" "$SERVICE"; do
    [ ! -e "$file" ] || ln "$file" "$(beside "$file" old)" 2>/dev/null || cp -p "$file" "$(beside "$file" old)"
  done
  render "$HOOK_TEMPLATE" "$HOOK" "$FILE_MODE"
  swap_in "$HOOK"
  # shellcheck disable=SC2046 # one word per link
  link_to "$HOOK" $(hook_links)
  sync
  : >"$WORK/on-trial"
  sync
}

# Safe to run again after a cut at any point.
restore_previous() {
  for file in "$BINARY" "$LAUNCHER" "$SERVICE"; do
    old=$(beside "$file" old)
    [ ! -e "$old" ] || cmp -s "$old" "$file" || mv -f "$old" "$file" || return
  done
  end_trial
}

end_trial() {
  sync
  rm -f "$WORK/on-trial"
  sync
}

tidy() {
  [ ! -e "$WORK/on-trial" ] || return 0
  # shellcheck disable=SC2046 # one word per link
  rm -f $(hook_links) "$HOOK"
  for file in "$BINARY" "$LAUNCHER" "$SERVICE" "$HOOK"; do
    rm -f "$(beside "$file" new)" "$(beside "$file" old)"
  done
  rm -rf "$WORK"
}
