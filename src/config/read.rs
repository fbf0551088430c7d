//! The readers of keys, one for each type of value. Each gives `None` for an absent key, and no error quotes a value.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use super::file::{is_misplaced_dsn, resolve_path};
use super::secret::{Secret, SecretSource};
use super::section::Section;
use super::text::BACKSLASH_ADVICE;
use super::tree::Value;
use crate::error::Result;

/// The most for any size in memory, so that sums of sizes fit a 32-bit `usize`.
pub const MAX_BYTES: usize = 1 << 30;
const MAX_MILLISECONDS: u128 = 24 * 3_600_000;

pub fn text(section: &mut Section<'_>, key: &str) -> Result<Option<String>> {
    match section.ask(key) {
        None => Ok(None),
        Some(Value::Text(text) | Value::Loose(text)) => Ok(Some(text)),
        Some(_) => Err(section.error(key, "must be text in quotes")),
    }
}

/// Reads text for which empty means absent.
pub fn filled_text(section: &mut Section<'_>, key: &str) -> Result<Option<String>> {
    Ok(text(section, key)?.filter(|text| !text.is_empty()))
}

/// Reads text for which empty means absent in YAML, and is a value in TOML.
pub fn text_filled_in_yaml(section: &mut Section<'_>, key: &str) -> Result<Option<String>> {
    if section.is_yaml() {
        filled_text(section, key)
    } else {
        text(section, key)
    }
}

/// Reads text without the spaces around it. Empty means absent.
pub fn trimmed_text(section: &mut Section<'_>, key: &str) -> Result<Option<String>> {
    let trimmed = text(section, key)?.map(|text| text.trim().to_owned());
    Ok(trimmed.filter(|text| !text.is_empty()))
}

/// Reads any one value as text.
pub fn scalar(section: &mut Section<'_>, key: &str) -> Result<Option<String>> {
    match section.ask(key) {
        None => Ok(None),
        Some(Value::Text(text) | Value::Loose(text) | Value::Written(text)) => Ok(Some(text)),
        Some(Value::Integer(number)) => Ok(Some(number.to_string())),
        Some(Value::Bool(flag)) => Ok(Some(flag.to_string())),
        Some(_) => Err(section.error(key, "must be one text, number or date")),
    }
}

/// Reads a list of text, each item without the spaces around it.
pub fn texts(section: &mut Section<'_>, key: &str) -> Result<Option<Vec<String>>> {
    let problem = r#"must be a list of text, such as ["a", "b"]"#;
    let mut texts = Vec::new();
    match section.ask(key) {
        // A list whose items are all commented out is empty. Absent could mean that all is allowed.
        None if section.has_key(key) => {}
        None => return Ok(None),
        Some(Value::List(items)) => {
            for item in &items {
                let (Value::Text(text) | Value::Loose(text)) = &item.value else {
                    return Err(section.error(key, problem));
                };
                texts.push(text.trim().to_owned());
            }
        }
        Some(Value::Loose(text)) => {
            let items = text.split(',').map(str::trim);
            texts.extend(items.filter(|item| !item.is_empty()).map(str::to_owned));
        }
        Some(_) => return Err(section.error(key, problem)),
    }
    Ok(Some(texts))
}

/// Reads one of a few words, in any letter case, and gives the value that is paired with it.
pub fn choice<T: Copy>(
    section: &mut Section<'_>,
    key: &str,
    options: &[(&str, T)],
) -> Result<Option<T>> {
    let words: Vec<_> = options.iter().map(|&(word, _)| word).collect();
    let index = word_index(section, key, &words)?;
    Ok(index.map(|index| options[index].1))
}

pub fn flag(section: &mut Section<'_>, key: &str) -> Result<Option<bool>> {
    match section.ask(key) {
        None => Ok(None),
        Some(Value::Bool(flag)) => Ok(Some(flag)),
        Some(Value::Loose(text)) => match &*text.trim().to_ascii_lowercase() {
            "" => Ok(None),
            "true" | "t" | "yes" | "y" | "on" | "1" => Ok(Some(true)),
            "false" | "f" | "no" | "n" | "off" | "0" => Ok(Some(false)),
            _ => Err(section.error(key, "must be true or false")),
        },
        Some(_) => Err(section.error(key, "must be true or false, without quotes")),
    }
}

pub fn number(
    section: &mut Section<'_>,
    key: &str,
    range: RangeInclusive<usize>,
) -> Result<Option<usize>> {
    let range = *range.start() as u64..=*range.end() as u64;
    Ok(large_number(section, key, range)?.map(|number| number as usize))
}

/// Reads a number that may pass a 32-bit `usize`, such as a size on disk.
pub fn large_number(
    section: &mut Section<'_>,
    key: &str,
    range: RangeInclusive<u64>,
) -> Result<Option<u64>> {
    let value = ask_for_number(section, key);
    check_range(section, key, value, range)
}

/// Reads a number from 1 to `most`. In YAML, zero or less is the default, and a larger number counts as `most`.
pub fn limit(section: &mut Section<'_>, key: &str, most: usize) -> Result<Option<usize>> {
    let most = most as u64;
    let limit = match ask_for_number(section, key) {
        Some(Value::Integer(number)) if section.is_yaml() => {
            (number > 0).then(|| number.unsigned_abs().min(most))
        }
        value => check_range(section, key, value, 1..=most)?,
    };
    Ok(limit.map(|limit| limit as usize))
}

