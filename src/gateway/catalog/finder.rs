//! Picks catalog objects by a name as a person would write it: in any case, quoted or not, with or without a schema.

use super::Style;
use crate::error::{Error, Result};
use crate::gateway::nearest::{Nearest, fold, shortened};
use crate::source::schema::Name;

/// Bounds what is kept of same-named objects, overloads included.
const MOST_MATCHES: usize = 32;
const RIVALS_SHOWN: usize = 5;

pub struct Finder<T> {
    pub style: Style,
    pub nearest: Nearest,
    wanted: String,
    folded: String,
    /// The matches of the best rank so far.
    matches: Vec<(Name, T)>,
    rank: Rank,
}

/// Whether a query would need a schema that was not given, and whether the letter case differs. Lower is better.
type Rank = (bool, bool);

impl<T> Finder<T> {
    pub fn new(name: &str, style: Style) -> Self {
        let wanted = unquoted(&name.trim()[..name.trim().floor_char_boundary(1024)]);
        let nearest = Nearest::new(wanted.rsplit('.').next().unwrap_or_default());
        Self {
            folded: fold(&wanted),
            wanted,
            style,
            matches: Vec::new(),
            rank: (true, true),
            nearest,
        }
    }

    pub fn consider(&mut self, name: Name, object: T) {
        self.nearest.offer(&name.name, || self.style.name(&name));
        let bare = unquoted(&name.name);
        let qualified = name
            .schema
            .as_ref()
            .map(|schema| (format!("{}.{bare}", unquoted(schema)), false));
        let spellings = qualified.into_iter().chain([(bare, !name.visible)]);
        let ranks = spellings.filter(|(spelling, _)| fold(spelling) == self.folded);
        let Some(rank) = ranks
            .map(|(spelling, hidden)| (hidden, spelling != self.wanted))
            .min()
        else {
            return;
        };
        if rank < self.rank {
            (self.rank, self.matches) = (rank, Vec::new());
        }
        if rank == self.rank && self.matches.len() < MOST_MATCHES {
            self.matches.push((name, object));
        }
    }

    /// The one name that matched, and the objects that bear it. `advice` is for when nothing came close.
    pub fn take(&mut self, noun: &str, advice: &str) -> Result<(Name, Vec<T>)> {
        let wanted = shortened(&self.wanted);
        let (mut names, objects): (Vec<Name>, Vec<T>) = self.matches.drain(..).unzip();
        names.dedup();
        if names.len() > 1 {
            let names: Vec<String> = names
                .iter()
                .take(RIVALS_SHOWN)
                .map(|name| self.style.name(name))
                .collect();
            return Err(Error::invalid(format!(
                "{wanted} is ambiguous. Give one of: {}",
                names.join(", ")
            )));
        }
        let missing = || {
            Error::invalid(format!(
                "{noun} not found: {wanted}. {}",
                self.nearest.advice(advice)
            ))
        };
        Ok((names.pop().ok_or_else(missing)?, objects))
    }
}

fn unquoted(name: &str) -> String {
    name.replace(['"', '`', '[', ']'], "")
}
