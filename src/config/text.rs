//! The characters that editors, shells and web pages leave in a config, and advice on them.

pub const CURLY_QUOTES: [char; 4] = ['“', '”', '‘', '’'];
/// No-break and zero-width spaces, which come with text that is pasted from a page or a document.
pub const ODD_SPACES: [char; 5] = ['\u{a0}', '\u{202f}', '\u{200b}', '\u{2060}', '\u{feff}'];
pub const BACKSLASH_ADVICE: &str = "; put text with a backslash in 'single quotes'";

pub fn is_quote(character: char) -> bool {
    matches!(character, '"' | '\'') || CURLY_QUOTES.contains(&character)
}

/// Finds what to add to a parser's `message` about `line`.
pub fn find_advice(message: &str, line: &str) -> Option<&'static str> {
    let is_about_escape = ["escape", "unicode", "hex"]
        .iter()
        .any(|word| message.contains(word));
    if line.contains(CURLY_QUOTES) {
        Some("; use straight quotes, not curly ones")
    } else if line.contains(ODD_SPACES) {
        Some("; this line has no-break spaces or invisible characters, so type it again")
    } else if line.contains('\r') {
        Some("; save the file with LF or CRLF line endings")
    } else if line.starts_with("```") {
        Some("; remove the ``` lines that were pasted with it")
    } else if line.contains('\\') && is_about_escape {
        Some(BACKSLASH_ADVICE)
    } else if line.contains('*') && (message.contains("anchor") || message.contains("alias")) {
        Some("; put a pattern that starts with * in quotes")
    } else {
        None
    }
}
