# Where .ci/run and `make bench` install Node.js, the Python packages and the peers.
ROWGATE_TOOLS ?= $(CURDIR)/target/tools
export ROWGATE_TOOLS
export PATH := $(ROWGATE_TOOLS)/node/bin:$(ROWGATE_TOOLS)/venv/bin:$(ROWGATE_TOOLS)/iridium/bin:$(ROWGATE_TOOLS)/actionlint/bin:$(ROWGATE_TOOLS)/node_modules/.bin:$(PATH)

TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
DIST := $(or $(ROWGATE_DIST),dist)
ALL_FEATURES = $(filter-out default full,$(shell sed -n '/^\[features]/,/^\[/s/^\([a-z0-9_-]*\) =.*/\1/p' Cargo.toml))
SCRIPTS = $(shell git ls-files | xargs awk '/^.!\/.*[\/ ](ba)?sh$$/ || FILENAME ~ /\.sh$$/ { print FILENAME } { nextfile }')

TARGET ?= armv7-unknown-linux-musleabihf aarch64-unknown-linux-musl x86_64-unknown-linux-musl
DESKTOPS = x86_64-pc-windows-gnu aarch64-apple-darwin x86_64-apple-darwin
FEATURES ?= default
# $(call static,FEATURES) builds the static binary for this machine as a release does, and prints its path.
# Benchmarks and soaks measure that binary, since it is the one that ships.
static = cross/build.sh $(shell uname -m)-unknown-linux-musl $(1)
DRIVERS = $(shell sed -n 's/.*cfg(feature = "\(.*\)").*/\1/p' src/source/registry.rs)

.PHONY: build test engines link-soak soak fuzz lint demo fleet-demo bench hub-bench dist packages install-test flash size cross-test wine-test boot-test

build:
	cargo build --release --locked

# A test whose server or checker is not installed shows as ignored. The end-to-end tests come last, because they end
# with a count of what was skipped. TEST_FLAGS="--skip NAME" goes to the tests.
test:
	cargo test --locked --features full --doc
	cargo test --locked --features full --tests -- $(TEST_FLAGS)

# The conformance tests on the oldest and newest server of each engine. ENGINES="postgres-9.6 mysql-8.0" picks some.
engines:
	@tests/engines.sh $(ENGINES)

# Cuts the relay link 1,000 times. ROWGATE_TEST_BIN names another binary to try.
link-soak:
	binary=$${ROWGATE_TEST_BIN:-$$($(call static,default))} && \
	ROWGATE_TEST_BIN="$$binary" ROWGATE_LINK_CUTS=1000 ROWGATE_REQUIRE_ALL=1 \
	cargo test --locked --features full --test e2e relay_link::soak -- --nocapture

lint:
	cargo fmt --check
	rustfmt --check --edition 2024 tests/fuzz/parsers.rs
	cargo clippy --locked --all-targets --features full -- -D warnings
	cargo clippy --locked --features full --test bench --test hub_bench --test soak --test boot -- -D warnings
	cargo clippy --locked -- -D warnings
	for feature in $(ALL_FEATURES); do cargo check --locked --no-default-features --features $$feature || exit; done
	shellcheck -x $(SCRIPTS)
	actionlint
	ruff check --no-cache .
	git ls-files '*.py' ':!tests' | xargs -r mypy --strict --cache-dir $(TARGET_DIR)/mypy

demo:
	cargo build --locked
	@sh tests/demo/demo.sh $(TARGET_DIR)/debug/rowgate

fleet-demo:
	cargo build --locked --features hub
	@sh tests/demo/fleet-demo.sh $(TARGET_DIR)/debug/rowgate

# Fails on a crash, a hang, a wrong answer or a leak. It needs PostgreSQL, and user namespaces for its small disks.
CALLS ?= 500000
soak:
	binary=$$($(call static,full)) && \
	ROWGATE_TEST_BIN="$$binary" cargo test --locked --features full --test soak -- $(CALLS)

