# Checks a board profile and prints every key as KEY=value. `features` lists the cargo features that exist.

function refuse(place, reason) {
  print "error: " place ": " reason >"/dev/stderr"
  refused = 1
  exit 1
}

function trim(text) {
  gsub(/^[ \t]+|[ \t\r]+$/, "", text)
  return text
}

function key(name, pattern, wording) {
  order[++keys] = name
  names = names " " name
  shape[name] = "^(" pattern ")$"
  wanted[name] = wording
}

# Give a bound above 2^31 as a string: some awks would print such a number as 1e+15 or as 2147483647.
function number(name, least, most) {
  key(name, "0|[1-9][0-9]*", "a whole number from " least " to " most)
  lowest[name] = least + 0
  highest[name] = most + 0
}

BEGIN {
  feature = features
  gsub(/ /, "|", feature)
  # Paths are written into service files and commands, so they hold nothing that needs quoting.
  folder = "(/[A-Za-z0-9_][A-Za-z0-9_.-]*)+"
  folder_wording = "an absolute path of letters, digits, _, . and -"

  key("DESCRIPTION", ".+", "the device's name")
  key("TARGET", "[a-z0-9_]+-unknown-linux-musl[a-z]*", "a musl target, such as armv7-unknown-linux-musleabihf")
  key("FEATURES", "(" feature ")([ ,]+(" feature "))*", "some of: " features)
  key("INIT", "systemd|procd|busybox", "systemd, procd or busybox, or empty to detect it")
  key("BIN_DIR", folder, folder_wording)
  key("CONFIG_DIR", folder, folder_wording)
  number("MEMORY_MAX_MB", 16, 65536)
  number("MAX_CONCURRENT_CALLS", 1, 256)
  number("MAX_ROW_BYTES", 1024, 1073741824)
  number("MAX_REQUEST_BYTES", 1024, 1073741824)
  number("MAX_TEMP_BYTES", 0, "1000000000000000")
  number("MAX_TEMP_BYTES_PER_DAY", 1048576, "1000000000000000")

  value["FEATURES"] = "default"
  value["BIN_DIR"] = "/usr/local/bin"
  value["CONFIG_DIR"] = "/etc/rowgate"
}

NR == 1 { sub(/^\357\273\277/, "") }
{ sub(/(^|[ \t])#.*/, "") }
/^[ \t\r]*$/ { next }

{
  here = FILENAME ":" NR
  equals = index($0, "=")
  if (!equals) refuse(here, "expected KEY=value")
  name = toupper(trim(substr($0, 1, equals - 1)))
  text = trim(substr($0, equals + 1))
  if (!(name in shape)) refuse(here, "unknown key " name "; the keys are" names)
  if (name in line) refuse(here, name " is already set on line " line[name])
  line[name] = NR

  if (text ~ /^(".*"|'.*')$/) text = substr(text, 2, length(text) - 2)
  if (name ~ /^(TARGET|FEATURES|INIT)$/) text = tolower(text)
  if (text == "") next
  if (name ~ /_DIR$/) sub(/\/+$/, "", text)
  out_of_range = (name in lowest) && (text + 0 < lowest[name] || text + 0 > highest[name])
  if (text !~ shape[name] || out_of_range) refuse(here, name " must be " wanted[name])
  value[name] = text
}

END {
  if (refused) exit 1
  split("DESCRIPTION TARGET MEMORY_MAX_MB", required)
  for (i = 1; i in required; i++) {
    if (!(required[i] in value)) refuse(FILENAME, required[i] " is missing; it is " wanted[required[i]])
  }
  for (i = 1; i <= keys; i++) print order[i] "=" value[order[i]]
}
