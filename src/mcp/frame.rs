//! Splits a byte stream into messages, and skims the ones that are too long to keep.

/// Longer ids are not worth keeping from a message that is being skipped.
const LONGEST_ID: usize = 256;

/// The bytes of one message, or what is known of one that was too long.
#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    Message(Vec<u8>),
    /// The message was skipped without being buffered. The id, if one was seen, lets the refusal reach the right caller.
    TooLong {
        id: Option<String>,
    },
}

/// Cuts a stream into frames, one for each line.
pub struct LineFramer {
    pub max_bytes: usize,
    line: Vec<u8>,
    skipping: Option<Skimmer>,
}

impl LineFramer {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            line: Vec::new(),
            skipping: None,
        }
    }

    /// Takes `input` up to the first line end. Returns how much it took, and the line if that completed one.
    pub fn feed(&mut self, input: &[u8]) -> (usize, Option<Frame>) {
        let end = memchr::memchr(b'\n', input);
        let piece = &input[..end.unwrap_or(input.len())];
        // The CR of a CRLF is no part of the message.
        let allowed =
            self.max_bytes + usize::from(piece.last().or(self.line.last()) == Some(&b'\r'));
        if self.skipping.is_none() && self.line.len() + piece.len() > allowed {
            self.skipping
                .insert(Skimmer::default())
                .feed(&std::mem::take(&mut self.line));
        }
        match &mut self.skipping {
            Some(skimmer) => skimmer.feed(piece),
            None => self.line.extend_from_slice(piece),
        }
        match end {
            Some(end) => (end + 1, self.finish()),
            None => (input.len(), None),
        }
    }

    /// Ends the current line. A blank one is no message.
    pub fn finish(&mut self) -> Option<Frame> {
        if let Some(skimmer) = self.skipping.take() {
            return Some(Frame::TooLong {
                id: skimmer.into_id(),
            });
        }
        let line = std::mem::take(&mut self.line);
        (!line.trim_ascii().is_empty()).then_some(Frame::Message(line))
    }
}

/// Follows the nesting of JSON in constant memory, and picks out the top-level `id` wherever it stands.
#[derive(Default)]
pub struct Skimmer {
    pub deepest: usize,
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The start of the top-level member being read.
    member: Vec<u8>,
    id: Option<Vec<u8>>,
}

impl Skimmer {
    pub fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.in_string {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
            } else {
                match byte {
                    b'"' => self.in_string = true,
                    b'{' | b'[' => {
                        self.depth = self.depth.saturating_add(1);
                        self.deepest = self.deepest.max(self.depth);
                        continue;
                    }
                    b'}' | b']' | b',' => {
                        if self.depth == 1 {
                            self.end_member();
                        }
                        self.depth = self.depth.saturating_sub(usize::from(byte != b','));
                        continue;
                    }
                    _ if byte.is_ascii_whitespace() => continue,
                    _ => {}
                }
            }
            if self.depth == 1 && self.member.len() < LONGEST_ID {
                self.member.push(byte);
            }
        }
    }

    /// The id's JSON text, not yet checked.
    pub fn into_id(self) -> Option<String> {
        String::from_utf8(self.id?).ok()
    }

    fn end_member(&mut self) {
        if let Some(id) = self.member.strip_prefix(b"\"id\":")
            && self.member.len() < LONGEST_ID
        {
            self.id = Some(id.to_vec());
        }
        self.member.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(input: &str, max_bytes: usize, chunk: usize) -> Vec<Frame> {
        let mut framer = LineFramer::new(max_bytes);
        let mut frames = Vec::new();
        for mut piece in input.as_bytes().chunks(chunk) {
            while !piece.is_empty() {
                let (taken, frame) = framer.feed(piece);
                frames.extend(frame);
                piece = &piece[taken..];
            }
        }
        frames.extend(framer.finish());
        frames
    }

    #[test]
    fn the_limit_is_exact_however_the_input_arrives() {
        for chunk in 1..20 {
            let expected = [
                Frame::Message(b"1234\r".to_vec()),
                Frame::TooLong { id: None },
                Frame::Message(b"12".to_vec()),
            ];
            assert_eq!(
                frames("1234\r\n \r\n12345\n12", 4, chunk),
                expected,
                "chunks of {chunk}"
            );
        }
    }

    #[test]
    fn a_skipped_line_gives_up_its_own_id_only() {
        for (line, id) in [
            (r#"{"id": 7, "params": {"id": 8}}"#, Some("7")),
            (
                r#"{"params":{"id":8,"q":"\\\",\"id\":9}"},"id" : "a,b}"}"#,
                Some(r#""a,b}""#),
            ),
            (r#"{"method":"id","params":[{"id":8}]}"#, None),
            (r#"[{"id":1},{"id":2}]"#, None),
        ] {
            assert_eq!(
                frames(line, 4, 3),
                [Frame::TooLong {
                    id: id.map(String::from)
                }],
                "{line}"
            );
        }
    }
}
