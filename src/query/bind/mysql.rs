//! How MySQL's strings and exact numbers are written.

/// Writes `\'` as `''`. The string then ends in the same place under NO_BACKSLASH_ESCAPES and ANSI_QUOTES.
pub fn push_string(text: &mut String, literal: &str) {
    let quote = literal.chars().next_back();
    let mut chars = literal.chars();
    while let Some(c) = chars.next() {
        match (c == '\\').then(|| chars.next()).flatten() {
            Some(escaped) => {
                text.extend([if Some(escaped) == quote { escaped } else { c }, escaped])
            }
            None => text.push(c),
        }
    }
}

/// The type that holds a number exactly, if MySQL has one. Bound without it, a sum would be a float.
pub fn decimal_type(digits: &str) -> Option<String> {
    let (whole, fraction) = digits
        .trim_start_matches('-')
        .split_once('.')
        .unwrap_or((digits, ""));
    let (precision, scale) = (whole.len() + fraction.len(), fraction.len());
    (precision <= 65 && scale <= 30 && !digits.contains(['e', 'E']))
        .then(|| format!("DECIMAL({precision},{scale})"))
}
