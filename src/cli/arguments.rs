//! What argh leaves undone: `--flag=value`, flags before the command, and usage errors that keep secrets.

use std::ffi::OsString;

use super::Failure;

pub fn normalize(given: impl Iterator<Item = OsString>) -> Result<Vec<String>, Failure> {
    let given = given.zip(1..).map(|(argument, place)| {
        argument
            .into_string()
            .map_err(|_| Failure::Usage(format!("argument {place} is not UTF-8 text")))
    });
    let given: Vec<String> = given.collect::<Result<_, _>>()?;
    #[cfg(feature = "sqlite")]
    if given.is_empty() && super::aliases::is_default() {
        return Ok(vec!["run".into()]);
    } else if let Some(arguments) = super::aliases::flags::spell_out(&given) {
        return arguments;
    }
    let mut arguments = Vec::new();
    let mut flags_ended = false;
    for (index, argument) in given.into_iter().enumerate() {
        flags_ended |= argument == "--";
        match argument.split_once('=') {
            _ if flags_ended => arguments.push(argument),
            Some((flag, value)) if is_flag(flag) => {
                arguments.extend([flag.to_owned(), value.to_owned()])
            }
            _ if index == 0 && matches!(&*argument, "--version" | "-V") => {
                arguments.push("version".into())
            }
            // SQL that starts with a comment is no flag.
            _ if argument.starts_with("--") && argument.contains('\n') => {
                arguments.push(format!(" {argument}"))
            }
            _ => arguments.push(argument),
        }
    }
    put_command_first(&mut arguments);
    Ok(arguments)
}

/// Words a usage error safely. argh quotes the argument that it stumbles on, which may be a DSN or a token.
pub fn usage_error(complaint: &str, arguments: &[&str]) -> Failure {
    // A token has no telling shape. It is quoted when it has lost its flag, or when the flag is repeated.
    let may_be_token = |argument: &str| {
        let is_stray = complaint
            .trim_end()
            .ends_with(&format!("argument: {argument}"))
            && !is_flag(argument);
        let is_repeated = ["-t", "--token"]
            .iter()
            .any(|flag| complaint.contains(&format!("'{flag}' with value '{argument}'")));
        arguments.contains(&"connect") && (is_stray || is_repeated)
    };
    let may_hold_secret = |argument: &str| {
        argument.contains([':', '@', '='])
            || may_be_token(argument)
            || (argument.starts_with('-') && argument.len() > 2 && !is_flag(argument))
    };
    let quoted = arguments
        .iter()
        .filter(|argument| {
            argument.len() > 1 && may_hold_secret(argument) && complaint.contains(**argument)
        })
        .max_by_key(|argument| argument.len());
    let complaint = match quoted {
        Some(argument) => complaint.replace(argument, "(not shown: it may hold a password)"),
        None => complaint.to_owned(),
    };
    Failure::Usage(format!(
        "{}\nRun rowgate --help, or rowgate COMMAND --help.",
        complaint.trim_end()
    ))
}

/// Turns `-c FILE serve` into `serve -c FILE`.
fn put_command_first(arguments: &mut Vec<String>) {
    let takes_value = |flag: &str| is_flag(flag) && !matches!(flag, "-h" | "--help");
    let leading = 2 * arguments
        .chunks(2)
        .take_while(|pair| takes_value(&pair[0]))
        .count();
    match arguments.get(leading).map(String::as_str) {
        Some("version" | "help" | "-h" | "--help") => drop(arguments.drain(..leading)),
        Some(_) => arguments[..=leading].rotate_right(1),
        None => {}
    }
}

fn is_flag(text: &str) -> bool {
    match text.as_bytes() {
        [b'-', letter] => letter.is_ascii_alphabetic(),
        [b'-', b'-', name @ ..] => {
            !name.is_empty()
                && name
                    .iter()
                    .all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(byte))
        }
        _ => false,
    }
}
