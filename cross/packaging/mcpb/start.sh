#!/bin/sh
# A manifest can choose a command by system but not by processor.
here=$(dirname "$0")
exec "$here/$(uname -s)-$(uname -m)/rowgate" serve -c "$here/rowgate.toml"
