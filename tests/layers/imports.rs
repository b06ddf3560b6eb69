//! What each file of `host/src` refers to, in a `use` or in any other path, its tests included.

use std::collections::BTreeSet;
use std::fs;

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use wasmill_tests::repository;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Import {
    /// An item of the crate's root.
    Module(String),
    /// The first word of a path, unless the file declares a module of that name.
    Library(String),
}

pub struct Source {
    /// From `host/src`.
    pub path: String,
    pub imports: BTreeSet<Import>,
}

impl Source {
    pub fn all() -> Vec<Self> {
        let root = repository("host/src");
        let mut sources = Vec::new();
        let mut folders = vec![root.clone()];
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path);
                } else if path.extension().is_some_and(|extension| extension == "rs") {
                    let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
                    sources.push(Self::read(name, &fs::read_to_string(&path).unwrap()));
                }
            }
        }
        sources
    }

    fn read(path: &str, text: &str) -> Self {
        let mut scan = Scan::default();
        scan.tokens(text.parse().unwrap(), path.trim_end_matches("/mod.rs").split('/').count());
        scan.imports
            .retain(|import| !matches!(import, Import::Library(name) if scan.declared.contains(name)));
        Self { path: path.to_owned(), imports: scan.imports }
    }

    /// The module of the crate's root that it is a part of.
    pub fn module(&self) -> &str {
        self.path.split(['/', '.']).next().unwrap()
    }

    /// Whether it is a part of a module such as `state/rocks`.
    pub fn is_in(&self, module: &str) -> bool {
        self.path.strip_prefix(module).is_some_and(|rest| rest.starts_with(['/', '.']))
    }
}

#[derive(Default)]
struct Scan {
    imports: BTreeSet<Import>,
    declared: BTreeSet<String>,
}

impl Scan {
    /// `depth` is how many times `super` leads from here to the crate's root.
    fn tokens(&mut self, stream: TokenStream, depth: usize) {
        let tokens: Vec<_> = stream.into_iter().collect();
        let is = |at: usize, text: &str| match tokens.get(at) {
            None | Some(TokenTree::Group(_)) => false,
            Some(token) => token.to_string() == text,
        };
        let goes_on = |at: usize| is(at + 1, ":") && is(at + 2, ":");
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            let start = at;
            at += 1;
            match token {
                TokenTree::Group(group) => {
                    self.tokens(group.stream(), depth + usize::from(start >= 2 && is(start - 2, "mod")));
                }
                TokenTree::Ident(name) if start >= 1 && is(start - 1, "mod") => {
                    self.declared.insert(name.to_string());
                }
                TokenTree::Ident(name) if goes_on(start) || (start >= 1 && is(start - 1, "use")) => {
                    let supers = (start..).step_by(3).take_while(|&at| is(at, "super")).count();
                    if name == "crate" || supers == depth {
                        self.root_items(&tokens[start + 3 * supers.max(1)]);
                    }
                    self.imports.insert(Import::Library(name.to_string()));
                    // The path's later words, and a list that ends it, name no library.
                    while goes_on(at - 1) && !is(at + 2, "<") {
                        at += 3;
                    }
                }
                _ => {}
            }
        }
    }

    /// Notes what follows `crate::`, which is one name or a list of paths.
    fn root_items(&mut self, token: &TokenTree) {
        let TokenTree::Group(list) = token else {
            self.imports.insert(Import::Module(token.to_string()));
            return;
        };
        assert_eq!(list.delimiter(), Delimiter::Brace);
        let paths: Vec<_> = list.stream().into_iter().collect();
        let firsts = paths.split(|token| token.to_string() == ",").filter_map(<[_]>::first);
        firsts.for_each(|first| self.root_items(first));
    }
}

#[test]
fn every_form_of_path_is_seen() {
    let text = r#"
        mod own;
        use crate::{a, b::{self, Inner}};
        use super::super::c::C;
        use super::sibling;
        use renamed as other;
        // crate::comment
        fn f() { g!(crate::d::D, "crate::text"); Vec::<library::inner::T>::new(); own::f() }
        mod tests { use super::super::near; use super::super::super::e; }
    "#;
    let imports = Source::read("module/file.rs", text).imports;
    let modules: Vec<_> = imports.iter().filter(|import| matches!(import, Import::Module(_))).collect();
    assert_eq!(modules, ["a", "b", "c", "d", "e"].map(|name| Import::Module(name.into())).each_ref());
    let is_library = |name: &str| imports.contains(&Import::Library(name.into()));
    assert_eq!(["library", "renamed", "inner", "own"].map(is_library), [true, true, false, false]);
}
