//! The one-line install script, against a release folder that is served on loopback.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::{RELEASE_NEEDS, ROOT, VERSION, assert_answers, host, output_of, release, tool};
use crate::support::{Daemon, Outcome, Scratch, Suite, assert_contains, free_port, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        RELEASE_NEEDS,
        tests![
            one_line_installs,
            it_picks_the_platform,
            a_failure_leaves_the_old_binary,
            mistakes_are_named
        ],
    );
}

/// A copy of the release on loopback, and a user who installs from it.
struct Site {
    files: Scratch,
    home: Scratch,
    url: String,
    _server: Daemon,
}

impl Site {
    fn new() -> Self {
        let files = Scratch::new();
        let port = free_port();
        let url = format!("http://127.0.0.1:{port}");
        output_of(
            Command::new("cp")
                .arg("-RT")
                .arg(release())
                .arg(files.path()),
        );
        let mut packages = Command::new(format!("{ROOT}/cross/packaging/packages.sh"));
        output_of(
            packages
                .env("ROWGATE_DIST", files.path())
                .env("ROWGATE_RELEASE_URL", &url),
        );
        let mut server = Command::new("python3");
        server
            .args([
                "-m",
                "http.server",
                "--bind",
                "127.0.0.1",
                &port.to_string(),
            ])
            .current_dir(files.path());
        let mut server = Daemon::start(&server);
        server.wait_for_port(port);
        Self {
            files,
            home: Scratch::new(),
            url,
            _server: server,
        }
    }

    fn install(&self, options: &str) -> Outcome {
        let line = format!(
            "PATH=$HOME:$PATH; curl -fsSL {}/get.sh | sh -s -- {options}",
            self.url
        );
        tool("sh", &["-c", &line])
            .env("HOME", self.home.path())
            .run()
    }

    fn pretend(&self, system: &str, processor: &str) {
        let uname = format!(
            "#!/bin/sh\nif [ \"$1\" = -s ]; then echo {system}; else echo {processor}; fi\n"
        );
        fs::set_permissions(
            self.home.write("uname", uname),
            Permissions::from_mode(0o755),
        )
        .unwrap();
    }

    /// The binary's content, after checking that nothing else was left in its folder.
    fn installed(&self) -> String {
        assert_eq!(
            fs::read_dir(self.home.file(".local/bin")).unwrap().count(),
            1
        );
        self.home.read(".local/bin/rowgate")
    }
}

fn one_line_installs() {
    let site = Site::new();
    let said = site.install("").success();
    assert_contains(&said, &format!("Installed rowgate {VERSION}"));
    assert_contains(&said, ".local/bin to your PATH");
    assert_contains(&site.installed(), &format!("# {} full", host()));
    assert_answers(&site.home.file(".local/bin/rowgate"));

    site.files.write(
        "SHA256SUMS",
        site.files.read("SHA256SUMS").replace('\n', "\r\n"),
    );
    site.install("--edge").success();
    assert_contains(&site.installed(), &format!("# {} default", host()));

    site.install(&format!(
        "--dir \"$HOME/my tools\" --from=file://{}/",
        site.files.path().display()
    ))
    .success();
    assert_answers(&site.home.file("my tools/rowgate"));
}

fn it_picks_the_platform() {
    let site = Site::new();
    site.pretend("Darwin", "arm64");
    site.install("").success();
    assert_contains(&site.installed(), "# aarch64-apple-darwin full");
    for (system, processor, message) in [
        (
            "Linux",
            "armv7l",
            "has no rowgate-VERSION-armv7-unknown-linux-musleabihf-full.tar.gz",
        ),
        ("Linux", "armv6l", "no rowgate is built for Linux armv6l"),
        ("FreeBSD", "amd64", "no rowgate is built for FreeBSD amd64"),
        ("MINGW64_NT-10.0", "x86_64", ".zip"),
    ] {
        site.pretend(system, processor);
        assert_contains(&site.install("").failure(1), message);
    }
}

fn a_failure_leaves_the_old_binary() {
    let site = Site::new();
    site.home.write(".local/bin/rowgate", "old");
    let archive = |ending| {
        site.files
            .file(&format!("rowgate-{VERSION}-{}{ending}.tar.gz", host()))
    };
    // Its checksum is in the list, but under another name.
    fs::rename(archive(""), archive("-full")).unwrap();
    assert_contains(&site.install("").failure(1), "does not match its checksum");
    assert_contains(
        &site.install("--edge").failure(1),
        "cannot download rowgate-",
    );
    fs::remove_file(site.files.file("SHA256SUMS")).unwrap();
    assert_contains(&site.install("").failure(1), "cannot download SHA256SUMS");
    assert_eq!(site.installed(), "old");
}

fn mistakes_are_named() {
    let script = format!("{ROOT}/cross/packaging/get.sh");
    assert_contains(
        &tool("sh", &[&script]).run().failure(1),
        "no release address",
    );
    assert_contains(&tool("sh", &[&script, "--dir"]).run().failure(2), "usage:");
    let packages = tool("sh", &[&format!("{ROOT}/cross/packaging/packages.sh")])
        .env("ROWGATE_DIST", release());
    let refused = packages
        .env("ROWGATE_RELEASE_URL", "http://127.0.0.1/a b")
        .run()
        .failure(1);
    assert_contains(&refused, "ROWGATE_RELEASE_URL may hold only");
}
