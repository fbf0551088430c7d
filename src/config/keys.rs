//! The keys of the config file outside its sources, each with its range and its default.

use std::collections::HashSet;
use std::path::{self, Path};
use std::sync::Arc;

use log::LevelFilter;

use super::custom_tools::Declared;
use super::file::Found;
use super::safeguards::Stated;
use super::section::Section;
use super::tree::{Format, Table};
use super::{
    Config, Limits, LogFormat, Logging, PiiPattern, ResultFormat, Secret, SecretSource, Server,
    SourceConfig, TempConfig, access, audit, hub, relay, sources, temp,
};
use crate::error::Result;

/// The most for any size, so that sums of sizes fit a 32-bit `usize`.
pub const MAX_BYTES: usize = 1 << 30;

const ONLY_IF_TRUSTED: &str = "counts only in a trusted file; name this one with -c";

/// What every source inherits from `[security]`.
#[derive(Clone, Debug, Default)]
pub struct Defaults {
    pub limits: Limits,
    pub temp: TempConfig,
    /// Whether `max_row_limit` is the operator's own choice, which a relay then cannot raise.
    pub sets_row_limit: bool,
    pub enable_pii_masking: bool,
    pub blocked_keywords: Vec<String>,
}

/// `found` is `None`, and `root` empty, when there is no config file.
pub fn read(found: Option<&Found>, format: Format, root: Table) -> Result<(Config, Declared<'_>)> {
    let path = found.map(|found| &*found.path);
    let file = path.unwrap_or(Path::new(""));
    let mut root = Section::root(file, format, root);
    let mut stated = Stated::default();
    stated.add(None, Stated::keys_of(&root));
    let logging = root.section("logging")?;
    let server = root.section("server")?;
    let mut security = root.section("security")?;
    let sources = root.sections("sources")?;
    let tools = root.sections("custom_tools")?;
    let mut cache = root.section("cache")?;
    let is_trusted = found.is_none_or(|found| found.trusted);
    // A file that anyone may have written must not say where tokens and rows go, or which file is overwritten.
    if !is_trusted {
        for key in ["relay", "http", "audit", "clients", "hub"] {
            root.discard(key, ONLY_IF_TRUSTED)?;
        }
        security.discard("temp_dir", ONLY_IF_TRUSTED)?;
    }
    let (relay, http, audit) = (
        root.section("relay")?,
        root.section("http")?,
        root.section("audit")?,
    );
    let (clients, hub) = (root.sections("clients")?, root.section("hub")?);
    root.reject_unknown()?;
    stated.add(None, Stated::keys_of(&security));
    stated.add(None, Stated::keys_of(&relay));

    let absolute = path::absolute(file).unwrap_or_default();
    let base_dir = absolute.parent().unwrap_or(Path::new(""));

    let mut tokens = HashSet::new();
    let temp = temp::read(&mut security, base_dir)?;
    let defaults = Defaults {
        temp,
        ..Defaults::default()
    }
    .refined(&mut security)?;
    let mut config = Config {
        path: path.map(Path::to_owned),
        server: read_server(server, is_trusted)?,
        logging: read_logging(logging)?,
        limits: defaults.limits,
        max_request_bytes: security
            .number("max_request_bytes", 1024..=MAX_BYTES)?
            .unwrap_or(1 << 20),
        max_concurrent_calls: security
            .number("max_concurrent_calls", 1..=256)?
            .unwrap_or(4),
        pii_patterns: read_patterns(security.sections("pii_patterns")?)?,
        sources: Vec::new(),
        custom_tools: Vec::new(),
        relay: relay::read(relay, base_dir)?,
        http: access::read_http(http, base_dir)?,
        clients: access::read_clients(clients, &mut tokens)?,
        hub: hub::read(hub, &mut tokens)?,
        capacity: 1,
        audit: audit::read(audit, base_dir)?.map(Arc::new),
        cache_bytes: cache.number("max_bytes", 0..=MAX_BYTES)?.unwrap_or(1 << 20),
        defaults: defaults.clone(),
        stated,
        is_unconfigured: false,
    };
    cache.reject_unknown()?;
    security.ignore("allowed_keywords");
    security.reject_unknown()?;

    let listed = sources.len();
    for section in sources {
        sources::add(&mut config, section, base_dir)?;
    }
    if listed > 0 && config.sources.is_empty() {
        return Err(root.error(
            "sources",
            "every one was skipped; mend what the warnings name",
        ));
    }
    for source in &mut config.sources {
        source.trusted = is_trusted;
    }
    sources::warn_of_public_secrets(file, &config.sources);
    warn_of_idle_masking(&config, &defaults);
    let tools = Declared {
        sections: tools,
        skipped_a_source: config.sources.len() < listed,
    };
    Ok((config, tools))
}

impl Defaults {
    /// A source with these settings, and every other key at its default.
    pub fn source(&self, name: String, dsn: &str) -> SourceConfig {
        SourceConfig {
            limits: self.limits,
            temp: self.temp.clone(),
            enable_pii_masking: self.enable_pii_masking,
            blocked_keywords: self.blocked_keywords.clone(),
            ..SourceConfig::new(name, SecretSource::Literal(Secret::new(dsn)))
        }
    }

