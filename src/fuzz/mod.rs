//! One entry for each parser of ours, for `make fuzz`. It is in no release build.
//!
//! A target panics on a fault, and says whether it could use its input.

mod messages;
mod servers;
mod texts;

/// Feeds one input to a parser, and says whether the parser could use it.
type Target = fn(&[u8]) -> bool;

/// Each has its seeds in `tests/fuzz/seeds/NAME`.
pub const TARGETS: &[(&str, Target)] = &[
    ("codec", messages::codec),
    ("relay", messages::relay),
    ("guard", texts::guard),
    ("template", texts::template),
    ("dsn", texts::dsn),
    ("mask", texts::mask),
    ("certificate", servers::certificate),
    ("postgres", servers::postgres),
    ("tds", servers::tds),
    #[cfg(feature = "mssql2000")]
    ("tds71", servers::tds71),
];

#[cfg(test)]
mod tests {
    use std::fs;

    /// A seed that the code no longer accepts would leave the fuzzer stuck at the first check.
    #[test]
    fn every_seed_is_accepted_and_no_finding_returns() {
        for (name, target) in super::TARGETS {
            let folder = format!("{}/tests/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"));
            let files: Vec<_> = fs::read_dir(folder)
                .unwrap()
                .map(|entry| entry.unwrap().path())
                .collect();
            assert!(!files.is_empty(), "{name} has no seed");
            for file in files {
                let is_finding = file
                    .file_name()
                    .unwrap()
                    .to_string_lossy()
                    .starts_with("finding-");
                assert!(
                    target(&fs::read(&file).unwrap()) || is_finding,
                    "{}",
                    file.display()
                );
            }
        }
    }
}
