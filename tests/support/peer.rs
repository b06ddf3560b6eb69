//! Python's Protobuf and Avro packages, as the independent writer and reader of those formats.

use std::ffi::OsString;
use std::process::Command;
use std::sync::LazyLock;

use crate::{Job, Project, Value, copy_folder, json, python_package, repository, to_lines};

static PACKAGES: LazyLock<OsString> = LazyLock::new(|| {
    let packages = [
        ("protobuf", "7.37.1"),
        ("grpcio-tools", "1.86.1"),
        ("fastavro", "1.16.0"),
        ("cramjam", "2.15.1"),
        ("backports.zstd", "1.9.0"),
    ];
    std::env::join_paths(packages.map(|(name, version)| python_package(name, version))).unwrap()
});

/// Writes and reads with one schema of a project. See `peer.py` for the forms of rows.
pub struct Peer<'a> {
    project: &'a Project,
    schema: Vec<&'a str>,
}

/// Puts the files of `tests/schemas` in a project's folder.
pub fn with_schemas(project: Project) -> Project {
    copy_folder(&repository("tests/schemas"), &project.path(""));
    project
}

fn bytes(array: Value) -> Vec<u8> {
    serde_json::from_value(array).unwrap()
}

impl<'a> Peer<'a> {
    /// For the `message` of a `.proto` file.
    pub fn protobuf(project: &'a Project, file: &'a str, message: &'a str) -> Self {
        Self { project, schema: vec![file, message] }
    }

    /// For the schema in `file`. With no name it only reads containers.
    pub fn avro(project: &'a Project, file: &'a str) -> Self {
        Self { project, schema: vec![file] }
    }

    #[track_caller]
    fn ask(&self, action: &str, lines: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let mut python = Command::new("python3");
        python.arg(repository("tests/support/peer.py")).arg(action).args(&self.schema);
        python.current_dir(self.project.path("")).env("PYTHONPATH", &*PACKAGES);
        let mut job = Job::spawn(python);
        job.send(to_lines(lines));
        job.wait().succeeds().rows()
    }

    /// The datum of each row.
    #[track_caller]
    pub fn encode(&self, rows: &[Value]) -> Vec<Vec<u8>> {
        self.ask("encode", rows.to_vec()).into_iter().map(bytes).collect()
    }

    /// The row of each datum.
    #[track_caller]
    pub fn decode(&self, datums: &[Vec<u8>]) -> Vec<Value> {
        self.ask("decode", datums.iter().map(|datum| json!(datum)))
    }

    /// A file that holds `rows`. Only Avro has a `codec`.
    #[track_caller]
    pub fn write(&self, rows: &[Value], codec: &str) -> Vec<u8> {
        bytes(self.ask(&format!("write-{codec}"), rows.to_vec()).remove(0))
    }

    /// The rows of the committed files in a sink's `folder`.
    #[track_caller]
    pub fn read(&self, folder: &str) -> Vec<Value> {
        let files = self.project.files(folder, "part-");
        self.ask("read", files.iter().map(|path| json!(std::fs::read(path).unwrap())))
    }
}
