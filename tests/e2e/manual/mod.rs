//! The manual cannot rot: its examples load, it has every key, and its links lead somewhere.

mod accounts;
mod config;
mod links;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::Suite;

pub fn register(suite: &mut Suite) {
    accounts::register(suite);
    config::register(suite);
    links::register(suite);
}

/// A Markdown file, cut at its headings.
struct Page {
    path: PathBuf,
    /// The first has no heading.
    sections: Vec<Section>,
}

/// A heading and the text up to the next one.
#[derive(Default)]
struct Section {
    heading: String,
    /// The lines outside fenced blocks.
    prose: String,
    /// Each fenced block's language and text.
    blocks: Vec<(String, String)>,
}

impl Page {
    fn all() -> Vec<Self> {
        let files = ["docs", ".github"]
            .into_iter()
            .flat_map(|folder| fs::read_dir(root().join(folder)).unwrap());
        let pages = files
            .map(|file| file.unwrap().path())
            .filter(|it| it.extension() == Some("md".as_ref()));
        pages.chain(["README.md".into()]).map(Self::read).collect()
    }

    fn read(path: impl AsRef<Path>) -> Self {
        let path = root().join(path);
        let text = fs::read_to_string(&path).unwrap();
        let mut lines = text.lines();
        let mut sections = vec![Section::default()];
        while let Some(line) = lines.next() {
            let section = sections.last_mut().unwrap();
            if let Some((indent, language)) = line
                .split_once("```")
                .filter(|(it, _)| it.trim().is_empty())
            {
                let inside = lines.by_ref().take_while(|line| line.trim() != "```");
                let inside: Vec<_> = inside
                    .map(|line| line.strip_prefix(indent).unwrap_or(line))
                    .collect();
                section.blocks.push((language.into(), inside.join("\n")));
            } else if line.starts_with('#') {
                let heading = line.trim_start_matches('#').trim().into();
                sections.push(Section {
                    heading,
                    ..Section::default()
                });
            } else {
                section.prose.extend([line, "\n"]);
            }
        }
        Self { path, sections }
    }

    #[track_caller]
    fn section(&self, heading: &str) -> &Section {
        let found = self
            .sections
            .iter()
            .find(|section| section.heading == heading);
        found.unwrap_or_else(|| panic!("{} has no heading {heading}", self.path.display()))
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}
