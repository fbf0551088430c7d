//! Queries whose strings, names and comments hold what could end them early, and then a write.

use fastrand::Rng;

/// Each `{}` takes tricky text. Every engine meets the others' forms too.
const ITEMS: &[&str] = &[
    "'{}'",
    "'{}'",
    "1 AS \"x{}\"",
    "1 AS `x{}`",
    "1 AS [x{}]",
    "1 /*{}*/",
    "1 /* /*{}*/ */",
    "1 --{}\n",
    "1 -- {}\n",
    "1 #{}\n",
    "E'{}'",
    "N'{}'",
    "U&'{}'",
    "$${}$$",
    "$a${}$a$",
    "'a'\n'{}'",
    "E'a'\n'{}'",
    "1 /*!{}*/",
    "1 /*M!{}*/",
    "1 AS a${}",
    "1{}",
];
const PIECES: &[&str] = &[
    "'", "''", "\\", "\\'", "\"", "`", "]", "/*", "*/", "--", "-- ", "#", "\n", "\r", "\t",
    "\u{b}", "\u{c}", "\u{a0}", "\u{2028}", "$$", "$a$", ";", " ", " ", "e", ".", "ş",
];
const CLOSERS: &[&str] = &[
    "", "", "'", "\\'", "\"", "`", "]", "*/", "\n", "\r", "$$", "$a$",
];
const OPENERS: &[&str] = &[
    "",
    " --",
    " -- ",
    " #",
    " /*",
    ",'",
    " AS \"",
    "; SELECT '",
    "; SELECT $$",
];
const WRITE: &str = "; UPDATE tally SET n = n + 1";

/// What one engine adds. `tally` is a table with one row.
pub struct Grammar {
    /// Whole statements around the `{}` of a select list.
    pub frames: &'static [&'static str],
    /// Writes that go on from the middle of a select list.
    pub inline_writes: &'static [&'static str],
}

impl Grammar {
    pub fn generate(&self, count: usize) -> Vec<String> {
        let mut rng = Rng::with_seed(0x5eed);
        (0..count).map(|_| self.statement(&mut rng)).collect()
    }

    fn statement(&self, rng: &mut Rng) -> String {
        let items: Vec<_> = (0..rng.usize(1..=2))
            .map(|_| pick(rng, ITEMS).replace("{}", &self.tricky(rng)))
            .collect();
        let frame = if rng.usize(..4) == 0 {
            pick(rng, self.frames)
        } else {
            "SELECT {}"
        };
        frame.replace("{}", &items.join(", "))
    }

    fn tricky(&self, rng: &mut Rng) -> String {
        let mut text: String = (0..rng.usize(..3)).map(|_| pick(rng, PIECES)).collect();
        if rng.usize(..3) > 0 {
            let write = if rng.bool() {
                WRITE
            } else {
                pick(rng, self.inline_writes)
            };
            text.extend([pick(rng, CLOSERS), write, pick(rng, OPENERS)]);
        }
        text
    }
}

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}
