//! The code page of a collation, in which `char`, `varchar` and `text` arrive.

use crate::encoding::Encoding;

/// A Windows locale with flags, and then a SQL sort order that overrides it.
#[derive(Clone, Copy, Default)]
pub struct Collation(pub [u8; 5]);

impl Collation {
    pub const BYTES: usize = 5;

    /// The code page, or `None` for a collation that rowgate does not know.
    pub fn encoding(self) -> Option<Encoding> {
        const IS_UTF_8: u32 = 1 << 26;
        let [locale @ .., sort_order] = self.0;
        let locale = u32::from_le_bytes(locale);
        match sort_order {
            _ if locale & IS_UTF_8 != 0 => Some(Encoding::UTF_8),
            // The SQL sort orders of the two DOS code pages, which the crate lacks.
            30..=35 => Encoding::for_code_page(437),
            40..=45 | 49 | 55..=61 => Encoding::for_code_page(850),
            // Korean_Wansung_CS_AS, which the crate takes for Chinese.
            201 => Encoding::for_code_page(949),
            _ => {
                let known = tiberius::Collation::new(locale, sort_order).encoding().ok();
                // A locale that has no code page is listed as UTF-16.
                known
                    .filter(|encoding| encoding.is_ascii_compatible())
                    .map(Encoding::Web)
            }
        }
    }
}
