#!/bin/sh
# Holds an MCP conversation with `rowgate serve demo:` and shows both sides, line for line.
# usage: demo.sh [ROWGATE]
set -eu

pipes=$(mktemp -d)
trap 'rm -r "$pipes"' EXIT
mkfifo "$pipes/in" "$pipes/out"
"${1:-rowgate}" serve demo: <"$pipes/in" >"$pipes/out" &
server=$!
exec 3>"$pipes/in" 4<"$pipes/out"

# ask TITLE METHOD PARAMS EXPECTED: sends a request, shows the reply, and fails unless it holds EXPECTED.
id=0
ask() {
  id=$((id + 1))
  printf '\n# %s\n' "$1"
  send "{\"jsonrpc\":\"2.0\",\"id\":$id,\"method\":\"$2\",\"params\":$3}"
  IFS= read -r reply <&4
  # A tool's answer is text inside JSON: show it as the model reads it.
  printf '%s\n' "$reply" |
    sed -e '/"text":"/!b' -e 's/^.*"type":"text","text":"//' -e 's/"}].*$//' -e 's/\\"/"/g' -e 's/\\n/\
  /g' | sed '1s/^/< /'
  case $reply in
    *"$4"*) ;;
    *) echo "demo: expected $4 in that reply" >&2 && exit 1 ;;
  esac
}

send() {
  printf '> %s\n' "$1"
  printf '%s\n' "$1" >&3
}

# call TITLE TOOL ARGUMENTS EXPECTED
call() {
  ask "$1" tools/call "{\"name\":\"$2\",\"arguments\":$3}" "$4"
}

ask 'The handshake' initialize \
  '{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"demo","version":"1"}}' rowgate
send '{"jsonrpc":"2.0","method":"notifications/initialized"}'
call 'What is in the database?' list_tables '{}' work_orders
call 'How is downtime recorded?' describe_table '{"table_name":"downtime"}' machine_id
call 'Which machines stood still longest?' query_database \
  '{"query":"SELECT m.name, sum(d.minutes) AS minutes FROM downtime d JOIN machines m ON m.id = d.machine_id GROUP BY 1 ORDER BY 2 DESC LIMIT 3"}' \
  'Filler 2'
call 'A parameter, and an answer that is cut at a limit' query_database \
  '{"query":"SELECT taken_at, vibration_mm_s FROM readings WHERE machine_id = :id ORDER BY 1 DESC","params":{"id":6},"limit":3}' \
  'truncated\":true'
call 'A mistake gets an answer that a model can act on' describe_table '{"table_name":"machine"}' machines
call 'A write is refused' query_database '{"query":"DELETE FROM downtime"}' refused:

exec 3>&-
wait "$server"
