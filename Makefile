.PHONY: build dist install demo test test-live lint bench

TOOL := target/release/ocaml-callgraph
OCAML_CALLGRAPH_TOOLS ?= $(HOME)/.cache/ocaml-callgraph
WITH_NODE := PATH=$(OCAML_CALLGRAPH_TOOLS)/node/bin:$(OCAML_CALLGRAPH_TOOLS)/lint/node_modules/.bin:$$PATH

build:
	cargo build --release --locked

dist: build
	.ci/dist $(TOOL)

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
