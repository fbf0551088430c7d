//! `normalize_turkish`, for ERPs that keep their text in unaccented capitals or under the wrong code page.

mod compared;

use std::borrow::Cow;

/// Writes the literals that a T-SQL query compares with data in capitals, with Turkish letters as their plain ones.
pub fn fold_turkish(sql: &str) -> String {
    let mut folded = String::with_capacity(sql.len());
    let mut copied = 0;
    for literal in compared::find_literals(sql) {
        folded += &sql[copied..literal.start];
        folded.extend(literal.text.chars().map(fold));
        copied = literal.end();
    }
    folded + &sql[copied..]
}

/// Mends Windows-1254 text that was read as Windows-1252.
pub fn repair_turkish(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || text.chars().all(|c| repair(c) == c) {
        return text.into();
    }
    text.chars().map(repair).collect()
}

/// Gives one capital for one character, so that a position in the server's error still fits.
pub(super) fn to_capital(c: char) -> char {
    let mut capitals = c.to_uppercase();
    match (capitals.next(), capitals.next()) {
        (Some('İ'), _) => 'I',
        (Some(capital), None) => capital,
        _ => c,
    }
}

fn fold(c: char) -> char {
    match to_capital(c) {
        'Î' => 'I',
        'Ş' => 'S',
        'Ğ' => 'G',
        'Ü' | 'Û' => 'U',
        'Ö' => 'O',
        'Ç' => 'C',
        'Â' => 'A',
        other => other,
    }
}

fn repair(c: char) -> char {
    match c {
        'Ð' => 'Ğ',
        'Ý' => 'İ',
        'Þ' => 'Ş',
        'ð' => 'ğ',
        'ý' => 'ı',
        'þ' => 'ş',
        other => other,
    }
}
