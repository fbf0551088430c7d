//! A throwaway box with only BusyBox and 10 MB of flash, and releases to install on it.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{Daemon, Need, Outcome, Rowgate, SCRIPT_TOOLS, Scratch, program, succeeds, wait_until};

pub const NEEDS: &[Need] = &[
    Need::Program("busybox", "apt install busybox"),
    Need::Program("unshare", "apt install util-linux"),
    Need::Program("nsenter", "apt install util-linux"),
    Need::Program("mount", "apt install mount"),
    Need::Program("strip", "apt install binutils"),
    SCRIPT_TOOLS,
    Need::Machine(
        can_make_namespaces,
        "root, to make mount and process namespaces",
    ),
    Need::Machine(
        || Rowgate::words().len() == 1,
        "a binary for this machine's processor",
    ),
];
pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// A booted box, in mount and process namespaces of its own.
pub struct Device {
    power: Daemon,
    folder: Scratch,
}

impl Device {
    /// `init` is `busybox`, or `procd` or `systemd` for a stand-in.
    pub fn boot(init: &str) -> Self {
        let folder = Scratch::new();
        fs::create_dir(folder.file("usb")).unwrap();
        folder.write("pid", "");
        let mut command = Command::new(format!("{REPOSITORY}/tests/fixtures/box/power.sh"));
        command.arg(folder.path()).arg(init).args(Rowgate::words());
        let mut power = Daemon::start(&command);
        power.wait_until("the box has booted", |_| folder.read("pid").ends_with('\n'));
        Self { power, folder }
    }

    /// Kills every process, empties /run and /tmp, and boots.
    pub fn cut_power(&mut self) {
        let before = self.pid();
        host(Command::new("sh").args(["-c", "kill -9 $0", &before])).success();
        let folder = &self.folder;
        self.power.wait_until("the box has booted again", |_| {
            let now = folder.read("pid");
            now.ends_with('\n') && now.trim() != before
        });
    }

    /// Makes /usb/NAME. Its binary is a script that runs `fault`, if any, and then the real binary.
    pub fn release(&self, name: &str, fault: &str) -> String {
        let kit = self.folder.file(&format!("usb/{name}"));
        let script = format!("#!/bin/sh\n# release {name}\n{fault}\nexec /opt/rowgate \"$@\"\n");
        write_kit(Path::new(&kit), script.as_bytes());
        kit
    }

    pub fn install(&self, name: &str) -> Outcome {
        self.run(&format!("sh /usb/{name}/install.sh --settle 2"))
    }

    /// `make flash` with the release in `kit`. tests/fixtures/box/ssh reads `variables`.
    pub fn flash(&self, kit: &str, variables: &[(&str, &str)]) -> Outcome {
        let tarball = self.folder.file("release.tar.gz");
        let (usb, name) = kit.rsplit_once('/').unwrap();
        host(Command::new("tar").args(["-C", usb, "-czf", &tarball, name])).success();
        let mut make = Command::new("make");
        make.args([
            "-sC",
            REPOSITORY,
            "flash",
            "SSH=tests/fixtures/box/ssh",
            "OPTIONS=--settle 2",
        ]);
        make.args([format!("HOST={}", self.pid()), format!("TARBALL={tarball}")]);
        host(make.envs(variables.iter().copied()))
    }

    /// Runs a shell script on the box, as root.
    pub fn run(&self, script: &str) -> Outcome {
        host(
            Command::new(format!("{REPOSITORY}/tests/fixtures/box/ssh"))
                .args([&self.pid(), script]),
        )
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.run(script).success().trim().into()
    }

    #[track_caller]
    pub fn wait_for(&self, script: &str) {
        wait_until(script, || {
            self.run(&format!("{{ {script}; }} || ! sleep 0.2")).code == Some(0)
        });
    }

    fn pid(&self) -> String {
        self.folder.read("pid").trim().into()
    }
}

/// The files of an unpacked tarball, none of them executable, as on a FAT stick.
pub fn write_kit(kit: &Path, binary: &[u8]) {
    fs::create_dir_all(kit).unwrap();
    fs::write(kit.join("rowgate"), binary).unwrap();
    let script = r#""$0/boards/installer/kit.sh" .
        cp "$0/cross/packaging/rowgate.example.toml" .
        printf 'TARGET=%s-unknown-linux-musl\r\nBIN_DIR=/usr/bin\r\n' "$(uname -m)" >board.conf
        chmod -R a-x,a+rX ."#;
    host(
        Command::new("sh")
            .args(["-ec", script, REPOSITORY])
            .current_dir(kit),
    )
    .success();
}

/// Runs a command on this machine.
pub fn host(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Outcome {
        code: output.status.code(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

fn can_make_namespaces() -> bool {
    // Without the program there is no telling, and its own need reports it.
    program("unshare").is_none_or(|unshare| {
        succeeds(Command::new(unshare).args(["--mount", "--pid", "--fork", "true"]))
    })
}
