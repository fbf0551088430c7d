//! An operator's own pattern, behind a cheap test of what any match must contain.

use regex_lite::Regex;

use super::Draft;
use crate::config::PiiPattern;
use crate::error::{Error, Result};

pub(super) struct Pattern {
    anywhere: Regex,
    /// The same pattern, held to the whole text.
    whole: Regex,
    replacement: String,
    needs: Needs,
}

impl Pattern {
    pub fn new(config: &PiiPattern) -> Result<Self> {
        let PiiPattern {
            name,
            pattern,
            replacement,
        } = config;
        let compile = |source: &str| {
            Regex::new(source).map_err(|error| {
                Error::invalid(format!(
                    "the masking pattern \"{name}\" ({pattern}) is invalid: {error}. Write it in RE2 syntax, \
                     without look-around, back-references or Unicode classes"
                ))
            })
        };
        Ok(Self {
            anywhere: compile(pattern)?,
            // The line break ends a comment that the pattern may end in, and is ignored otherwise.
            whole: compile(&format!("\\A(?:{pattern}(?x)\n)\\z"))?,
            replacement: replacement.clone(),
            needs: Needs::of(pattern),
        })
    }

    pub fn mask(&self, draft: &mut Draft<'_>) {
        draft.replace_all(&mut |text, mut from, replacement| {
            if !self.needs.are_met_by(&text[from..]) {
                return None;
            }
            loop {
                let captures = self.anywhere.captures_at(text, from)?;
                let found = captures.get(0)?.range();
                if !found.is_empty() {
                    replacement.to_mut().clear();
                    captures.expand(&self.replacement, replacement.to_mut());
                    return Some(found);
                }
                // An empty match has nothing to hide.
                from = found.end + text[found.end..].chars().next()?.len_utf8();
            }
        });
    }

    pub fn mask_number(&self, digits: &str) -> Option<String> {
        if !self.needs.are_met_by(digits) {
            return None;
        }
        let mut masked = String::new();
        self.whole
            .captures(digits)?
            .expand(&self.replacement, &mut masked);
        Some(masked)
    }
}

/// What every match contains. Asking for too little is always safe, so unusual syntax asks for nothing.
#[derive(Clone, Copy, Default)]
struct Needs {
    /// One bit for each ASCII character.
    characters: u128,
    digits: usize,
    /// Digits in a row, from one repetition such as `\d{6}`.
    digit_run: usize,
    /// Whether this is one digit, so that repeating it makes a run.
    is_digit: bool,
}

impl Needs {
    /// `pattern` is known to be valid, which also bounds its nesting.
    fn of(pattern: &str) -> Self {
        let mut reader = Reader {
            rest: pattern.as_bytes(),
            ignores_case: false,
        };
        reader
            .alternatives()
            .filter(|_| reader.rest.is_empty())
            .unwrap_or_default()
    }

    /// Reads no further than it must, so that asking before each match stays linear.
    fn are_met_by(&self, text: &str) -> bool {
        let (mut missing, mut digits, mut run, mut longest) = (self.characters, 0, 0, 0);
        let mut bytes = text.bytes();
        while missing != 0 || digits < self.digits || longest < self.digit_run {
            let Some(byte) = bytes.next() else {
                return false;
            };
            if byte.is_ascii() {
                missing &= !(1 << byte);
            }
            run = if byte.is_ascii_digit() { run + 1 } else { 0 };
            digits += usize::from(byte.is_ascii_digit());
            longest = longest.max(run);
        }
        true
    }
}

const DIGIT: Needs = Needs {
    characters: 0,
    digits: 1,
    digit_run: 1,
    is_digit: true,
};

/// Reads a pattern for its [`Needs`]. Each method gives `None` at syntax that it does not know.
struct Reader<'a> {
    rest: &'a [u8],
    ignores_case: bool,
}

impl<'a> Reader<'a> {
    fn alternatives(&mut self) -> Option<Needs> {
        let mut needs = self.sequence()?;
        while self.eat(b"|") {
            let other = self.sequence()?;
            needs.characters &= other.characters;
            needs.digits = needs.digits.min(other.digits);
            needs.digit_run = needs.digit_run.min(other.digit_run);
        }
        Some(needs)
    }

    fn sequence(&mut self) -> Option<Needs> {
        let mut needs = Needs::default();
        while !matches!(self.rest, [] | [b'|' | b')', ..]) {
            if self.eat(b"(?i)") {
                self.ignores_case = true;
                continue;
            }
            let atom = self.atom()?;
            let times = self.least_repetitions()?;
            if times > 0 {
                needs.characters |= atom.characters;
                needs.digits = needs
                    .digits
                    .saturating_add(atom.digits.saturating_mul(times));
                needs.digit_run =
                    needs
                        .digit_run
                        .max(if atom.is_digit { times } else { atom.digit_run });
            }
        }
        Some(needs)
    }

    fn atom(&mut self) -> Option<Needs> {
        match *self.rest.split_off_first()? {
            b'(' => {
                if self.eat(b"?P<") || self.eat(b"?<") {
                    self.until(b'>')?;
                } else {
                    self.eat(b"?:");
                }
                let needs = self.alternatives()?;
                self.eat(b")").then_some(needs)
            }
            b'[' => match self.until(b']')? {
                [b'0'..=b'9', b'-', b'0'..=b'9'] => Some(DIGIT),
                // In these the first `]` may not be the end of the class.
                [] | [b'^'] | [.., b'\\'] => None,
                class => (!class.contains(&b'[')).then(Needs::default),
            },
            b'\\' => match *self.rest.split_off_first()? {
                b'd' => Some(DIGIT),
                letter if b"AzbBDsSwWnrt<>".contains(&letter) => Some(Needs::default()),
                symbol => symbol.is_ascii_punctuation().then(|| self.literal(symbol)),
            },
            b'?' | b'*' | b'+' | b'{' => None,
            b'.' | b'^' | b'$' => Some(Needs::default()),
            byte => Some(self.literal(byte)),
        }
    }

    fn literal(&self, byte: u8) -> Needs {
        if !byte.is_ascii() || (self.ignores_case && byte.is_ascii_alphabetic()) {
            return Needs::default();
        }
        Needs {
            characters: 1 << byte,
            ..if byte.is_ascii_digit() {
                DIGIT
            } else {
                Needs::default()
            }
        }
    }

    fn least_repetitions(&mut self) -> Option<usize> {
        let least = if self.eat(b"?") || self.eat(b"*") {
            0
        } else if self.eat(b"+") {
            1
        } else if self.eat(b"{") {
            str::from_utf8(self.until(b'}')?)
                .ok()?
                .split(',')
                .next()?
                .parse()
                .ok()?
        } else {
            return Some(1);
        };
        self.eat(b"?");
        Some(least)
    }

    fn eat(&mut self, prefix: &[u8]) -> bool {
        self.rest
            .strip_prefix(prefix)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    /// Takes everything up to `end`, and drops that.
    fn until(&mut self, end: u8) -> Option<&'a [u8]> {
        let (taken, rest) = self
            .rest
            .split_at(self.rest.iter().position(|&byte| byte == end)?);
        self.rest = &rest[1..];
        Some(taken)
    }
}
