//! Links lead to files and headings that exist. Those to other sites are not followed.

use std::path::Path;

use wasmill_tests::repository;

use crate::pages::{PAGES, Page, page};
use crate::{CheckResult, assert_none, assert_refused};

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Page) -> Vec<String> {
    let slug = |heading: &String| {
        heading
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let slugs: Vec<_> = page.headings.iter().map(slug).collect();
    let numbered = |(at, slug): (usize, &String)| match slugs[..at].iter().filter(|it| *it == slug).count() {
        0 => slug.clone(),
        earlier => format!("{slug}-{earlier}"),
    };
    slugs.iter().enumerate().map(numbered).collect()
}

fn follow(from: &Page, link: &str) -> CheckResult {
    if link.starts_with("https://") {
        return Ok(());
    }
    let root = repository("");
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { from.path.clone() } else { from.path.with_file_name("").join(file) };
    let target = root.join(target).canonicalize().map_err(|_| "there is no such file")?;
    let target = target.strip_prefix(&root).map_err(|_| "it leaves the repository")?;
    let is_target = |page: &&Page| page.path == target || page.path == target.join("README.md");
    let anchors = PAGES.iter().find(is_target).map(anchors).unwrap_or_default();
    if anchor.is_empty() || anchors.iter().any(|known| known == anchor) {
        return Ok(());
    }
    Err(format!("there is no such heading among {anchors:?}"))
}

#[test]
fn every_link_leads_somewhere() {
    assert_none(PAGES.iter().flat_map(|page| {
        let mistake =
            |link: &String| Some(format!("{}: {link}: {}", page.path.display(), follow(page, link).err()?));
        page.links.iter().filter_map(mistake)
    }));
}

#[test]
fn the_readme_links_to_every_page_of_the_manual() {
    let is_linked = |path: &Path| page("README.md").links.iter().any(|link| Path::new(link) == path);
    let unlinked = PAGES.iter().filter(|page| page.path.starts_with("docs") && !is_linked(&page.path));
    assert_none(unlinked.map(|page| format!("README.md has no link to {}", page.path.display())));
}

#[test]
fn a_broken_link_is_found() {
    let from = page("docs/time.md");
    assert_refused(follow(from, "clocks.md"), "no such file");
    assert_refused(follow(from, "state.md#splits"), "no such heading");
    assert_refused(follow(from, "#backends"), "no such heading");
}