# TARGETS="guard dsn" picks some of tests/fuzz/seeds, and FUZZ_SECONDS is the time for each.
fuzz:
	@tests/fuzz/run.sh $(TARGETS)

# OTHERS="old=/path/to/rowgate ..." adds more builds to the comparison over stdio.
# PARTS picks some parts, LOAD_SECONDS shortens each run of wrk, and READINGS sets the rows of the logger's file.
# SETS="folder file.sqlite ..." are what the part `knowing` scores; tests/bench/sets.rs has their layout.
PARTS ?= speed aggregate schema knowing memory growth readings access http
bench:
ifneq ($(filter-out knowing access,$(PARTS)),)
	tests/bench/install-peers.sh
endif
ifneq ($(filter-out access http,$(PARTS)),)
	binary=$$($(call static,default)) && for part in $(filter-out access http,$(PARTS)); do \
	cargo test --locked --features full --test bench -- $$part rowgate="$$binary" $(OTHERS) || exit; done
endif
ifneq ($(filter access http,$(PARTS)),)
	binary=$$($(call static,full)) && for part in $(filter access http,$(PARTS)); do \
	cargo test --locked --features full --test bench -- $$part rowgate="$$binary" || exit; done
endif

AGENTS ?= 5000
hub-bench:
	binary=$$($(call static,full)) && \
	cargo test --locked --features full --test hub_bench -- "$$binary" $(AGENTS)

# A whole release. TARGET and FEATURES pick archives; BOARD=NAME packs for one device in boards/, with an overlay.
dist:
ifdef BOARD
	@cross/packaging/dist.sh --board "$(BOARD)"
else ifeq ($(origin TARGET) $(origin FEATURES),file file)
	$(MAKE) dist FEATURES=default
	$(MAKE) dist FEATURES=full TARGET="$(TARGET) $(DESKTOPS)"
	$(MAKE) packages
else
	@for target in $(TARGET); do cross/packaging/dist.sh $$target "$(FEATURES)" || exit; done
endif

# The crate, and what is made from the `full` archives in dist/.
packages:
	cargo package --quiet --locked --no-verify
	mkdir -p $(DIST) && cp $(TARGET_DIR)/package/rowgate-$$(. cross/toolchain.sh && package_version).crate $(DIST)/
	@cross/packaging/packages.sh

# Installs from dist/ by each route, and runs a query. ROUTES="wheel image" picks some.
install-test:
	@tests/install-routes.sh $(ROUTES)

# Installs or upgrades over ssh. SSH="ssh -p 2222" connects, TARBALL skips the build, OPTIONS go to the installer.
flash:
	@[ -n "$(HOST)" ] && [ -n "$(BOARD)$(TARBALL)" ] || { echo "usage: make flash BOARD=NAME HOST=user@box" >&2; exit 2; }
	@tarball="$(TARBALL)" && { [ -n "$$tarball" ] || tarball=$$(cross/packaging/dist.sh --board "$(BOARD)"); } && \
	boards/installer/flash.sh "$(HOST)" "$$tarball" $(OPTIONS)

size:
	@cross/size.sh default $(DRIVERS)

# The end-to-end tests, against the binary in each release tarball. TESTS=NAME,NAME picks some.
cross-test:
	@for target in $(TARGET); do cross/test.sh $$target "$(FEATURES)" $(TESTS) || exit; done

# MySQL's end-to-end tests and those for Windows, against the Windows binary under Wine. TESTS=NAME,NAME picks others.
wine-test: FEATURES = full
wine-test:
	@cross/wine-test.sh "$(FEATURES)" $(TESTS)

# Boots an emulated armv7 box with 64 MB, flashes it over ssh, and tries the service and its rollback there.
# STEPS="memory logger" runs only those steps, after the install.
boot-test:
	tarball=$$(cross/packaging/dist.sh --board generic-armv7) && cargo test --locked --features full --test boot -- "$$tarball" $(STEPS)
