//! Replaces matches in a text, and keeps track of where the cut falls as the text grows and shrinks.

use std::borrow::Cow;
use std::ops::Range;

/// A text on its way through the patterns.
pub struct Draft<'a> {
    pub text: Cow<'a, str>,
    /// Only this much may be shown. What follows is there to be looked at, and may end in half a match.
    pub trusted: usize,
}

/// Finds the first match at or after an offset, which is never empty, and sets its replacement.
pub type Find<'f> = dyn FnMut(&str, usize, &mut Cow<'static, str>) -> Option<Range<usize>> + 'f;

impl Draft<'_> {
    pub fn replace_all(&mut self, find: &mut Find<'_>) {
        let mut out = String::new();
        let mut replacement = Cow::Borrowed("");
        let mut copied = 0;
        let mut trusted = self.trusted;
        while let Some(found) = find(&self.text, copied, &mut replacement) {
            if copied == 0 {
                out.reserve(self.text.len() + replacement.len());
            }
            out.push_str(&self.text[copied..found.start]);
            out.push_str(&replacement);
            copied = found.end;
            if found.start < self.trusted {
                trusted = out.len() + self.trusted.saturating_sub(found.end);
            }
        }
        if copied > 0 {
            out.push_str(&self.text[copied..]);
            *self = Self {
                text: Cow::Owned(out),
                trusted,
            };
        }
    }
}
