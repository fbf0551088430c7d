//! Relative links, and their anchors as GitHub makes them.

use super::Page;
use crate::support::{Suite, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        &[],
        tests![every_link_resolves, the_readme_lists_every_page],
    );
}

fn relative_links(page: &Page) -> impl Iterator<Item = &str> {
    let outside_code = page
        .sections
        .iter()
        .flat_map(|section| section.prose.split('`').step_by(2));
    let starts = outside_code.flat_map(|text| text.split("](").skip(1));
    starts
        .map(|rest| rest.split_once(')').unwrap().0)
        .filter(|link| !link.contains("://"))
}

fn anchor(heading: &str) -> String {
    heading
        .to_lowercase()
        .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
        .replace(' ', "-")
}

fn every_link_resolves() {
    let mut count = 0;
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in relative_links(&page) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.path.clone()
            } else {
                page.path.with_file_name(file)
            };
            let has_anchor = || {
                Page::read(&target)
                    .sections
                    .iter()
                    .any(|it| anchor(&it.heading) == wanted)
            };
            if !(target.exists() && (wanted.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
            count += 1;
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    assert!(count > 100, "only {count} links were found");
}

fn the_readme_lists_every_page() {
    let readme = Page::read("README.md");
    let listed: Vec<_> = relative_links(&readme)
        .map(|link| super::root().join(link))
        .collect();
    for page in Page::all()
        .iter()
        .filter(|page| page.path.starts_with(super::root().join("docs")))
    {
        assert!(
            listed.contains(&page.path),
            "README.md has no link to {}",
            page.path.display()
        );
    }
}
