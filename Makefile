.PHONY: build static dist install demo test test-live test-arm64 check-macos lint bench

TOOL := target/release/ocaml-callgraph
OCAML_CALLGRAPH_TOOLS ?= $(HOME)/.cache/ocaml-callgraph
WITH_NODE := PATH=$(OCAML_CALLGRAPH_TOOLS)/node/bin:$(OCAML_CALLGRAPH_TOOLS)/lint/node_modules/.bin:$$PATH

build:
	cargo build --release --locked

# These need what .ci/install-tools --cross installs, and an x86-64 machine.
AMD64 := x86_64-unknown-linux-gnu
ARM64 := aarch64-unknown-linux-gnu
CROSS_CARGO := PATH=$(OCAML_CALLGRAPH_TOOLS)/rust/bin:$$PATH CARGO_TARGET_DIR=target/cross \
  CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc cargo
static = target/cross/$(1)/release/ocaml-callgraph

# A static binary cannot look up `getrandom` as it runs, and an empty root has no /dev/urandom to fall back on.
static:
	RUSTFLAGS='-C target-feature=+crt-static --cfg getrandom_backend="linux_getrandom"' \
	  $(CROSS_CARGO) build --release --locked --package ocaml-callgraph --target $(AMD64) --target $(ARM64)

dist: static
	.ci/dist $(AMD64) $(call static,$(AMD64)) $(call static,$(AMD64))
	.ci/dist $(ARM64) $(call static,$(ARM64)) $(call static,$(AMD64))

test-arm64: static
	OCAML_CALLGRAPH_ARM64=$(CURDIR)/$(call static,$(ARM64)) cargo test --workspace --locked --features arm64 --test arm64

# A check links nothing, so `true` can stand in for the compiler of the two C libraries.
check-macos:
	CC_aarch64_apple_darwin=true AR_aarch64_apple_darwin=true $(CROSS_CARGO) check --locked \
	  --package ocaml-callgraph --target aarch64-apple-darwin

install:
	cargo install --locked --path crates/ocaml-callgraph

# These two need only Rust.
demo: build
	$(TOOL) testdata/recordings/demo/perf.data --binary testdata/recordings/demo/demo -o flamegraph.svg
	@echo "Open flamegraph.svg in a browser."

test:
	cargo test --workspace --locked

# These three need what .ci/install-tools installs; the second, with --bench.
test-live:
	cargo test --workspace --locked --features live --test live

bench: build
	cargo bench --locked --package ocaml-callgraph-lab

lint:
	cargo fmt --all --check
	cargo clippy --workspace --locked --all-targets --all-features -- -D warnings
	cargo check --workspace --locked
	$(WITH_NODE) NODE_PATH=$(OCAML_CALLGRAPH_TOOLS)/lint/node_modules eslint --config .ci/eslint.config.cjs crates
	$(WITH_NODE) tsc --project .ci/tsconfig.json
