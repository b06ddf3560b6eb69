//! Reads Parquet with Apache Arrow's C++ reader, which shares no code with the writer.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use wasmill_tests::{Job, Project, Value, python_package};

const PRINT_TABLES: &str = "
import json, sys, pyarrow.parquet
for path in sys.argv[1:]:
    table = pyarrow.parquet.ParquetFile(path).read()
    for line in [[f'{field.name}: {field.type}' for field in table.schema], *table.to_pylist()]:
        print(json.dumps(line, default=str))
";

static PYARROW: LazyLock<PathBuf> = LazyLock::new(|| python_package("pyarrow", "21.0.0"));

/// For each committed file in the folder `out`, a list of its columns and then its rows.
pub fn read_parquet(project: &Project) -> Vec<Value> {
    let mut python = Command::new("python3");
    python.args(["-c", PRINT_TABLES]).args(project.files("out", "part-"));
    python.env("PYTHONPATH", &*PYARROW);
    Job::spawn(python).wait().succeeds().rows()
}
