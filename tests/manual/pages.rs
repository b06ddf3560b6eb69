//! The Markdown pages of the repository, taken apart.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use wasmill_tests::repository;

/// Folders that tools fill.
const NOT_OURS: [&str; 3] = ["target", "node_modules", "dist"];

pub static PAGES: LazyLock<Vec<Page>> = LazyLock::new(|| {
    let read = |path: PathBuf| Page::parse(&path, &fs::read_to_string(repository("").join(&path)).unwrap());
    files("md").into_iter().map(read).collect()
});

#[derive(Default)]
pub struct Page {
    /// From the repository's root.
    pub path: PathBuf,
    pub blocks: Vec<Block>,
    pub headings: Vec<String>,
    /// Where each link and image leads.
    pub links: Vec<String>,
    /// The pieces of code within its text.
    pub spans: Vec<String>,
}

pub struct Block {
    /// The page and the line, for messages.
    pub place: String,
    pub language: String,
    /// The file that it is the text of, if the paragraph before it ends in ``"`NAME`:"``.
    pub file: Option<String>,
    pub text: String,
}

impl Page {
    pub fn parse(path: &Path, markdown: &str) -> Self {
        let mut page = Self { path: path.to_owned(), ..Self::default() };
        let mut text = String::new();
        for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::CodeBlock(kind)) => {
                    let before = &markdown[..range.start];
                    page.blocks.push(Block {
                        place: format!("{}:{}", path.display(), before.matches('\n').count() + 1),
                        language: if let CodeBlockKind::Fenced(info) = kind {
                            info.to_string()
                        } else {
                            String::new()
                        },
                        file: page.spans.last().filter(|_| before.trim_end().ends_with("`:")).cloned(),
                        text: String::new(),
                    });
                    text.clear();
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.last_mut().unwrap().text.clone_from(&text),
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Code(span) => {
                    text += &span;
                    page.spans.push(span.to_string());
                }
                Event::Text(more) => text += &more,
                _ => {}
            }
        }
        page
    }
}

pub fn page(path: &str) -> &'static Page {
    PAGES.iter().find(|page| page.path == Path::new(path)).expect(path)
}

/// The repository's files with this extension, by their paths from its root.
pub fn files(extension: &str) -> Vec<PathBuf> {
    let root = repository("");
    let mut files = Vec::new();
    let mut folders = vec![root.clone()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let path = entry.path();
            let name = entry.file_name().display().to_string();
            let kind = entry.file_type().unwrap();
            if kind.is_dir() && !name.starts_with('.') && !NOT_OURS.contains(&&*name) {
                folders.push(path);
            } else if kind.is_file() && path.extension().is_some_and(|found| found == extension) {
                files.push(path.strip_prefix(&root).unwrap().to_owned());
            }
        }
    }
    files.sort();
    files
}
