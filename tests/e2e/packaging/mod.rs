//! What a release holds besides the box installer. `make install-test` tries a real one.

mod manifests;
mod script;
mod version;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{
    LEGACY, Mcp, Need, PYTHON3, Rowgate, SCRIPT_TOOLS, Scratch, Suite, assert_contains, program,
    rowgate_from, succeeds, tests,
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A placeholder, from which nothing is fetched.
const REPOSITORY: &str = "https://github.com/-owner-/rowgate";

const RELEASE_NEEDS: &[Need] = &[
    Need::Feature("sqlite"),
    Need::Program("zip", "apt install zip"),
    Need::Program("unzip", "apt install unzip"),
    Need::Program("curl", "apt install curl"),
    SCRIPT_TOOLS,
    PYTHON3,
    Need::Other(has_venv, "Python's venv module: apt install python3-venv"),
    Need::Other(has_toolchain, "the release toolchain, for its licences"),
];

pub fn register(suite: &mut Suite) {
    suite.add(
        RELEASE_NEEDS,
        tests![
            the_wheel_installs_and_serves_aliases,
            each_archive_suits_its_system
        ],
    );
    manifests::register(suite);
    script::register(suite);
    version::register(suite);
}

fn has_venv() -> bool {
    succeeds(Command::new("python3").args(["-c", "import ensurepip, venv"]))
}

fn has_toolchain() -> bool {
    let mut folders = fs::read_dir(crate::support::tool(""))
        .into_iter()
        .flatten()
        .flatten();
    folders.any(|folder| folder.path().join("bin/cargo-zigbuild").exists())
}

fn host() -> String {
    format!("{}-unknown-linux-musl", std::env::consts::ARCH)
}

/// A release folder, made once by the real scripts. Each "binary" is a line of shell that names its archive and
/// starts the binary under test, since compressing that would take minutes.
fn release() -> &'static str {
    static FOLDER: LazyLock<String> = LazyLock::new(|| {
        let folder = format!("{}/release", env!("CARGO_TARGET_TMPDIR"));
        let _ = fs::remove_dir_all(&folder);
        let files = Scratch::new();
        let script = |name: &str| {
            let mut command = Command::new(format!("{ROOT}/cross/packaging/{name}"));
            command.env("ROWGATE_DIST", &folder);
            command
        };
        for (target, features) in [
            (&*host(), "default"),
            (&*host(), "full"),
            ("aarch64-apple-darwin", "full"),
            ("x86_64-pc-windows-gnu", "full"),
        ] {
            let words = Rowgate::words().join("' '");
            let binary = files.write(
                "binary",
                format!("#!/bin/sh\n# {target} {features}\nexec '{words}' \"$@\"\n"),
            );
            output_of(
                script("dist.sh")
                    .args([target, features])
                    .env("ROWGATE_BINARY", binary),
            );
        }
        let url = format!("{REPOSITORY}/releases/download/v{VERSION}");
        output_of(script("packages.sh").env("ROWGATE_RELEASE_URL", url));
        folder
    });
    &FOLDER
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// A program of this machine, with a home folder of its own.
fn tool(name: &str, args: &[&str]) -> Rowgate {
    let path = std::env::var("PATH").unwrap();
    rowgate_from(&[program(name).unwrap().display().to_string()], args).env("PATH", path)
}

#[track_caller]
fn assert_answers(binary: &str) {
    let answer = rowgate_from(
        &[binary.into()],
        &["query", "--json", "demo:", "SELECT 6 * 7"],
    )
    .run();
    assert_contains(&answer.success(), "[[42]]");
}

fn the_wheel_installs_and_serves_aliases() {
    let venv = Scratch::new();
    output_of(
        Command::new("python3")
            .args(["-m", "venv"])
            .arg(venv.path()),
    );
    let pip = |args: &[&str]| {
        output_of(
            Command::new(venv.file("bin/pip"))
                .arg("--isolated")
                .args(args),
        )
    };
    pip(&[
        "install",
        "--no-index",
        "--find-links",
        release(),
        &format!("rowgate=={VERSION}"),
    ]);

    let binary = [venv.file("bin/rowgate")];
    assert_contains(&venv.read("bin/rowgate"), &format!("# {} full", host()));
    let installed =
        |args| rowgate_from(&binary, args).env("MCP_DB_CONFIG", venv.file("aliases.db"));
    let database = venv.sqlite("plant.db", "CREATE TABLE t (n); INSERT INTO t VALUES (7)");
    let add = [
        "add-db", "--alias", "plant", "--type", "sqlite", "--dbname", &database,
    ];
    installed(&add).run().success();
    let mut mcp = Mcp::start(installed(&["run"]), LEGACY);
    let arguments = serde_json::json!({"database_alias": "plant", "query": "SELECT n FROM t"});
    assert_contains(&mcp.call("db_execute_query", arguments).ok(), r#"{"n":7}"#);

    pip(&["uninstall", "--yes", "rowgate"]);
    assert!(!Path::new(&binary[0]).exists());
}

fn each_archive_suits_its_system() {
    let list = |lister: &str, flag: &str, ending: &str| {
        output_of(
            Command::new(lister)
                .arg(flag)
                .arg(format!("{}/rowgate-{VERSION}-{ending}", release())),
        )
    };
    let linux = list("tar", "-tf", &format!("{}-full.tar.gz", host()));
    let macos = list("tar", "-tf", "aarch64-apple-darwin-full.tar.gz");
    let windows = list("unzip", "-Z1", "x86_64-pc-windows-gnu-full.zip");
    for (files, binary) in [
        (&linux, "rowgate"),
        (&macos, "rowgate"),
        (&windows, "rowgate.exe"),
    ] {
        for file in [binary, "THIRD-PARTY-LICENSES.txt", "docs/releases.md"] {
            assert_contains(files, &format!("-full/{file}\n"));
        }
        assert_eq!(files.contains("/install.sh"), *files == linux, "{files}");
    }

    let checked = output_of(
        Command::new("sha256sum")
            .args(["--check", "SHA256SUMS"])
            .current_dir(release()),
    );
    assert_eq!(
        checked.lines().count() + 1,
        fs::read_dir(release()).unwrap().count(),
        "{checked}"
    );
}
