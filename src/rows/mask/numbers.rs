//! Finds card, identity and phone numbers, whole or written in groups.
//!
//! A card or a Turkish identity number must pass its check digits, so that counters and timestamps survive. Phone
//! and US social security numbers have none, and are known by their groups.

use std::ops::Range;

/// The digits of a social security number, which is the shortest kind.
pub(super) const LEAST_DIGITS: usize = 9;
const TURKISH_ID_DIGITS: usize = 11;
const MOST_DIGITS: usize = 19;
/// The most characters between two groups, as in `0532 - 111`.
const MOST_GAPS: usize = 3;

const CARD: &str = "****-****-****-****";
const SOCIAL_SECURITY: &str = "***-**-****";
const PHONE: &str = "***-***-****";
const TURKISH_ID: &str = "***********";

/// Gives the first number at or after an offset, and its replacement.
pub(super) fn find(text: &str, from: usize) -> Option<(Range<usize>, &'static str)> {
    let bytes = text.as_bytes();
    (from..bytes.len()).find_map(|start| {
        let starts_number = matches!(
            bytes[start..],
            [b'0'..=b'9', ..] | [b'+' | b'(', b'0'..=b'9', ..]
        );
        if !starts_number || bytes[..start].last().is_some_and(|&before| is_word(before)) {
            return None;
        }
        // A search that does not begin the text begins where a number ended, as in `0532…/0533…`.
        let is_next_in_list = from > 0 && start == from + 1;
        let (end, replacement) = find_longest_at(text, start, is_next_in_list)?;
        let is_harmless = is_second_fraction(&bytes[..start]) || is_inside_uuid(bytes, start..end);
        (!is_harmless).then_some((start..end, replacement))
    })
}

/// Masks a value of a numeric type. A phone number is left alone: it would take every ten-digit counter and Unix time.
pub(super) fn mask_whole(digits: &str) -> Option<&'static str> {
    let digits = digits.as_bytes();
    if digits.len() < TURKISH_ID_DIGITS || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    if is_turkish_id(digits) {
        return Some(TURKISH_ID);
    }
    (has_card_issuer(digits) && has_luhn_digit(digits)).then_some(CARD)
}

/// What people put between groups: white space of any width, and hyphens and dashes.
pub(super) fn is_gap(c: char) -> bool {
    c.is_whitespace() || matches!(c, '-' | '\u{2010}'..='\u{2013}')
}

/// The groups of digits that have been read from one place in a text.
#[derive(Default)]
struct Number {
    digits: Vec<u8>,
    /// The length of each group.
    groups: Vec<usize>,
    has_plus: bool,
    dots: usize,
    /// Whether it has a bracket or a slash, as only a phone number does.
    has_area_mark: bool,
    /// Whether it follows other digits and a mark, as a date's month or a decimal's fraction does.
    follows_digits: bool,
    is_fraction: bool,
}

/// Reads group after group, and gives the end and the replacement of the most that make a personal number.
fn find_longest_at(
    text: &str,
    start: usize,
    is_next_in_list: bool,
) -> Option<(usize, &'static str)> {
    let bytes = text.as_bytes();
    let mut number = Number {
        has_plus: bytes[start] == b'+',
        has_area_mark: bytes[start] == b'(',
        follows_digits: !is_next_in_list
            && matches!(bytes[..start], [.., b'0'..=b'9', b'-' | b'.' | b'/' | b':']),
        is_fraction: matches!(bytes[..start], [.., b'0'..=b'9', b'.']),
        ..Number::default()
    };
    let mut at = start + usize::from(!bytes[start].is_ascii_digit());
    let mut longest = None;
    loop {
        let length = bytes[at..]
            .iter()
            .take(MOST_DIGITS + 1)
            .take_while(|it| it.is_ascii_digit())
            .count();
        let group = &bytes[at..at + length];
        at += length;
        let ends_word = !bytes.get(at).is_some_and(|&next| is_word(next));
        if length == 0 || !ends_word || number.digits.len() + length > MOST_DIGITS {
            return longest;
        }
        number.digits.extend(group);
        number.groups.push(length);
        // A French phone number has five pairs. A sixth makes them the bytes of a frame.
        let is_frame =
            number.groups == [2; 6] || (number.groups == [2; 5] && follows_pair(&bytes[..start]));
        if is_frame && !number.has_plus && !is_next_in_list {
            return None;
        }
        // Two digits before a colon and a digit are an hour.
        let is_hour = length <= 2 && matches!(bytes[at..], [b':', b'0'..=b'9', ..]);
        if let Some(replacement) = number.replacement().filter(|_| !is_hour) {
            longest = Some((at, replacement));
        }
        at += number.read_separator(&text[at..]);
    }
}

impl Number {
    /// Gives the length of what stands between two groups at the start of `text`.
    fn read_separator(&mut self, text: &str) -> usize {
        let closed = text.strip_prefix(')').unwrap_or(text);
        let most_gaps = if self.takes_wide_gap() { MOST_GAPS } else { 1 };
        let gap_bytes = closed
            .chars()
            .take(most_gaps)
            .take_while(|&c| is_gap(c))
            .map(char::len_utf8)
            .sum();
        let spaced = closed
            .strip_prefix(['.', '/'])
            .unwrap_or(&closed[gap_bytes..]);
        let opened = spaced.strip_prefix('(').unwrap_or(spaced);
        let separator = &text[..text.len() - opened.len()];
        self.dots += usize::from(separator.contains('.'));
        self.has_area_mark |= separator.contains(['(', ')', '/']);
        separator.len()
    }

