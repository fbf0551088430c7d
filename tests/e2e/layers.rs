//! Imports point one way, as docs/architecture.md says.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Suite, tests};

/// Each may use only those after it. `compat` stands beside them, and may use any.
const LAYERS: &str = "fuzz cli hub transport link mcp gateway rules catalog source rows net config engine query pattern \
    fair_semaphore runtime os json encoding error";

/// The only files outside `compat` and the fuzz targets that name it.
const COMPAT_SEAMS: &[&str] = &[
    "cli/mod.rs",
    "config/credentials.rs",
    "config/load.rs",
    "config/search.rs",
    "gateway/policy.rs",
    "gateway/service.rs",
    "mcp/local.rs",
    "mcp/tools/mod.rs",
    "transport/relay/agent.rs",
    "transport/relay/link.rs",
];

/// The modules whose files import each other without a circle.
const WITHOUT_CIRCLES: &[&str] = &["catalog", "config", "gateway", "hub", "link", "mcp"];

pub fn register(suite: &mut Suite) {
    suite.add(
        &[],
        tests![
            imports_point_one_way,
            compat_is_named_only_at_its_seams,
            the_files_of_a_module_form_no_circle
        ],
    );
}

fn imports_point_one_way() {
    let position = |module: &str| {
        let position = LAYERS.split(' ').position(|layer| layer == module);
        position.unwrap_or_else(|| panic!("{module} has no layer"))
    };
    let mut imports = 0;
    for (path, text) in read_sources("") {
        let module = first_word(&path);
        if matches!(module, "lib" | "main" | "build" | "compat") {
            continue;
        }
        for used in names_after("crate::", &text).filter(|&used| used != "compat") {
            assert!(
                position(used) >= position(module),
                "{path} uses {used}, which stands above it"
            );
            imports += 1;
        }
    }
    assert!(imports > 100, "only {imports} imports were found");
}

fn compat_is_named_only_at_its_seams() {
    let sources = read_sources("");
    let seams: Vec<&str> = sources
        .iter()
        .filter(|(path, _)| !matches!(first_word(path), "compat" | "fuzz"))
        .filter(|(_, text)| names_after("crate::", text).any(|used| used == "compat"))
        .map(|(path, _)| path.as_str())
        .collect();
    assert_eq!(seams, COMPAT_SEAMS);
}

fn the_files_of_a_module_form_no_circle() {
    for module in WITHOUT_CIRCLES {
        let mut imports = read_inner_imports(module);
        assert!(
            imports.values().any(|used| !used.is_empty()),
            "{module} has no imports"
        );
        // Whatever imports nothing that is left cannot be part of a circle.
        while let Some(leaf) = imports
            .iter()
            .find(|(_, used)| used.iter().all(|name| !imports.contains_key(name)))
            .map(|(name, _)| name.clone())
        {
            imports.remove(&leaf);
        }
        assert!(imports.is_empty(), "a circle in {module}: {imports:#?}");
    }
}

/// For each file or folder of a module, the others that it uses. An item of `mod.rs` counts as a use of `mod`.
fn read_inner_imports(module: &str) -> BTreeMap<String, BTreeSet<String>> {
    let sources = read_sources(module);
    let parts: BTreeSet<&str> = sources.keys().map(|path| first_word(path)).collect();
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (path, text) in sources.iter().filter(|(path, _)| !path.contains("tests")) {
        let part = first_word(path);
        let code = text.split("#[cfg(test)]\nmod tests").next().unwrap();
        let own_path = format!("crate::{module}::");
        let is_nested = path.trim_end_matches("/mod.rs").contains('/');
        let parent = if is_nested {
            "super::super::"
        } else {
            "super::"
        };
        let used: Vec<&str> = match part {
            "mod" => parts.iter().copied().collect(),
            _ => names_after(parent, code)
                .chain(names_after(&own_path, code))
                .map(|name| if parts.contains(name) { name } else { "mod" })
                .collect(),
        };
        let others = used.into_iter().filter(|&name| name != part);
        imports
            .entry(part.into())
            .or_default()
            .extend(others.map(String::from));
    }
    imports
}

/// The code of each Rust file in a folder of `src`, without its comments, by its path from that folder.
fn read_sources(folder: &str) -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("src")
        .join(folder);
    let read = |path: PathBuf| {
        let text = fs::read_to_string(&path).unwrap();
        let code = text
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
        (name.to_owned(), code.collect::<Vec<_>>().join("\n"))
    };
    list_rust_files(&root).into_iter().map(read).collect()
}

fn list_rust_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(folder) => folder
            .flat_map(|entry| list_rust_files(&entry.unwrap().path()))
            .collect(),
        Err(_) if path.extension().is_some_and(|it| it == "rs") => vec![path.into()],
        Err(_) => Vec::new(),
    }
}

/// The word after each `prefix` in a text, or the first word of each item if a list in braces follows.
fn names_after<'a>(prefix: &'a str, text: &'a str) -> impl Iterator<Item = &'a str> {
    let paths = text
        .split(prefix)
        .skip(1)
        .flat_map(|rest| match rest.strip_prefix('{') {
            Some(list) => list.split('}').next().unwrap().split(',').collect(),
            None => vec![rest],
        });
    paths.map(first_word).filter(|word| !word.is_empty())
}

fn first_word(text: &str) -> &str {
    let mut words = text
        .trim_start()
        .split(|c: char| !c.is_alphanumeric() && c != '_');
    words.next().unwrap_or_default()
}
