//! How each dialect writes a name, and which names need quotes.

use std::borrow::Cow;

use super::Dialect;
use super::name::Name;
use super::words::List;

impl Dialect {
    /// Writes a name from the catalog as a query must spell it: in quotes only when it needs them.
    pub fn quote_name(self, name: &str) -> Cow<'_, str> {
        let was_reserved = self
            .lists(List::Quoted, &Name::fold(self, name.chars()))
            .is_some();
        if self.is_plain(name) && !self.is_reserved(name) && !was_reserved {
            return Cow::Borrowed(name);
        }
        Cow::Owned(self.put_in_quotes(name))
    }

    /// Writes a name so that no keyword of any version can be mistaken for it. Firebird's dialect 1 has no quotes.
    pub fn quote_always(self, name: &str) -> String {
        match self {
            Self::Firebird => self.quote_name(name).into_owned(),
            _ => self.put_in_quotes(name),
        }
    }

    fn put_in_quotes(self, name: &str) -> String {
        let (open, close) = match self {
            Self::TSql => ('[', "]"),
            Self::MySql => ('`', "`"),
            _ => ('"', "\""),
        };
        format!("{open}{}{close}", name.replace(close, &close.repeat(2)))
    }

    /// Whether the bare word is a keyword that cannot name a column.
    pub fn is_reserved(self, word: &str) -> bool {
        let name = Name::fold(self, word.chars());
        word.is_ascii()
            && [List::Reserved, List::Keyword]
                .iter()
                .any(|&list| self.lists(list, &name).is_some())
    }

    /// Whether the word is a built-in function that access rules let stand in the place of a table.
    #[cfg(feature = "mssql")]
    pub fn is_harmless_in_from(self, word: &str) -> bool {
        let name = Name::fold(self, word.chars());
        self.lists(List::HarmlessTable, &name).is_some()
    }

    /// Whether the name reads as one word and survives the engine's case folding.
    fn is_plain(self, name: &str) -> bool {
        let folds_up = matches!(self, Self::Oracle | Self::Firebird);
        let letter = |c: char| match self {
            Self::Postgres => c.is_alphabetic() && !c.is_uppercase(),
            _ if folds_up => c.is_ascii_uppercase(),
            _ => c.is_alphabetic(),
        };
        name.starts_with(|c| letter(c) || (c == '_' && !folds_up))
            && name
                .chars()
                .all(|c| letter(c) || c.is_ascii_digit() || matches!(c, '_' | '$'))
    }
}