    /// A wide gap may follow an area code or a card's group. Elsewhere it parts a number from its neighbour.
    fn takes_wide_gap(&self) -> bool {
        if self.has_plus || self.has_area_mark || self.digits.starts_with(b"0") {
            return self.groups.len() == 1 && self.digits.len() <= 5;
        }
        matches!(self.groups[..], [4] | [4, 4] | [4, 4, 4])
    }

    fn replacement(&self) -> Option<&'static str> {
        if self.digits.len() < LEAST_DIGITS || (self.is_fraction && self.groups.len() == 1) {
            return None;
        }
        let has_only_gaps = !self.has_plus && !self.has_area_mark && self.dots == 0;
        if has_only_gaps && self.is_card() {
            Some(CARD)
        } else if has_only_gaps && self.groups == [3, 2, 4] {
            Some(SOCIAL_SECURITY)
        } else if has_only_gaps && self.groups.len() <= 4 && is_turkish_id(&self.digits) {
            Some(TURKISH_ID)
        } else {
            self.is_phone().then_some(PHONE)
        }
    }

    fn is_card(&self) -> bool {
        let is_card_shaped = match self.groups[..] {
            [4, 4, 4, 4] | [4, 4, 4, 4, 3] | [4, 6, 4 | 5] => true,
            [ref others @ .., _] => {
                others.iter().all(|length| length % 4 == 0) && has_card_issuer(&self.digits)
            }
            [] => false,
        };
        is_card_shaped && has_luhn_digit(&self.digits)
    }

    fn is_phone(&self) -> bool {
        // With one dot it is a decimal.
        if self.dots == 1 && self.groups != [3, 3, 4] {
            return false;
        }
        let count = self.digits.len();
        match (&self.digits[..], &self.groups[..]) {
            // International, by E.164.
            ([b'1'..=b'9', ..], _) if self.has_plus => count <= 15,
            ([b'0', b'0', b'1'..=b'9', ..], [_, _, _, ..]) => {
                (12..=17).contains(&count) && self.dots == 0
            }
            // North American.
            (_, [10] | [3, 7] | [6, 4] | [3, 3, 4]) => true,
            // Toll-free, with its 1. Any other 11 digits that start with 1 are more likely a sum.
            ([b'1', b'8', first, second, ..], [11]) => first == second,
            // Turkish without its zero. With dots it is an IP address.
            (_, [3, 3, 2, 2]) => self.dots == 0,
            // A Turkish mobile number as SMS services store it, with no plus.
            ([b'9', b'0', b'5', ..], [12] | [2, 10] | [2, 3, 3, 2, 2]) => true,
            // Turkish or British. More zeros in front, or 01, are more likely a code's padding.
            ([b'0', b'2'..=b'8', ..], [11]) => true,
            // A date.
            (_, [2, 2, 4, ..] | [2, 2, 2, 4, ..]) => false,
            // National, with the zero that most countries dial first.
            ([b'0', b'1'..=b'9', ..], [_, _, ..]) => {
                let is_dotted_code =
                    self.dots > 0 && self.groups != [2; 5] && self.groups != [4, 3, 2, 2];
                (10..=12).contains(&count) && !is_dotted_code && !self.follows_digits
            }
            _ => false,
        }
    }
}

/// Whether a card scheme issues numbers of this length and start. A timestamp starts with 1 or with its year.
fn has_card_issuer(digits: &[u8]) -> bool {
    matches!(
        (digits.len(), digits),
        (14, [b'3', b'0' | b'6' | b'8' | b'9', ..])
            | (15, [b'3', b'4' | b'7', ..])
            | (16, [b'2', b'2'..=b'7', ..] | [b'3'..=b'9', ..])
            | (
                19,
                [b'4', ..] | [b'5', b'0' | b'6'..=b'8', ..] | [b'6', b'2' | b'5' | b'7', ..]
            )
    )
}

fn has_luhn_digit(digits: &[u8]) -> bool {
    let weighed = digits.iter().rev().enumerate().map(|(place, digit)| {
        let value = u32::from(digit - b'0') << (place % 2);
        value / 10 + value % 10
    });
    weighed.sum::<u32>().is_multiple_of(10)
}

/// The tenth digit checks the nine before it, and the eleventh all ten.
fn is_turkish_id(digits: &[u8]) -> bool {
    if digits.len() != TURKISH_ID_DIGITS || digits[0] == b'0' {
        return false;
    }
    let digit = |place: usize| u32::from(digits[place] - b'0');
    let weighed: u32 = (0..9)
        .map(|place| digit(place) * if place % 2 == 0 { 7 } else { 9 })
        .sum();
    weighed % 10 == digit(9) && (0..10).map(digit).sum::<u32>() % 10 == digit(10)
}

fn follows_pair(before: &[u8]) -> bool {
    matches!(
        before,
        [b'0'..=b'9', b'0'..=b'9', b' '] | [.., b' ', b'0'..=b'9', b'0'..=b'9', b' ']
    )
}

/// In `08:15:00.123456-0500` the fraction and the offset would pass for a phone number.
fn is_second_fraction(before: &[u8]) -> bool {
    matches!(
        before,
        [
            ..,
            b':',
            b'0'..=b'5',
            b'0'..=b'9',
            b':',
            b'0'..=b'6',
            b'0'..=b'9',
            b'.'
        ]
    )
}

/// Groups of a UUID that happen to be all digits would pass for a card number.
fn is_inside_uuid(text: &[u8], found: Range<usize>) -> bool {
    const UUID: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    let fits = |(byte, shape): (&u8, &u8)| {
        if *shape == b'x' {
            byte.is_ascii_hexdigit()
        } else {
            byte == shape
        }
    };
    (found.end.saturating_sub(UUID.len())..=found.start).any(|start| {
        text.get(start..start + UUID.len())
            .is_some_and(|candidate| candidate.iter().zip(UUID).all(fits))
    })
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
