//! The `[cache]` section.

use crate::config::keys::keys;
use crate::config::read::{self, MAX_BYTES};
use crate::config::section::Section;
use crate::error::Result;

keys! {
    /// The cache that all sources with a `cache_ttl` share.
    pub struct CacheConfig {
        pub max_bytes: usize = 1 << 20 => read::number(0..=MAX_BYTES),
    }
}

pub fn read(section: &mut Section<'_>) -> Result<CacheConfig> {
    let mut cache = CacheConfig::default();
    cache.read_keys(section)?;
    section.reject_unknown()?;
    Ok(cache)
}
