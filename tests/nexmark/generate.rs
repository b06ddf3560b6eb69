//! `nexmark-events COUNT` writes the input of `examples/nexmark-queries` to standard output.

mod events;

use std::process::ExitCode;

fn main() -> std::io::Result<ExitCode> {
    let Some(count) = std::env::args().nth(1).and_then(|count| count.parse().ok()) else {
        eprintln!("usage: nexmark-events COUNT > events.jsonl");
        return Ok(ExitCode::from(2));
    };
    events::write(events::generate(count), std::io::stdout().lock()).map(|()| ExitCode::SUCCESS)
}
