//! Reads Parquet with Apache Arrow's C++ reader, which shares no code with the writer, and writes it with other
//! programs.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use wasmill_tests::{Job, Project, Value, duckdb_package, python_package};

const PRINT_TABLE: &str = "
import decimal, json, sys, pyarrow.parquet
def shown(value):
    is_decimal = isinstance(value, decimal.Decimal)
    return format(value.normalize(decimal.Context(prec=38)), 'f') if is_decimal else str(value)
table = pyarrow.parquet.read_table(sys.argv[1], partitioning=None)
files = [pyarrow.parquet.ParquetFile(path).schema for path in pyarrow.parquet.ParquetDataset(sys.argv[1]).files]
assert all(schema.equals(files[0]) for schema in files), files
for line in [[f'{field.name}: {field.type}' for field in table.schema], *table.to_pylist()]:
    print(json.dumps(line, default=shown))
";

static PYARROW: LazyLock<PathBuf> = LazyLock::new(|| python_package("pyarrow", "21.0.0"));

/// A folder as one table: its columns and its rows, in which decimals and times are text. All its files
/// must have the same schema.
#[track_caller]
pub fn read_parquet(project: &Project, folder: &str) -> (Value, Vec<Value>) {
    let mut python = Command::new("python3");
    python.args(["-c", PRINT_TABLE]).arg(project.path(folder)).env("PYTHONPATH", &*PYARROW);
    let mut rows = Job::spawn(python).wait().succeeds().rows();
    (rows.remove(0), rows)
}

/// Runs Python in the project's folder, with pyarrow and DuckDB at hand.
#[track_caller]
pub fn write_parquet(project: &Project, script: &str) {
    let imports = "import os, pyarrow as pa, pyarrow.parquet as pq\nfrom datetime import datetime\nfrom decimal import Decimal";
    let duckdb = if script.contains("duckdb.") { "import duckdb" } else { "" };
    let mut python = Command::new("python3");
    python.args(["-c", &[imports, duckdb, script].join("\n")]).current_dir(project.path(""));
    python.env("PYTHONPATH", std::env::join_paths([&*PYARROW, &duckdb_package()]).unwrap());
    Job::spawn(python).wait().succeeds();
}
