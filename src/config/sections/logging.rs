//! The `[logging]` section.

use log::LevelFilter;

use crate::config::keys::keys;
use crate::config::read;
use crate::config::section::Section;
use crate::error::Result;

const LEVELS: &[(&str, LevelFilter)] = &[
    ("off", LevelFilter::Off),
    ("error", LevelFilter::Error),
    ("warn", LevelFilter::Warn),
    ("warning", LevelFilter::Warn),
    ("info", LevelFilter::Info),
    ("debug", LevelFilter::Debug),
];
const FORMATS: &[(&str, LogFormat)] = &[("text", LogFormat::Text), ("json", LogFormat::Json)];

keys! {
    /// What is logged to standard error, and how.
    #[derive(Clone, Copy, Debug)]
    pub struct Logging {
        pub level: LevelFilter = Self::DEFAULT.level => read_lenient_choice(LEVELS),
        pub format: LogFormat = Self::DEFAULT.format => read_lenient_choice(FORMATS),
    }
}

impl Logging {
    /// The defaults as a constant, for the logger's statics, which serve before any config is read.
    pub const DEFAULT: Self = Self {
        level: LevelFilter::Info,
        format: LogFormat::Text,
    };
}

/// The form of each line of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn read(section: &mut Section<'_>, logging: &mut Logging) -> Result<()> {
    logging.read_keys(section)?;
    section.reject_unknown()
}

/// In YAML, an unknown word is only a warning.
fn read_lenient_choice<T: Copy>(
    section: &mut Section<'_>,
    key: &str,
    options: &[(&str, T)],
) -> Result<Option<T>> {
    read::choice(section, key, options).or_else(|error| {
        section.tolerate(error, "; using the default")?;
        Ok(None)
    })
}
