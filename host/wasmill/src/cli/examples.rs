//! What ends each command's `--help`.

pub const WASMILL: &str = "Examples:
  # Make an operator, test it, and run it on its sample input
  wasmill new visits --lang python
  wasmill test visits
  wasmill run visits/pipeline.toml

  # See a command's flags and examples
  wasmill run --help

Exit status: 0 on success, 1 if the job or a test failed, 2 if the call or the manifest is wrong.";

pub const RUN: &str = "Examples:
  # Start, or resume after a stop or a crash
  wasmill run pipeline.toml

  # Start over, and replace the last run's output
  wasmill run pipeline.toml --fresh --overwrite

  # Serve the status page and the metrics
  wasmill run pipeline.toml --set http.listen=127.0.0.1:9800

  # Start from a savepoint, with more instances
  wasmill run pipeline.toml --from saved/monday --set parallelism=8";

pub const CHECK: &str = "Examples:
  wasmill check pipeline.toml

  # Check it with the settings that `run` will get
  wasmill check pipeline.toml --set state.backend=rocksdb

  # See what an edit would do to the state in a savepoint
  wasmill check pipeline.toml --from saved/last";

pub const SQL: &str = r#"Examples:
  # A table on a terminal, and JSON lines in a pipe
  wasmill sql "SELECT origin, AVG(dep_delay) AS delay FROM 'flights.csv' GROUP BY origin"

  # Several files, and a field of nested JSON
  wasmill sql "SELECT o.addr.city, COUNT(*) AS n FROM 'orders/*.jsonl' o GROUP BY o.addr.city"

  # Standard input, where the table is redrawn as records arrive
  wasmill sql "SELECT status, COUNT(*) AS n FROM stdin GROUP BY status" --set sources.stdin.pattern=combined

  # Write CSV
  wasmill sql "SELECT * FROM 'flights.csv' ORDER BY distance DESC LIMIT 10" --set sinks.result.format=csv"#;

pub const NEW: &str = "Examples:
  wasmill new visits

  # Functions for SQL, with a script that calls them
  wasmill new mails --kind function --lang python

  # Use this folder, which is empty but for .git
  wasmill new . --lang go";

pub const BUILD: &str = "Examples:
  # Write visits/operator.wasm
  wasmill build visits

  # Build the project in this folder after a change to a file that is not its source
  wasmill build --force";

pub const TEST: &str = "Examples:
  # Build the project, and run all its cases
  wasmill test visits

  # Run the cases of this folder that have `late` in their names
  wasmill test --case late";

pub const FUNCTIONS: &str = "Examples:
  # Those of the project in this folder, once it is built
  wasmill functions

  # Those of another component
  wasmill functions text.wasm";

pub const PUSH: &str = "Examples:
  # The project in this folder, to a registry
  wasmill push oci://registry.example.com/team/fraud:1.4

  # Another component, to a bucket
  wasmill push text.wasm s3://operators/text.wasm";

pub const REPLAY: &str = "Examples:
  # See the failure again
  wasmill replay failures/fraud-9138d630ce844993.json

  # Try a mended component on it
  wasmill replay failures/fraud-9138d630ce844993.json --component operator.wasm";

pub const SAVEPOINT: &str = "Examples:
  wasmill savepoint pipeline.toml saved/monday
  wasmill savepoint pipeline.toml s3://backups/monday";

pub const STOP: &str = "Examples:
  # Stop so that `wasmill run` resumes
  wasmill stop pipeline.toml

  # Keep a copy of the state at which it stopped
  wasmill stop pipeline.toml --savepoint saved/last

  # Close every window, and finish
  wasmill stop pipeline.toml --drain";

pub const UPGRADE: &str = "Examples:
  # See how the new version's output would differ
  wasmill upgrade pipeline.toml fraud new.wasm --dry-run --for 30s

  # Rehearse it, and swap it in
  wasmill upgrade pipeline.toml fraud new.wasm";

pub const TRACE: &str = "Examples:
  # In the running job of this folder
  wasmill trace fraud card-17 --for 1m

  # From a savepoint, over the input that has come since
  wasmill trace pipeline.toml fraud card-17 --from saved/monday";

pub const STATE: &str = "Examples:
  wasmill state ls checkpoints
  wasmill state get pipeline.toml visits ada
  wasmill state dump saved/monday visits";

pub const STATE_LS: &str = "Examples:
  # The newest checkpoint in a folder
  wasmill state ls checkpoints

  # A savepoint, for a script to read
  wasmill state ls saved/monday --json";

pub const STATE_GET: &str = r#"Examples:
  # All that the operator `visits` has for the key `ada`
  wasmill state get pipeline.toml visits ada

  # One state, for a key of two fields
  wasmill state get checkpoints gates.delays '["EWR",7]'"#;

pub const STATE_DUMP: &str = "Examples:
  wasmill state dump checkpoints > state.jsonl

  # One operator's timers
  wasmill state dump saved/monday 'visits.(timers)'";

pub const SCHEMA: &str = "Examples:
  # Then start a manifest with the line `#:schema ./pipeline.schema.json`
  wasmill schema > pipeline.schema.json";

pub const COMPLETIONS: &str = "Examples:
  wasmill completions bash > ~/.local/share/bash-completion/completions/wasmill
  wasmill completions fish > ~/.config/fish/completions/wasmill.fish

  # The folder must be in zsh's $fpath
  wasmill completions zsh > ~/.zfunc/_wasmill";
