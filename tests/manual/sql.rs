//! Makes a whole script of a SQL sample, so that `wasmill check` can judge it.

use wasmill_tests::{Project, guest};

use crate::pages::Page;
use crate::{CheckResult, check_result};

/// The statements of `tables.sql` for the tables that a page does not create itself.
pub fn stand_in_tables(page: &Page) -> String {
    let is_created = |statement: &&str| {
        let head = statement.lines().find(|line| line.starts_with("CREATE TABLE")).unwrap();
        page.blocks.iter().any(|block| block.text.contains(head))
    };
    include_str!("tables.sql").split_inclusive(";\n").filter(|statement| !is_created(statement)).collect()
}

/// Checks a sample after the `script` so far, to which it is added if it is right.
pub fn check(sample: &str, script: &mut String) -> CheckResult {
    // A script needs something to run, and a sample may only define things.
    let whole = format!("{script}{sample}SELECT 1;");
    let project = Project::new("");
    let component = |package| std::fs::read(guest(package)).unwrap();
    for file in whole.split('\'').filter(|text| !text.contains([' ', '/'])) {
        match file.split_once('.') {
            Some((_, "csv" | "jsonl")) => project.write(file, ""),
            // The manual's operator. Any other component is one of functions.
            Some(("visits", "wasm")) => project.write(file, component("record-interface-guest")),
            Some((_, "wasm")) => project.write(file, component("suite-rust")),
            _ => continue,
        };
    }
    check_result(project.write("job.sql", whole).wasmill(&["check", "job.sql", "--fresh"]))?;
    *script += sample;
    Ok(())
}
