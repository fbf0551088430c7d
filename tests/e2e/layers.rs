//! Imports point one way, as docs/architecture.md says.

use std::fs;
use std::path::Path;

use crate::support::{Suite, tests};

/// Each may use only those after it.
const LAYERS: &str = "fuzz cli hub transport mcp gateway catalog source rows net config engine query pattern fair_semaphore runtime os calendar json encoding error";

pub fn register(suite: &mut Suite) {
    suite.add(&[], tests![imports_point_one_way]);
}

fn imports_point_one_way() {
    let place = |module: &str| {
        LAYERS
            .split(' ')
            .position(|layer| layer == module)
            .unwrap_or_else(|| panic!("{module} has no layer"))
    };
    let mut imports = 0;
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if matches!(module, "lib" | "main" | "build" | "compat") {
            continue;
        }
        for used in modules_used(&path)
            .into_iter()
            .filter(|used| used != "compat")
        {
            assert!(
                place(&used) >= place(module),
                "{module} uses {used}, which stands above it"
            );
            imports += 1;
        }
    }
    assert!(imports > 100, "only {imports} imports were found");
}

/// The word after each `crate::` in a file or folder, or all those of a `crate::{…}`.
fn modules_used(path: &Path) -> Vec<String> {
    if let Ok(folder) = fs::read_dir(path) {
        return folder
            .flat_map(|entry| modules_used(&entry.unwrap().path()))
            .collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let paths = text
        .split("crate::")
        .skip(1)
        .flat_map(|rest| match rest.strip_prefix('{') {
            Some(list) => list.split('}').next().unwrap().split(',').collect(),
            None => vec![rest],
        });
    let first_word = |path: &str| {
        path.trim()
            .chars()
            .take_while(|c| c.is_alphanumeric() || *c == '_')
            .collect()
    };
    paths
        .map(first_word)
        .filter(|word: &String| !word.is_empty())
        .collect()
}
