//! Starting the binary under test.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use super::{Daemon, Scratch, program, wait_until};

/// `rowgate ARGS`, with no variable of the developer's and an empty folder as home and working directory.
pub fn rowgate(args: &[&str]) -> Rowgate {
    rowgate_behind(&[], args)
}

/// Runs rowgate through a program that sets a limit or a namespace. `wrapper` starts with its full path.
pub fn rowgate_behind(wrapper: &[String], args: &[&str]) -> Rowgate {
    rowgate_from(&[wrapper, &Rowgate::words()].concat(), args)
}

/// Like [`rowgate`], with `words` in place of the binary under test.
pub fn rowgate_from(words: &[String], args: &[&str]) -> Rowgate {
    let home = Scratch::new();
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .args(args)
        .current_dir(home.path())
        .env_clear()
        .env("HOME", home.path());
    Rowgate {
        command,
        home,
        input: Vec::new(),
    }
}

/// A command that has not started yet, with a home folder of its own.
pub struct Rowgate {
    pub command: Command,
    pub home: Scratch,
    input: Vec<u8>,
}

/// How a process ended.
#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Rowgate {
    /// The emulator's words, if any, and then the binary: for programs that start rowgate themselves.
    pub fn words() -> Vec<String> {
        let runner = env::var("ROWGATE_TEST_RUNNER").unwrap_or_default();
        let mut words: Vec<String> = runner.split_whitespace().map(String::from).collect();
        // The child has no `PATH` to find the runner by.
        if let Some(first) = words.first_mut() {
            *first = program(first)
                .expect("ROWGATE_TEST_RUNNER names a program")
                .display()
                .to_string();
        }
        let binary =
            env::var("ROWGATE_TEST_BIN").unwrap_or_else(|_| env!("CARGO_BIN_EXE_rowgate").into());
        words.push(
            fs::canonicalize(binary)
                .expect("the binary exists")
                .display()
                .to_string(),
        );
        words
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    /// Writes a file into the home folder, which is also the working directory unless [`Self::dir`] moved it.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.home.write(name, content);
        self
    }

    /// Saves `toml` and appends `-c FILE`.
    pub fn config(self, toml: &str) -> Self {
        let file = self.home.write("rowgate.toml", toml);
        self.args(&["-c", &file])
    }

    /// What [`Self::run`] gives as standard input, from a regular file.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Runs to the end.
    #[track_caller]
    pub fn run(mut self) -> Outcome {
        let streams = Scratch::new();
        let output = |name| Stdio::from(File::create(streams.file(name)).unwrap());
        let input = File::open(streams.write("stdin", &self.input)).unwrap();
        let child = self
            .command
            .stdin(input)
            .stdout(output("stdout"))
            .stderr(output("stderr"))
            .spawn();
        let code = Process(child.unwrap()).exit_code();
        Outcome {
            code,
            stdout: streams.read("stdout"),
            stderr: streams.read("stderr"),
        }
    }

    /// Runs in the background, as for `serve -t http`, `connect` or `hub`.
    pub fn daemon(self) -> Daemon {
        Daemon::start_in(self.home, &self.command, "TERM", |shell| {
            shell.env_clear();
        })
    }
}

impl Outcome {
    /// Checks for exit status 0 and gives standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// Checks for this exit status and gives standard error.
    #[track_caller]
    pub fn failure(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self.stderr
    }
}

/// A child that a failed test does not leave behind.
pub struct Process(pub std::process::Child);

impl Process {
    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        wait_until("the process exits", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
