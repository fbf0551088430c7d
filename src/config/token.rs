//! The hashes by which clients and agents are known.

use std::collections::HashSet;

use super::read;
use super::section::Section;
use crate::error::Result;

const KEY: &str = "token_sha256";

/// A token's SHA-256. Comparing two reveals nothing of a token, however long it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TokenHash(pub [u8; 32]);

/// The tokens of one file so far. No two clients or agents may share one.
#[derive(Default)]
pub struct Tokens(HashSet<TokenHash>);

impl TokenHash {
    #[cfg(feature = "tls")]
    pub fn of(token: &str) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, token.as_bytes());
        let mut hash = [0; 32];
        hash.copy_from_slice(digest.as_ref());
        Self(hash)
    }
}

impl Tokens {
    /// Reads `token_sha256` as the last key of its section, and so rejects the unknown ones.
    pub fn read_last_key(&mut self, section: &mut Section<'_>) -> Result<TokenHash> {
        let digits = read::text(section, KEY)?.unwrap_or_default();
        section.reject_unknown()?;
        let bytes = crate::encoding::decode_hex(digits.trim().as_bytes());
        let Ok(hash) = bytes.unwrap_or_default().try_into().map(TokenHash) else {
            let problem =
                "must be the 64 hex digits that `rowgate token` prints, not the token itself";
            return Err(section.error(KEY, problem));
        };
        if !self.0.insert(hash) {
            return Err(section.error(KEY, "is in use already; make another with `rowgate token`"));
        }
        Ok(hash)
    }
}
