//! A real server, started by `tests/services`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::repository;

/// A server that stops when this is dropped, or when the test's process ends.
pub struct Service {
    variables: BTreeMap<String, String>,
    script: Child,
}

impl Service {
    /// Starts the server of `tests/services.d/NAME.sh`, and waits until it answers.
    pub fn start(name: &str) -> Self {
        // The command lists its environment, and then waits for its input to close.
        let mut script = Command::new(repository("tests/services"))
            .args([name, "--", "sh", "-c", r"env -0; printf '\0'; exec cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let entries = BufReader::new(script.stdout.as_mut().unwrap()).split(0).map(Result::unwrap);
        let pair = |entry: Vec<u8>| {
            let entry = String::from_utf8_lossy(&entry);
            entry.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))
        };
        let variables: BTreeMap<_, _> = entries.map_while(pair).collect();
        assert!(!variables.is_empty(), "the service {name} did not start");
        Self { variables, script }
    }

    /// A variable of the environment in which its clients run.
    pub fn variable(&self, name: &str) -> &str {
        &self.variables[name]
    }

    /// Gives `command` that environment in the place of this process's.
    pub fn admit(&self, command: &mut Command) {
        command.env_clear().envs(&self.variables);
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        // Waiting closes the input first.
        let _ = self.script.wait();
    }
}
