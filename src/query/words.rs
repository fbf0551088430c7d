//! The word lists of each dialect, read from `words/*.txt` on first use.
//!
//! A line `[list]` or `[list: reason]` opens a section, and the reason ends up in the refusal. Words are lower case
//! and separated by white space. One may have a qualifier (`mysql.user`), and `*` stands for any ending.

use std::sync::OnceLock;

use super::Dialect;
use super::name::Name;

/// One section of a dialect's word file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum List {
    /// Reserved words that no read contains.
    Keyword,
    /// The other words that need quotes to serve as a name.
    Reserved,
    /// Words that need quotes on some versions only.
    Quoted,
    /// Refused functions.
    Function,
    /// Families of functions or packages that are refused unless listed in `Reading`.
    Family,
    /// The members of those families that only read.
    Reading,
    /// Refused tables and views.
    Relation,
    /// Refused table hints, optimizer hints and SHOW subjects.
    Modifier,
    /// Pragmas that read when they have no argument.
    Pragma,
    /// Pragmas whose argument only says what to read.
    PragmaWithArgument,
    /// All that may stand before a parenthesis under access rules, beside reserved words: built-in functions that
    /// look at nothing but their arguments, types that take a length, and words of syntax.
    Harmless,
    /// The functions that may stand in the place of a table under access rules.
    HarmlessTable,
    /// On PostgreSQL, the first words of the types that may be named under access rules.
    HarmlessType,
}

impl Dialect {
    /// Looks an unqualified name up in a list, and gives the reason that its section states.
    pub(super) fn lists(self, list: List, name: &Name) -> Option<&'static str> {
        self.lists_qualified(list, &Name::NONE, name)
    }

    /// Looks `qualifier.name` up in a list. An entry without a qualifier matches under any.
    #[cfg_attr(size_first, optimize(speed))]
    pub(super) fn lists_qualified(
        self,
        list: List,
        qualifier: &Name,
        name: &Name,
    ) -> Option<&'static str> {
        static LISTS: [OnceLock<Lists>; 6] = [const { OnceLock::new() }; 6];
        let lists = LISTS[self as usize].get_or_init(|| parse(self.word_file()));
        lists[list as usize]
            .iter()
            .find(|entry| {
                name.matches(entry.word)
                    && entry
                        .qualifier
                        .is_none_or(|wanted| qualifier.matches(wanted))
            })
            .map(|entry| entry.reason)
    }

    fn word_file(self) -> &'static str {
        match self {
            Self::Sqlite => include_str!("words/sqlite.txt"),
            Self::Postgres => include_str!("words/postgres.txt"),
            Self::TSql => include_str!("words/tsql.txt"),
            Self::MySql => include_str!("words/mysql.txt"),
            Self::Oracle => include_str!("words/oracle.txt"),
            Self::Firebird => include_str!("words/firebird.txt"),
        }
    }
}

/// The titles of the sections, in the order of [`List`].
const SECTIONS: [&str; 13] = [
    "keyword",
    "reserved",
    "quoted",
    "function",
    "family",
    "reading",
    "relation",
    "modifier",
    "pragma",
    "pragma with argument",
    "harmless",
    "harmless table",
    "harmless type",
];

/// A dialect's entries, indexed by [`List`].
type Lists = [Vec<Entry>; SECTIONS.len()];

/// One listed word, with the reason from its section's title line.
struct Entry {
    qualifier: Option<&'static str>,
    word: &'static str,
    reason: &'static str,
}

fn parse(file: &'static str) -> Lists {
    let mut lists = Lists::default();
    let mut section = 0;
    let mut reason = "";
    for line in file.lines().filter(|line| !line.starts_with('#')) {
        if let Some(header) = line
            .strip_prefix('[')
            .and_then(|line| line.strip_suffix(']'))
        {
            let title;
            (title, reason) = header.split_once(": ").unwrap_or((header, ""));
            section = SECTIONS
                .iter()
                .position(|&known| known == title)
                .expect("a built-in word file names its lists");
            continue;
        }
        for written in line.split_whitespace() {
            let (qualifier, word) = match written.split_once('.') {
                Some((qualifier, word)) => (Some(qualifier), word),
                None => (None, written),
            };
            lists[section].push(Entry {
                qualifier,
                word,
                reason,
            });
        }
    }
    lists
}
