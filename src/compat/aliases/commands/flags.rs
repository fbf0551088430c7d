//! Flags as Python's argparse takes them: by any unique prefix, and the last of a repeated one.

use std::collections::BTreeMap;

use crate::cli::Failure;

/// A command whose flags all take a value.
struct Command {
    name: &'static str,
    /// The names of the flags, with spaces between them.
    flags: &'static str,
    /// Whether it has `--config` too. No prefix stands for that, so that `--co` still means `--collection`.
    takes_config: bool,
}

const COMMANDS: [Command; 4] = [
    Command {
        name: "add-db",
        flags: "alias type host port user dbname encrypt password password-env password-file uri uri-env uri-file",
        takes_config: false,
    },
    Command {
        name: "remove-db",
        flags: "alias",
        takes_config: false,
    },
    Command {
        name: "execute-query",
        flags: "database-alias query params collection oracle-schema limit",
        takes_config: true,
    },
    Command {
        name: "list-collections",
        flags: "database-alias",
        takes_config: true,
    },
];

/// Writes every flag in full, or gives `None` for any other command.
///
/// An error quotes no argument, which may be part of a password.
pub fn spell_out(arguments: &[String]) -> Option<Result<Vec<String>, Failure>> {
    let (command, rest) = arguments.split_first()?;
    let known = COMMANDS.iter().find(|known| known.name == command)?;
    let usage = |problem| Failure::Usage(format!("{problem}\nRun rowgate {command} --help."));
    Some(
        resolve(known, rest)
            .map(|flags| [vec![command.clone()], flags].concat())
            .map_err(usage),
    )
}

fn resolve(command: &Command, arguments: &[String]) -> Result<Vec<String>, String> {
    let mut values = BTreeMap::new();
    let mut arguments = arguments.iter().map(String::as_str).zip(2..);
    while let Some((argument, place)) = arguments.next() {
        if matches!(argument, "-h" | "--help" | "help") {
            return Ok(vec!["--help".into()]);
        }
        let (flag, value) = argument
            .split_once('=')
            .map_or((argument, None), |(flag, value)| (flag, Some(value)));
        let prefix = flag
            .strip_prefix("--")
            .filter(|prefix| !prefix.is_empty())
            .map(|it| it.replace('_', "-"));
        let fitting: Vec<_> = command
            .flags
            .split(' ')
            .filter(|name| {
                prefix
                    .as_deref()
                    .is_some_and(|prefix| name.starts_with(prefix))
            })
            .collect();
        let name = match fitting[..] {
            [] if matches!(flag, "-c" | "--config") && command.takes_config => "config",
            [] => {
                return Err(format!(
                    "argument {place} is not a flag of this command; put a value with spaces in quotes"
                ));
            }
            [name] => name,
            [name, ..] if prefix.as_deref() == Some(name) => name,
            _ => {
                return Err(format!(
                    "{flag} is ambiguous: it could be --{}",
                    fitting.join(" or --")
                ));
            }
        };
        let is_value = |next: &&str| !next.starts_with("--") || next.contains(char::is_whitespace);
        let value = value.or_else(|| arguments.next().map(|(next, _)| next).filter(is_value));
        values.insert(
            name,
            value.ok_or_else(|| format!("--{name} needs a value; write --{name}=VALUE"))?,
        );
    }
    Ok(values
        .into_iter()
        .flat_map(|(name, value)| [format!("--{name}"), value.to_owned()])
        .collect())
}
