//! How MySQL's strings and exact numbers are written.

/// The most digits of a DECIMAL, and the most after its point.
const MAX_PRECISION: usize = 65;
const MAX_SCALE: usize = 30;

/// Writes `\'` as `''`. The string then ends in the same place under NO_BACKSLASH_ESCAPES and ANSI_QUOTES.
pub fn push_string(text: &mut String, literal: &str) {
    let quote = literal.chars().next_back();
    let mut chars = literal.chars();
    while let Some(c) = chars.next() {
        if c == '\\'
            && let Some(escaped) = chars.next()
        {
            let is_quote = Some(escaped) == quote;
            text.push(if is_quote { escaped } else { c });
            text.push(escaped);
        } else {
            text.push(c);
        }
    }
}

/// The type that holds a number exactly, if MySQL has one. Bound without it, a sum would be a float.
pub fn decimal_type(digits: &str) -> Option<String> {
    let (whole, fraction) = digits
        .trim_start_matches('-')
        .split_once('.')
        .unwrap_or((digits, ""));
    let precision = whole.len() + fraction.len();
    let scale = fraction.len();
    let fits = precision <= MAX_PRECISION && scale <= MAX_SCALE && !digits.contains(['e', 'E']);
    fits.then(|| format!("DECIMAL({precision},{scale})"))
}
