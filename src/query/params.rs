//! The caller's values: JSON in, with every digit kept.

use std::cell::Cell;
use std::cmp::Ordering;
use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Error, Result};

/// The most names in `params`, and the most values in one statement: SQLite's limit, and about 1 MiB of [`Value`]s.
pub const MAX_VALUES: usize = 32_766;

/// The caller's values, by name. They stay JSON until their place in the statement says how to bind them.
#[derive(Clone, Default)]
pub struct Params {
    /// Sorted by [`Entry::compare`].
    entries: Vec<Entry>,
    /// For each entry, whether it has been looked up.
    is_used: Vec<Cell<bool>>,
}

/// One of the caller's values, under its name without a mark.
#[derive(Clone)]
struct Entry {
    name: String,
    json: Box<RawValue>,
}

/// A value to bind.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Value {
    Null,
    Bool(bool),
    Integer(i64),
    /// Any other JSON number, with its digits untouched.
    Number(String),
    Text(String),
    /// Reaches only drivers whose engine has arrays.
    List(Vec<Value>),
}

/// The bytes of a text such as "0xbeef", which is how a result prints binary.
pub fn parse_binary(text: &str) -> Option<Vec<u8>> {
    crate::encoding::decode_hex(text.strip_prefix("0x")?.as_bytes())
}

/// The digits before and after the point of a text such as "-12.50", which is how a result prints a decimal.
pub fn split_decimal(text: &str) -> Option<(&str, &str)> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let is_plain = !whole.is_empty()
        && whole
            .bytes()
            .chain(fraction.bytes())
            .all(|it| it.is_ascii_digit());
    is_plain.then_some((whole, fraction))
}

impl Params {
    /// Reads a JSON object. `null` is an empty one, and a key may carry its mark, as in `"@id"`.
    pub fn from_json(object: &RawValue) -> Result<Self> {
        if object.get() == "null" {
            return Ok(Self::default());
        }
        if !object.get().starts_with('{') {
            return Err(Error::invalid(
                r#"params must be a JSON object, such as {"id": 7} for :id"#,
            ));
        }
        Self::from_members(read_members(object)?)
    }

    /// Takes values that are already named. No name may come twice.
    pub fn from_members(members: Vec<(String, &RawValue)>) -> Result<Self> {
        let mut entries: Vec<_> = members
            .into_iter()
            .map(|(key, json)| Entry {
                name: key.trim_start_matches([':', '@', '$']).to_owned(),
                json: json.to_owned(),
            })
            .collect();
        entries.sort_unstable_by(|one, other| one.compare(&other.name));
        if let Some([repeated, _]) = entries
            .array_windows()
            .find(|[one, next]| one.name == next.name)
        {
            return Err(Error::invalid(format!(
                "params gives {:.64} twice. Give it once",
                repeated.name
            )));
        }
        Ok(Self {
            is_used: vec![Cell::new(false); entries.len()],
            entries,
        })
    }

    /// The value with this name, or else one that differs only in letter case, and a number that identifies it.
    pub fn get(&self, name: &str) -> Option<(usize, &RawValue)> {
        let index = self.position(name)?;
        self.is_used[index].set(true);
        Some((index, &self.entries[index].json))
    }

    fn position(&self, name: &str) -> Option<usize> {
        let exact = self.entries.binary_search_by(|entry| entry.compare(name));
        let in_any_case = |_| {
            self.entries
                .binary_search_by(|entry| entry.compare_ignoring_case(name))
        };
        exact.or_else(in_any_case).ok()
    }

    /// Looks up the one value, if there is just one.
    pub fn only(&self) -> Option<(usize, &RawValue)> {
        match &self.entries[..] {
            [entry] => self.get(&entry.name),
            _ => None,
        }
    }

    /// Once `sql` is bound, the warning for a value whose only placeholder stands inside quotes, as in `':name'`.
    pub fn find_misquoted(&self, sql: &str) -> Option<String> {
        if self.is_used.iter().all(Cell::get) {
            return None;
        }
        let after_marks = sql.split(':').skip(1).chain(sql.split("%(").skip(1));
        let mut names = after_marks.filter_map(|rest| {
            rest.split(|c: char| !c.is_alphanumeric() && c != '_')
                .next()
        });
        let name = names.find(|name| {
            self.position(name)
                .is_some_and(|index| !self.is_used[index].get())
        })?;
        Some(format!(
            "The value of {name:.32} was not used: a placeholder inside quotes or a comment is plain text."
        ))
    }

    /// About how much memory these take.
    pub fn footprint(&self) -> usize {
        let text_bytes = |entry: &Entry| entry.name.len() + entry.json.get().len();
        size_of_val(&*self.entries) + self.entries.iter().map(text_bytes).sum::<usize>()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.name.as_str())
    }
}

impl Entry {
    /// Orders by the lower-case name first, so that one sorted list serves both kinds of search.
    fn compare(&self, name: &str) -> Ordering {
        self.compare_ignoring_case(name)
            .then_with(|| self.name.as_str().cmp(name))
    }

    fn compare_ignoring_case(&self, name: &str) -> Ordering {
        fold_case(&self.name).cmp(fold_case(name))
    }
}

/// Values may be personal data, so only their names are shown.
impl fmt::Debug for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}

impl Value {
    /// An array or an object becomes its JSON text.
    pub fn scalar(json: &RawValue) -> Result<Self> {
        let text = json.get();
        Ok(match text.as_bytes().first() {
            Some(b'n') => Self::Null,
            Some(b't' | b'f') => Self::Bool(text == "true"),
            Some(b'"') => Self::Text(serde_json::from_str(text).map_err(unreadable_error)?),
            Some(b'[' | b'{') => Self::Text(text.to_owned()),
            _ => text
                .parse()
                .map_or_else(|_| Self::Number(text.to_owned()), Self::Integer),
        })
    }
}

/// The members of an object, or the elements of an array under empty keys.
pub fn read_members(json: &RawValue) -> Result<Vec<(String, &RawValue)>> {
    parse_members(json).map_err(unreadable_error)
}

/// Reads what [`read_members`] does, and leaves the wording of a failure to the caller.
pub(super) fn parse_members(json: &RawValue) -> serde_json::Result<Vec<(String, &RawValue)>> {
    serde_json::Deserializer::from_str(json.get()).deserialize_any(Members)
}

fn fold_case(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().map(|byte| byte.to_ascii_lowercase())
}

fn unreadable_error(error: serde_json::Error) -> Error {
    Error::invalid(format!("params cannot be read: {error}"))
}

/// Reads an object or an array and stops at [`MAX_VALUES`], where a derived reader would collect everything first.
struct Members;

impl Members {
    fn collect<'a, E: serde::de::Error>(
        mut next: impl FnMut() -> Result<Option<(String, &'a RawValue)>, E>,
    ) -> Result<Vec<(String, &'a RawValue)>, E> {
        let mut members = Vec::new();
        while let Some(member) = next()? {
            if members.len() == MAX_VALUES {
                return Err(E::custom(format_args!(
                    "more than {MAX_VALUES} values; split them over several calls"
                )));
            }
            members.push(member);
        }
        Ok(members)
    }
}

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(String, &'a RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        Self::collect(|| map.next_entry())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut seq: A) -> Result<Self::Value, A::Error> {
        Self::collect(|| Ok(seq.next_element()?.map(|element| (String::new(), element))))
    }
}
