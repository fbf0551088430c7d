#!/bin/sh
# The Perl that configures OpenSSL for a release. It runs in a throwaway copy of OpenSSL's source.
# OpenSSL records its compiler's path in the binary, and that path depends on the machine, so this puts a name there.
set -eu
# shellcheck disable=SC2016 # for make to expand
perl -pi -e 's/(mkbuildinf\.pl ")\$\(CC\)/${1}zig cc/' crypto/build.info
grep -q 'mkbuildinf.pl "zig cc' crypto/build.info || {
  echo "error: OpenSSL records its compiler in a new way; mend $0" >&2
  exit 1
}
# Zig's compiler rejects OpenSSL's AVX-512 code for AES on x86-64. The AES-NI code takes its place.
# shellcheck disable=SC2016 # for Perl to expand
perl -pi -e 's/(#define VAES_CBC_ELIGIBLE) 1/$1 0/' include/crypto/aes_platform.h
exec perl "$@"
