#!/bin/sh
# Starts a hub and three agents on loopback, and asks all of them one question. It needs curl.
# usage: fleet-demo.sh ROWGATE    It runs until Enter, Ctrl-C or the end of its input.
set -eu
rowgate=$1
folder=$(mktemp -d)
pids=
# shellcheck disable=SC2086 # one word per process
trap 'kill $pids 2>/dev/null; wait; rm -rf "$folder"' EXIT
trap 'exit 130' INT TERM

# new_token NAME: saves a token, and prints the line that the hub's config needs.
new_token() {
  "$rowgate" token >"$folder/pair"
  sed -n 's/^token = "\(.*\)"/\1/p' "$folder/pair" >"$folder/$1.token"
  grep '^token_sha256' "$folder/pair"
}

# await NAME TEXT
await() {
  tries=0
  until grep -qs "$2" "$folder/$1.log"; do
    [ $((tries += 1)) -lt 300 ] || { cat "$folder/$1.log" >&2 && exit 1; }
    sleep 0.1
  done
}

agents="bursa gdansk porto"
{
  printf '[[clients]]\nname = "demo"\nsources = ["*"]\n%s\n' "$(new_token client)"
  for agent in $agents; do printf '[[hub.agents]]\nid = "%s"\n%s\n' "$agent" "$(new_token "$agent")"; done
} >"$folder/hub.toml"
"$rowgate" hub -c "$folder/hub.toml" --listen 127.0.0.1:0 2>"$folder/hub.log" &
pids=$!
await hub 'the hub is at'
address=$(sed -n 's|.*the hub is at http://\([^/]*\).*|\1|p' "$folder/hub.log")

for agent in $agents; do
  printf '[relay]\ntoken_file = "%s.token"\n[[sources]]\nname = "plant"\ndsn = "demo:"\n' "$agent" >"$folder/$agent.toml"
  "$rowgate" connect -c "$folder/$agent.toml" -s "ws://$address/ws/agent" -a "$agent" 2>"$folder/$agent.log" &
  pids="$pids $!"
done
for agent in $agents; do await "$agent" 'is up'; done

token=$(cat "$folder/client.token")
sql='SELECT count(*) AS machines, min(installed_on) AS oldest FROM machines'
echo "query_fleet: $sql"
curl -fsS --noproxy '*' "http://$address/mcp" -H "Authorization: Bearer $token" -H 'Content-Type: application/json' \
  -d '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"query_fleet",
       "arguments":{"source_name":"plant","query":"'"$sql"'"}}}' >"$folder/reply"
sed -e 's/.*"text":"\(.*\)"}].*/\1\n/' -e 's/\\"/"/g' "$folder/reply"
grep -q 'agents_answered\\":3' "$folder/reply"

cat <<END

The status page: http://$address/#token=$token

For an MCP client:
{"mcpServers": {"fleet": {"type": "http", "url": "http://$address/mcp",
  "headers": {"Authorization": "Bearer $token"}}}}

Press Enter to stop.
END
read -r _ || true
