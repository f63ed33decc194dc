//! Links between the pages, and to the repository's files.

use std::path::PathBuf;

use hexward_testkit::manual::{Page, pages, repository};

/// The file that a link leads to, if it exists, and the heading in it.
fn target<'a>(page: &Page, link: &'a str) -> (Option<PathBuf>, &'a str) {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let own = repository().join(&page.name);
    (if file.is_empty() { Some(own) } else { own.with_file_name(file).canonicalize().ok() }, anchor)
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let (pages, mut broken) = (pages(), Vec::new());
    for page in &pages {
        for link in page.links.iter().filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = target(page, link);
            let has_heading = |other: &Page| {
                file == Some(repository().join(&other.name))
                    && other.anchors.iter().any(|known| known == anchor)
            };
            if file.is_none() || !anchor.is_empty() && !pages.iter().any(has_heading) {
                broken.push(format!("{}: {link}", page.name));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_leads_to_every_page() {
    let pages = pages();
    let readme = pages.iter().find(|page| page.name == "README.md").unwrap();
    let listed: Vec<_> = readme.links.iter().filter_map(|link| target(readme, link).0).collect();
    let names = pages.iter().map(|page| &page.name).filter(|name| **name != readme.name);
    let missing: Vec<_> = names.filter(|name| !listed.contains(&repository().join(name))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
