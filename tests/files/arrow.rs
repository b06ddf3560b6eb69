//! Reads Parquet with Apache Arrow's C++ reader, which shares no code with the writer.

use std::env::var_os;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use wasmill_tests::{Job, Project, Value};

const VERSION: &str = "21.0.0";
const PRINT_TABLES: &str = "
import json, sys, pyarrow.parquet
for path in sys.argv[1:]:
    table = pyarrow.parquet.ParquetFile(path).read()
    for line in [[f'{field.name}: {field.type}' for field in table.schema], *table.to_pylist()]:
        print(json.dumps(line, default=str))
";

/// The folder that PyArrow is installed in, once.
static PYARROW: LazyLock<PathBuf> = LazyLock::new(|| {
    let home = || PathBuf::from(var_os("HOME").unwrap()).join(".cache");
    let cache = var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("wasmill-build");
    let folder = cache.join(format!("pyarrow-{VERSION}"));
    if !folder.exists() {
        std::fs::create_dir_all(&cache).unwrap();
        let draft = tempfile::tempdir_in(&cache).unwrap();
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--quiet", "--no-user", "--no-compile", "--target"]);
        pip.arg(draft.path()).arg(format!("pyarrow=={VERSION}"));
        Job::spawn(pip).wait().succeeds();
        // Another run of the tests may have been quicker.
        assert!(std::fs::rename(draft.path(), &folder).is_ok() || folder.exists());
    }
    folder
});

/// For each committed file in the folder `out`, a list of its columns and then its rows.
pub fn read_parquet(project: &Project) -> Vec<Value> {
    let mut python = Command::new("python3");
    python.args(["-c", PRINT_TABLES]).args(project.files("out", "part-"));
    python.env("PYTHONPATH", &*PYARROW);
    Job::spawn(python).wait().succeeds().rows()
}
