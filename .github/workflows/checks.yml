# Runs .ci/run on each push and pull request, and for the release workflow.
name: checks

on:
  push:
    branches: ["**"]
  pull_request:
  workflow_call:

permissions: {}

# In a called workflow `github.workflow` is the caller's name, so a push never cancels the checks of a release.
concurrency:
  group: checks-${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Build the container
        run: |
          . cross/toolchain.sh
          docker build --build-arg "RUST_VERSION=$RUST_VERSION" --tag checks .ci
      - name: Run the checks
        run: |
          options=(
            # The tests wait for killed processes to vanish, so something must reap orphans.
            --init
            # The installer's tests make mount and process namespaces, and mount file systems in them.
            --cap-add SYS_ADMIN --security-opt apparmor=unconfined
            # Tests read /proc entries of processes that run as other users.
            --cap-add SYS_PTRACE
            # One test of the relay link dials ::1.
            --sysctl net.ipv6.conf.lo.disable_ipv6=0
            # PostgreSQL and Chromium share memory through /dev/shm, which has 64 MB by default.
            --shm-size 1g
          )
          docker run --rm "${options[@]}" --volume "$PWD:/rowgate" checks