/// Reads a duration from a millisecond to a day.
pub fn duration(section: &mut Section<'_>, key: &str) -> Result<Option<Duration>> {
    duration_from(section, key, 1)
}

/// Reads a duration of up to a day, where zero is as good as absent.
pub fn duration_or_off(section: &mut Section<'_>, key: &str) -> Result<Option<Duration>> {
    Ok(duration_from(section, key, 0)?.filter(|duration| !duration.is_zero()))
}

/// Reads a path, which starts at the config file's folder if it is relative.
pub fn path(section: &mut Section<'_>, key: &str) -> Result<Option<PathBuf>> {
    match trimmed_text(section, key)? {
        Some(text) => resolve(section, key, &text).map(Some),
        None => Ok(None),
    }
}

/// Reads `KEY`, `KEY_file` or `KEY_env`.
pub fn secret(section: &mut Section<'_>, key: &str) -> Result<Option<SecretSource>> {
    let file_key = format!("{key}_file");
    let env_key = format!("{key}_env");
    let literal = text_filled_in_yaml(section, key)?;
    let file = text(section, &file_key)?;
    let variable = text(section, &env_key)?;
    match (literal, file.as_deref(), variable.as_deref()) {
        (None, None, None) => Ok(None),
        (Some(text), None, None) => Ok(Some(SecretSource::Literal(Secret::new(text)))),
        (None, Some(text), None) => {
            let path = resolve(section, &file_key, text.trim())?;
            if text.trim().is_empty() || is_misplaced_dsn(&path) {
                let problem = format!("must be the path of a file that holds the {key}");
                return Err(section.error(&file_key, &problem));
            }
            Ok(Some(SecretSource::File(path)))
        }
        (None, None, Some(name)) => {
            let name = name.trim();
            let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
            if name.is_empty() || !name.bytes().all(is_name_byte) {
                let problem = "must be the name of an environment variable, without $ or %";
                return Err(section.error(&env_key, problem));
            }
            Ok(Some(SecretSource::Env(name.into())))
        }
        _ => {
            let problem = format!("give only one of {key}, {file_key} and {env_key}");
            let last_given = if variable.is_some() {
                &env_key
            } else {
                &file_key
            };
            Err(section.error(last_given, &problem))
        }
    }
}

fn word_index(section: &mut Section<'_>, key: &str, words: &[&str]) -> Result<Option<usize>> {
    let Some(text) = filled_text(section, key)? else {
        return Ok(None);
    };
    let is_given = |word: &&str| word.eq_ignore_ascii_case(text.trim());
    match words.iter().position(is_given) {
        Some(index) => Ok(Some(index)),
        None => Err(section.error(key, &format!("must be one of: {}", words.join(", ")))),
    }
}

/// Finds where `text`, the value of `key`, points.
fn resolve(section: &Section<'_>, key: &str, text: &str) -> Result<PathBuf> {
    // In double quotes, "C:\temp\new" holds a tab and a line feed.
    if text.contains(char::is_control) {
        return Err(section.error(key, &format!("has a control character{BACKSLASH_ADVICE}")));
    }
    Ok(resolve_path(&section.origin.base_dir, text))
}

fn ask_for_number(section: &mut Section<'_>, key: &str) -> Option<Value> {
    match section.ask(key)? {
        Value::Loose(text) if text.trim().is_empty() => None,
        Value::Loose(text) => Some(parse_loose_integer(&text).map_or(Value::Other, Value::Integer)),
        value => Some(value),
    }
}

/// Takes `1_000`, `0x3e8`, `1000.0` and `1e3` too, but not `1.000`, which is a thousand in much of the world.
fn parse_loose_integer(text: &str) -> Option<i64> {
    let digits = text.trim().replace('_', "");
    if let Some(hex) = digits.strip_prefix("0x") {
        return i64::from_str_radix(hex, 16).ok();
    }
    let number: f64 = digits.parse().ok()?;
    let is_whole = number.fract() == 0.0 && !digits.ends_with(".000");
    is_whole.then_some(number as i64)
}

fn check_range(
    section: &Section<'_>,
    key: &str,
    value: Option<Value>,
    range: RangeInclusive<u64>,
) -> Result<Option<u64>> {
    let Some(value) = value else {
        return Ok(None);
    };
    if let Value::Integer(number) = value
        && let Ok(number) = u64::try_from(number)
        && range.contains(&number)
    {
        return Ok(Some(number));
    }
    let advice = match value {
        Value::Text(_) => ", without quotes or a unit",
        _ => "",
    };
    let (least, most) = range.into_inner();
    let problem = format!("must be a whole number from {least} to {most}{advice}");
    Err(section.error(key, &problem))
}

fn duration_from(
    section: &mut Section<'_>,
    key: &str,
    least_milliseconds: u128,
) -> Result<Option<Duration>> {
    let Some(value) = section.ask(key) else {
        return Ok(None);
    };
    if let Value::Text(text) | Value::Loose(text) = &value
        && let Ok(duration) = humantime::parse_duration(text.trim())
        && (least_milliseconds..=MAX_MILLISECONDS).contains(&duration.as_millis())
    {
        return Ok(Some(duration));
    }
    let problem = r#"must be a duration from "1ms" to "24h", such as "30s" or "1m30s""#;
    Err(section.error(key, problem))
}