    /// These settings, changed by the keys that `[security]` and a source have in common.
    pub fn refined(&self, section: &mut Section<'_>) -> Result<Self> {
        let base = self.limits;
        let max_row_limit = section.limit("max_row_limit", 1_000_000_000)?;
        let limits = Limits {
            max_row_limit: max_row_limit.unwrap_or(base.max_row_limit),
            max_result_bytes: section
                .number("max_result_bytes", 1024..=MAX_BYTES)?
                .unwrap_or(base.max_result_bytes),
            max_cell_bytes: section
                .number("max_cell_bytes", 16..=MAX_BYTES)?
                .unwrap_or(base.max_cell_bytes),
            max_row_bytes: section
                .number("max_row_bytes", 1024..=MAX_BYTES)?
                .unwrap_or(base.max_row_bytes),
            max_schema_bytes: section
                .number("max_schema_bytes", 1 << 20..=MAX_BYTES)?
                .unwrap_or(base.max_schema_bytes),
            query_timeout: section
                .duration("query_timeout")?
                .unwrap_or(base.query_timeout),
        };

        let enable_pii_masking = section
            .flag("enable_pii_masking")?
            .unwrap_or(self.enable_pii_masking);
        let added = section.texts("blocked_keywords")?.unwrap_or_default();
        let words = self.blocked_keywords.iter().cloned().chain(added);
        Ok(Self {
            limits,
            temp: self.temp.clone(),
            sets_row_limit: self.sets_row_limit || max_row_limit.is_some(),
            enable_pii_masking,
            blocked_keywords: words.filter(|word| !word.is_empty()).collect(),
        })
    }
}

fn read_server(mut section: Section<'_>, is_trusted: bool) -> Result<Server> {
    let usual_format = if section.is_yaml() {
        ResultFormat::Objects
    } else {
        ResultFormat::Compact
    };
    let server = Server {
        name: section
            .filled_text("name")?
            .unwrap_or_else(|| env!("CARGO_PKG_NAME").into()),
        version: section
            .filled_text("version")?
            .unwrap_or_else(|| env!("CARGO_PKG_VERSION").into()),
        result_format: section
            .choice(
                "result_format",
                &[
                    ("compact", ResultFormat::Compact),
                    ("objects", ResultFormat::Objects),
                ],
            )?
            .unwrap_or(usual_format),
        use_aliases: section.flag("use_aliases")?.unwrap_or_default(),
        lists_db_tools: false,
    };
    if server.use_aliases && !is_trusted {
        return Err(section.error("use_aliases", ONLY_IF_TRUSTED));
    }
    if server.use_aliases && !cfg!(feature = "sqlite") {
        return Err(section.error(
            "use_aliases",
            "needs a build that has the cargo feature `sqlite`",
        ));
    }
    // As in CoreMCP, only the command line picks the transport.
    if section.is_yaml() {
        section.ignore("transport");
        section.ignore("port");
    }
    section.reject_unknown()?;
    Ok(server)
}

fn read_logging(mut section: Section<'_>) -> Result<Logging> {
    let levels = [
        ("off", LevelFilter::Off),
        ("error", LevelFilter::Error),
        ("warn", LevelFilter::Warn),
        ("warning", LevelFilter::Warn),
        ("info", LevelFilter::Info),
        ("debug", LevelFilter::Debug),
    ];
    let level = section.choice("level", &levels);
    let format = section.choice(
        "format",
        &[("text", LogFormat::Text), ("json", LogFormat::Json)],
    );
    for error in [level.as_ref().err(), format.as_ref().err()]
        .into_iter()
        .flatten()
    {
        section.tolerate(error.clone(), "; using the default")?;
    }
    section.reject_unknown()?;
    let default = Logging::DEFAULT;
    Ok(Logging {
        level: level.ok().flatten().unwrap_or(default.level),
        format: format.ok().flatten().unwrap_or(default.format),
    })
}

fn read_patterns(sections: Vec<Section<'_>>) -> Result<Option<Vec<PiiPattern>>> {
    let mut patterns = Vec::new();
    for (index, mut section) in sections.into_iter().enumerate() {
        let name = section
            .text("name")?
            .unwrap_or_else(|| format!("#{}", index + 1));
        let pattern = section.text("pattern")?.unwrap_or_default();
        let replacement = section
            .text("replacement")?
            .filter(|text| !(text.is_empty() && section.is_yaml()));
        let replacement = replacement.unwrap_or_else(|| "***MASKED***".into());
        let enabled = section.flag("enabled")?;
        section.reject_unknown()?;
        if enabled == Some(false) {
            continue;
        }
        if pattern.is_empty() {
            return Err(section.error("pattern", "is missing or empty; give a regular expression"));
        }
        // In double quotes TOML reads `\b` as a backspace, and the pattern would never match.
        if pattern.contains('\u{8}') {
            return Err(section.error(
                "pattern",
                r"has \b inside double quotes; put it in 'single quotes'",
            ));
        }
        if let Err(error) = regex_lite::Regex::new(&pattern) {
            return Err(section.error(
                "pattern",
                &format!("is not a valid regular expression: {error}"),
            ));
        }
        patterns.push(PiiPattern {
            name,
            pattern,
            replacement,
        });
    }
    Ok(Some(patterns).filter(|patterns| !patterns.is_empty()))
}

fn warn_of_idle_masking(config: &Config, defaults: &Defaults) {
    let masks = defaults.enable_pii_masking
        || config
            .sources
            .iter()
            .any(|source| source.enable_pii_masking);
    if config.pii_patterns.is_some() && !masks {
        log::warn!("nothing is masked: pii_patterns need enable_pii_masking = true");
    }
}
