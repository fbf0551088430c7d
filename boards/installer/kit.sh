#!/bin/sh
# Adds the installer, the service files and the binary's checksum to a folder that holds the binary.
# A box's scripts find each other by this layout. usage: boards/installer/kit.sh FOLDER
set -eu
installer=$(cd "$(dirname "$0")" && pwd)
cd "${1:?usage: boards/installer/kit.sh FOLDER}"

sha256sum rowgate >rowgate.sha256
cp -R "$installer/install.sh" "$installer/../services" .
mkdir -p services/installer
cp "$installer/box.sh" "$installer/files.sh" services/installer/
