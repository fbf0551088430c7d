//! The script that works out the next version, on small repositories.

use std::fs;

use super::{ROOT, VERSION, tool};
use crate::support::{Need, Outcome, SCRIPT_TOOLS, Scratch, Suite, assert_contains, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Program("git", "apt install git"), SCRIPT_TOOLS],
        tests![
            the_commits_choose_the_step,
            an_untagged_version_is_next,
            only_rowgates_version_is_written
        ],
    );
}

/// A throwaway git repository, in which to ask for the next version.
struct Repository(Scratch);

impl Repository {
    /// This project's manifest and lock file, as just released under `version`.
    fn released(version: &str) -> Self {
        let repository = Self(Scratch::new());
        repository.git(&["init"]);
        for name in ["Cargo.toml", "Cargo.lock"] {
            repository.0.write(name, at_version(name, version));
        }
        repository.commit("src/main.rs", "Add everything\n\nBreaking: all of it");
        repository.git(&["tag", &format!("v{version}")]);
        repository
    }

    fn git(&self, args: &[&str]) {
        let git = tool(
            "git",
            &["-c", "user.name=test", "-c", "user.email=test@example.test"],
        );
        git.args(args).dir(self.0.path()).run().success();
    }

    fn commit(&self, file: &str, message: &str) {
        self.0.write(file, message);
        self.git(&["add", "."]);
        self.git(&["commit", "-m", message]);
    }

    fn next(&self, args: &[&str]) -> Outcome {
        tool("sh", &[&format!("{ROOT}/cross/next-version.sh")])
            .args(args)
            .dir(self.0.path())
            .run()
    }
}

fn at_version(file: &str, version: &str) -> String {
    let lines = |version| format!("name = \"rowgate\"\nversion = \"{version}\"");
    fs::read_to_string(format!("{ROOT}/{file}"))
        .unwrap()
        .replace(&lines(VERSION), &lines(version))
}

fn the_commits_choose_the_step() {
    for (released, steps) in [
        ("1.9.9", ["1.9.10", "1.10.0", "2.0.0"]),
        ("0.4.2", ["0.4.3", "0.5.0", "0.5.0"]),
    ] {
        let repository = Repository::released(released);
        repository.commit("tests/soak.rs", "Add a soak test");
        assert_contains(&repository.next(&[]).failure(1), "nothing to release");
        let messages = [
            "Address a leak\n\nAdd a bound.",
            "Add a driver",
            "Rename a key\n\nBreaking: dsn is now url",
        ];
        for (message, next) in messages.into_iter().zip(steps) {
            repository.commit("src/main.rs", message);
            assert_eq!(repository.next(&[]).success().trim(), next, "{message}");
        }
    }
}

fn an_untagged_version_is_next() {
    let repository = Repository::released("0.4.2");
    repository
        .0
        .write("Cargo.toml", at_version("Cargo.toml", "1.0.0"));
    repository.commit("src/main.rs", "Add a driver");
    assert_eq!(repository.next(&[]).success(), "1.0.0\n");
}

fn only_rowgates_version_is_written() {
    // Other crates in the lock file have this version too.
    let repository = Repository::released("0.1.1");
    repository.commit("src/main.rs", "Mend a leak");
    repository.next(&[]).success();
    assert!(repository.0.read("Cargo.toml") == at_version("Cargo.toml", "0.1.1"));
    assert_eq!(repository.next(&["--write"]).success(), "0.1.2\n");
    for name in ["Cargo.toml", "Cargo.lock"] {
        assert!(
            repository.0.read(name) == at_version(name, "0.1.2"),
            "{name}"
        );
    }
}
