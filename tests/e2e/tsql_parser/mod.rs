//! rowgate's T-SQL, as read by ScriptDom, Microsoft's own parser. It checks syntax only: no names, types or rights.

mod generated;
mod sent;
mod statements;

use std::io::{Seek, Write};
use std::process::Command;

use serde::Deserialize;
use serde_json::json;

use crate::support::{Need, Suite, tool};

const SCRIPTDOM: Need = Need::Tool(
    "scriptdom/Parse.dll",
    "Microsoft's T-SQL parser: .ci/scriptdom.sh",
);

pub fn register(suite: &mut Suite) {
    generated::register(suite);
    sent::register(suite);
}

/// What Microsoft's parser makes of one text.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Parsed {
    Error(String),
    /// The kind of each, such as `Select`, `SelectInto` or `DeclareVariable`.
    Statements(Vec<String>),
}

/// Version 8 is SQL Server 2000, and 15 is 2019.
fn parse(version: u32, texts: &[impl AsRef<str>]) -> Vec<Parsed> {
    let lines: String = texts
        .iter()
        .map(|sql| json!({"version": version, "sql": sql.as_ref()}).to_string() + "\n")
        .collect();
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
