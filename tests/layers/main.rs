//! The modules of `host/src` keep to the two tables under "Layers" in docs/architecture.md.

mod imports;

use std::collections::{BTreeMap, BTreeSet};

use imports::{Import, Source};
use wasmill_tests::repository;

/// The rows of the table with this first heading. A row is its cells, and a cell the names in its backticks.
fn table(heading: &str) -> Vec<Vec<Vec<String>>> {
    let page = std::fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let lines = page.lines().skip_while(|line| !line.starts_with(&format!("| {heading} |"))).skip(2);
    let names = |cell: &str| cell.split('`').skip(1).step_by(2).map(str::to_owned).collect();
    let rows =
        lines.take_while(|line| line.starts_with('|')).map(|row| row.split('|').skip(1).map(names).collect());
    let rows: Vec<_> = rows.collect();
    assert!(!rows.is_empty(), "docs/architecture.md has no table of {heading}");
    rows
}

/// For each module, the others that it imports, each with a file that does so.
fn graph(sources: &[Source]) -> BTreeMap<&str, BTreeMap<&str, &str>> {
    let mut graph = BTreeMap::<_, BTreeMap<_, _>>::new();
    for source in sources.iter().filter(|source| !["lib", "main"].contains(&source.module())) {
        let others = source.imports.iter().filter_map(|import| match import {
            Import::Module(other) if other != source.module() => Some((other.as_str(), source.path.as_str())),
            _ => None,
        });
        graph.entry(source.module()).or_default().extend(others);
    }
    graph
}

#[test]
fn a_module_imports_only_from_its_row_and_those_above() {
    let sources = Source::all();
    let layers = table("modules");
    let graph = graph(&sources);
    let named =
        layers.iter().enumerate().flat_map(|(row, cells)| cells[0].iter().map(move |name| (&**name, row)));
    let rows: BTreeMap<_, _> = named.collect();
    let listed: BTreeSet<_> = rows.keys().collect();
    let found: BTreeSet<_> = graph.keys().collect();
    let odd: Vec<_> = listed.symmetric_difference(&found).collect();
    assert!(odd.is_empty(), "docs/architecture.md and host/src differ in the modules {odd:?}");

    // What the crate's root exports is no module, and lies below them all.
    let is_below = |other: &str, module: &str| rows.get(other).is_none_or(|row| *row > rows[module]);
    let upward =
        graph.iter().flat_map(|(module, others)| others.iter().filter(|(other, _)| is_below(other, module)));
    let upward: Vec<_> = upward.map(|(other, file)| format!("{file} imports {other}")).collect();
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn no_modules_import_each_other() {
    let sources = Source::all();
    let mut graph = graph(&sources);
    // Whatever imports nothing, or is imported by nothing, is in no cycle.
    while let Some(outer) = graph.keys().copied().find(|module| {
        graph[module].keys().all(|other| !graph.contains_key(other))
            || graph.values().all(|others| !others.contains_key(module))
    }) {
        graph.remove(outer);
        graph.values_mut().for_each(|others| _ = others.remove(outer));
    }
    assert!(graph.is_empty(), "these imports form cycles: {graph:#?}");
}

#[test]
fn a_library_is_known_only_where_it_belongs() {
    let sources = Source::all();
    let mut strays = Vec::new();
    for row in table("library") {
        for (library, owners) in row[0].iter().map(|library| (library, &row[1])) {
            let import = Import::Library(library.replace('-', "_"));
            let (inside, outside): (Vec<_>, Vec<_>) =
                (sources.iter().filter(|it| it.imports.contains(&import)))
                    .partition(|source| owners.iter().any(|owner| source.is_in(owner)));
            assert!(!inside.is_empty(), "{owners:?} do not use {library}");
            strays.extend(outside.iter().map(|source| format!("{} uses {library}", source.path)));
        }
    }
    assert!(strays.is_empty(), "{strays:#?}");
}
