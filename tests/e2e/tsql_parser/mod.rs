//! rowgate's T-SQL, as read by ScriptDom, Microsoft's own parser. It checks syntax only: no names, types or rights.

mod generated;
mod ruled;
mod sent;
mod statements;
mod tables;

use std::io::{Seek, Write};
use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{Need, Suite, tool};

const SCRIPTDOM: Need = Need::Tool(
    "scriptdom/Parse.dll",
    "Microsoft's T-SQL parser: .ci/scriptdom.sh",
);

pub fn register(suite: &mut Suite) {
    generated::register(suite);
    ruled::register(suite);
    sent::register(suite);
}

/// What Microsoft's parser makes of one text.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Parsed {
    Error(String),
    /// The kind of each, such as `Select`, `SelectInto` or `DeclareVariable`.
    Statements(Vec<String>),
    Names(Vec<Found>),
}

/// Something that a text reads, calls or defines.
#[derive(Debug, Deserialize)]
struct Found {
    kind: FoundKind,
    /// Its parts without quotes, with dots between them.
    name: String,
    /// The query of the innermost derived table around it, without comments, or empty.
    within: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum FoundKind {
    Table,
    /// A table with `FOR SYSTEM_TIME`.
    History,
    Alias,
    Cte,
    /// Of a function in FROM, or of one with a qualifier.
    Call,
    /// Any other source of rows, a sequence or a partition function.
    Other,
}

/// Version 8 is SQL Server 2000, and 15 is 2019.
fn parse(version: u32, texts: &[impl AsRef<str>]) -> Vec<Parsed> {
    ask(json!({"version": version}), texts)
}

/// Gives [`Parsed::Names`] for each text that parses.
fn find_names(version: u32, texts: &[impl AsRef<str>]) -> Vec<Parsed> {
    ask(json!({"version": version, "names": true}), texts)
}

fn ask(mut request: Value, texts: &[impl AsRef<str>]) -> Vec<Parsed> {
    let mut lines = String::new();
    for sql in texts {
        request["sql"] = sql.as_ref().into();
        lines += &format!("{request}\n");
    }
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(lines.as_bytes()).unwrap();
    input.rewind().unwrap();
    let mut command = Command::new(tool("scriptdom/sdk/lib/dotnet/dotnet"));
    let output = command
        .arg(tool("scriptdom/Parse.dll"))
        .stdin(input)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let answers = String::from_utf8(output.stdout).unwrap();
    let parsed: Vec<Parsed> = answers
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(parsed.len(), texts.len());
    parsed
}
