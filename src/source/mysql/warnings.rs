//! The server's warnings about one statement.

use super::code::{self, ALTERED_VALUES, HARMLESS, INCORRECT_VALUE, LOSSES};
use super::screen::Screen;
use crate::rows::Sink;

/// One cause often gives a warning for each row, and must not crowd out the others.
const MAX_OF_ONE_CODE: usize = 2;

/// The warnings worth passing on, twice [`Sink::MAX_WARNINGS`] at most.
#[derive(Default)]
pub struct Warnings {
    kept: Vec<Warning>,
    unlisted: usize,
    is_unread: bool,
    /// The server turned down a date such as `2020-07-00`.
    pub has_partial_date: bool,
}

/// One row of SHOW WARNINGS.
struct Warning {
    code: u16,
    is_note: bool,
    text: String,
}

impl Warnings {
    /// Lists the last statement's warnings. Its rows are for [`Self::add`].
    pub const QUERY: &str = "SHOW WARNINGS LIMIT 65535";

    pub fn add(&mut self, row: [Option<String>; 3], screen: Option<&Screen>) {
        let [level, code, mut message] = row.map(Option::unwrap_or_default);
        let code = code.parse().unwrap_or_default();
        code::hide_secrets(code, &mut message);
        if let Some(screen) = screen {
            if screen.withholds_values() && !LOSSES.contains(&code) {
                return;
            }
            screen.clean(code, &mut message);
        }
        self.has_partial_date |=
            code == INCORRECT_VALUE && message.split('\'').nth(1).is_some_and(is_partial_date);
        let warning = Warning {
            code,
            is_note: level == "Note",
            text: format!("{level} {code}: {message}"),
        };
        let alike = || {
            self.kept
                .iter()
                .filter(|kept| kept.code == code && kept.is_note == warning.is_note)
        };
        // An error here is that of our own kill, or one that came after the rows that were wanted.
        let is_wanted = level != "Error" && !HARMLESS.contains(&code);
        let is_new =
            alike().count() < MAX_OF_ONE_CODE && alike().all(|kept| kept.text != warning.text);
        let room = if warning.spoils_a_write() {
            2 * Sink::MAX_WARNINGS
        } else {
            Sink::MAX_WARNINGS
        };
        if is_wanted && is_new && self.kept.len() < room {
            self.kept.push(warning);
        }
    }

    /// The server counted this many more than it kept.
    pub fn note_unlisted(&mut self, count: usize) {
        self.unlisted += count;
    }

    pub fn note_unread(&mut self) {
        self.is_unread = true;
    }

    /// The first warning that says that a write stored, or looked for, something else than it was given.
    pub fn altered_value(&self) -> Option<&str> {
        self.kept
            .iter()
            .find(|warning| warning.spoils_a_write())
            .map(|warning| warning.text.as_str())
    }

    pub fn pass_on(&self, sink: &mut Sink) {
        for Warning { code, text, .. } in &self.kept {
            if LOSSES.contains(code) {
                sink.warn_of_loss(text)
            } else {
                sink.warn(text)
            }
        }
        if self.unlisted > 0 {
            sink.warn(&format!(
                "The server gave {} more warnings, and did not keep their text.",
                self.unlisted
            ));
        }
        if self.is_unread {
            sink.warn(
                "The server's warnings about this query could not be read, since it was cut off. Lower its \
                 LIMIT to see them.",
            );
        }
    }
}

impl Warning {
    fn spoils_a_write(&self) -> bool {
        !self.is_note && (ALTERED_VALUES.contains(&self.code) || LOSSES.contains(&self.code))
    }
}

fn is_partial_date(text: &str) -> bool {
    let date = text.get(..10).unwrap_or_default();
    date != "0000-00-00" && (date.ends_with("-00") || date.get(4..8) == Some("-00-"))
}
