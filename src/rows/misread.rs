//! Notices text such as `cafÃ©`: the bytes of UTF-8, which a database has labelled as Latin-1 or a code page like it.

use encoding_rs::WINDOWS_1252;

use super::clip;

/// How much of a value is looked at.
const SAMPLE_BYTES: usize = 256;

/// The start of the first such string in the JSON text of some rows.
pub fn find(rows: &str) -> Option<&str> {
    if rows.is_ascii() {
        return None;
    }
    rows.split('"').find_map(|value| {
        let (sample, is_cut) = clip(value, SAMPLE_BYTES);
        is_misread(sample, is_cut).then_some(sample)
    })
}

fn is_misread(sample: &str, is_cut: bool) -> bool {
    // The first byte of a UTF-8 sequence shows as a letter from `Â` to `ô`, and the next as no ASCII either.
    let starts_sequence = |bytes: &[u8]| matches!(bytes, [0xc3, _, 0x80..=0xff]);
    if !sample.as_bytes().windows(3).any(starts_sequence) {
        return false;
    }
    let Some(bytes) = sample.chars().map(stored_byte).collect::<Option<Vec<u8>>>() else {
        return false;
    };
    let Some(chunk) = bytes.utf8_chunks().next() else {
        return false;
    };
    // The sample may end inside a letter.
    let rest = bytes.len() - chunk.valid().len();
    let is_utf8 = rest == 0 || (is_cut && rest == chunk.invalid().len());
    // Sound text such as `NESCAFÉ®` can spell one rare letter by chance.
    let revealed: Vec<char> = chunk
        .valid()
        .chars()
        .filter(|letter| !letter.is_ascii())
        .collect();
    is_utf8 && matches!(revealed[..], [_, _, ..] | ['\u{a0}'..='ž' | '‐'..='€'])
}

/// Latin-1 shows the bytes from 128 to 159 as control characters, and Windows-1252 as letters and signs.
fn stored_byte(letter: char) -> Option<u8> {
    if let Ok(byte) = u8::try_from(letter) {
        return Some(byte);
    }
    let mut buffer = [0; 4];
    let (bytes, ..) = WINDOWS_1252.encode(letter.encode_utf8(&mut buffer));
    match *bytes {
        [byte] => Some(byte),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::find;

    #[test]
    fn only_text_that_is_all_utf8_underneath_is_found() {
        for misread in [
            "cafÃ©",
            "IÄŸdÄ±r",
            "Ã\u{87}ay",
            "Ð¿Ñ€Ð¸",
            "æ—¥æœ¬",
            "itâ€™s",
        ] {
            assert_eq!(find(&format!(r#"[1,"Müller","{misread}"]"#)), Some(misread));
        }
        assert!(find(&format!("\"a{}\"", "Ã©".repeat(100))).is_some());
        for sound in [
            "café",
            "SÃO PAULO",
            "NÃO É",
            "Größe",
            "çığ",
            "«été»",
            "é€ é",
            "日本",
            "NESCAFÉ® Gold",
            "CAFÉ’S",
            "2×¾ in",
            "Ø±0.1",
            "Fuß…",
        ] {
            assert_eq!(find(&format!(r#"["{sound}"]"#)), None, "{sound}");
        }
    }
}
