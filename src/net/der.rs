//! Walks DER, the encoding of X.509 certificates.

pub const BOOLEAN: u8 = 0x01;
pub const INTEGER: u8 = 0x02;
pub const BIT_STRING: u8 = 0x03;
pub const OCTET_STRING: u8 = 0x04;
pub const OID: u8 = 0x06;
pub const UTC_TIME: u8 = 0x17;
pub const SEQUENCE: u8 = 0x30;

/// A cursor over a run of DER values. It ends at a malformed value, or at one of 64 KiB or more.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

/// One DER value, without its length.
pub struct Value<'a> {
    pub tag: u8,
    pub content: &'a [u8],
}

impl<'a> Reader<'a> {
    /// Reads the content of the next value if it has this tag. Otherwise nothing is consumed.
    pub fn read(&mut self, tag: u8) -> Option<&'a [u8]> {
        if *self.0.first()? != tag {
            return None;
        }
        Some(self.next()?.content)
    }

    /// Reads the next value as a run of further values.
    pub fn enter(&mut self, tag: u8) -> Option<Self> {
        self.read(tag).map(Reader)
    }

    /// Reads the next value with its tag and length, which signatures cover too.
    pub fn read_whole(&mut self, tag: u8) -> Option<&'a [u8]> {
        let before = self.0;
        self.read(tag)?;
        before.get(..before.len() - self.0.len())
    }

    /// Reads a boolean that is false when left out.
    pub fn read_flag(&mut self) -> bool {
        self.read(BOOLEAN).is_some_and(|value| value != [0])
    }

    /// Reads a bit string of whole bytes. Its first byte counts the unused bits.
    pub fn read_bytes_of_bit_string(&mut self) -> Option<&'a [u8]> {
        self.read(BIT_STRING)?.strip_prefix(&[0])
    }
}

impl<'a> Iterator for Reader<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        let (&tag, rest) = self.0.split_first()?;
        // A first byte with its top bit set says how many bytes the length has.
        let (length, rest) = match rest {
            [length @ ..=0x7f, rest @ ..] | [0x81, length, rest @ ..] => (u16::from(*length), rest),
            [0x82, high, low, rest @ ..] => (u16::from_be_bytes([*high, *low]), rest),
            _ => return None,
        };
        let (content, rest) = rest.split_at_checked(length.into())?;
        self.0 = rest;
        Some(Value { tag, content })
    }
}
