# Each cargo call names one package, or none for all of the host's crates. In any other company their dependencies
# would get other features, and wasmtime would be compiled again.
CARGO_FLAGS = --release --locked --target-dir target
# Tests run a binary of their own, so that target/release/wasmill is always the fast one.
TEST_FLAGS = --release --locked --target-dir target/checked --config tests/checks.toml
WASMILL = target/release/wasmill
DEMO = examples/flight-delays

.PHONY: build checked guests demo test lint release bench setup

build: guests
	cargo build $(CARGO_FLAGS) -p wasmill

checked: guests
	cargo build $(TEST_FLAGS) -p wasmill

guests: setup
	scripts/build-guests --locked

demo: build
	$(WASMILL) run $(DEMO)/pipeline.toml --fresh --overwrite
	@for sink in legs parked hourly late; do \
	    printf '\n%s: %d rows in %s, such as\n' $$sink $$(cat $(DEMO)/out/$$sink/part-* | wc -l) $(DEMO)/out/$$sink; \
	    cat $(DEMO)/out/$$sink/part-* | tail -n 2; \
	done

test: checked
	@scripts/setup --browser
	cargo test $(TEST_FLAGS) --lib --no-fail-fast
	cargo test $(TEST_FLAGS) -p wasmill --doc
	cargo test $(TEST_FLAGS) -p wasmill-sdk
	cargo test $(TEST_FLAGS) -p wasmill-tests --no-fail-fast

lint: setup
	scripts/lint

# Writes the crates, the wheel, the npm package and this machine's archive to target/dist, and tries the archive.
release: setup
	scripts/release

# `make bench ONLY=windows` runs one of them.
bench: build
	$(if $(filter-out guest,$(ONLY)),,cargo test $(CARGO_FLAGS) --lib -- --nocapture --ignored benchmark::)
	$(if $(filter guest,$(ONLY)),,cargo bench --locked --target-dir target -p wasmill-tests --bench '$(or $(ONLY),*)')

# The long runs behind docs/guarantees.md. `make test` has a short one of each but `soak`.
.PHONY: simulate fuzz kills soak fixtures
SCHEDULES = 100000
TIMES = 100
KILLS = 1000

simulate: checked
	SCHEDULES=$(SCHEDULES) cargo test $(TEST_FLAGS) --lib -- --nocapture schedules_keep_the_guarantee

fuzz: checked
	TIMES=$(TIMES) cargo test $(TEST_FLAGS) --lib -- --nocapture fuzz_

kills: checked
	KILLS=$(KILLS) cargo test $(TEST_FLAGS) -p wasmill-tests --test trials -- --nocapture kills::

soak: checked
	cargo test $(TEST_FLAGS) -p wasmill-tests --test trials -- --nocapture --ignored soak::

# Writes tests/fixtures/VERSION, once for each release.
fixtures: checked
	cargo test $(TEST_FLAGS) -p wasmill-tests --test fixtures -- --ignored

setup:
	@scripts/setup
