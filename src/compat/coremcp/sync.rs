//! `config_sync`: the relay may add sources where the owner allows it, and may tighten the policy. No I/O.
//!
//! No problem that is reported here quotes a value of the payload, which may be a DSN.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::config::{Config, Defaults, Secret, SecretSource, SourceConfig};
use crate::engine::Location;
use crate::error::Error;
use crate::gateway::{Caller, CurrentGateway, Gateway};
use crate::link::lenient::{read_list, read_object};
use crate::mcp::{Object, cut_echo};
use crate::rows::quote;

const MOST_SOURCES: usize = 256;
/// Each source holds its own copy of the keywords.
const MOST_KEYWORDS: usize = 128;
/// The bytes of a keyword, and of a source's name.
const LONGEST_WORD: usize = 128;
const HIGHEST_ROW_LIMIT: i64 = 1_000_000_000;

/// The `semantic_context` of each source, by its name.
pub type SemanticContexts = BTreeMap<String, Box<RawValue>>;

/// The `security` of a sync: what the relay asks of every source.
struct Security {
    max_row_limit: Option<usize>,
    enable_pii_masking: bool,
    blocked_keywords: Vec<String>,
}

/// Puts a sync in force. It holds until the next one, across reloads too.
pub fn apply(
    current: &CurrentGateway,
    payload: Option<&RawValue>,
) -> Result<SemanticContexts, String> {
    let not_an_object = "its payload is not an object";
    let payload = payload.ok_or(not_an_object)?;
    let members = read_object(payload).ok_or(not_an_object)?;
    let given_contexts: Object = read_member(&members, "semantic_context")?;

    let payload = payload.to_owned();
    let arrange = move |gateway: &Gateway| build_gateway(gateway, &payload).map_err(Error::invalid);
    current
        .rearrange(Box::new(arrange))
        .map_err(|error| error.message)?;

    let mut contexts = SemanticContexts::new();
    for policy in Caller::new(current.get(), None).sources() {
        let name = &policy.config().name;
        if let Some(context) = given_contexts.get(name) {
            contexts.insert(name.clone(), context.to_owned());
        }
    }
    Ok(contexts)
}

/// Builds the gateway that a sync makes of `current`. Sources that it already has keep their connections.
fn build_gateway(current: &Gateway, payload: &RawValue) -> Result<Gateway, String> {
    let config = current.config();
    let payload = read_object(payload).unwrap_or_default();
    let security = Security::read(payload.get("security"))?;
    let mut offered: Vec<&RawValue> = read_items(&payload, "sources", MOST_SOURCES)?;

    let has_local_ones = !config.sources.is_empty() || config.server.use_aliases;
    if has_local_ones && !config.relay.accept_sources && !offered.is_empty() {
        log::warn!(
            "the relay's sources were not added: there are local ones, and accept_sources is off in [relay]"
        );
        offered.clear();
    }
    let mut sources = config.sources.clone();
    for entry in offered {
        let entry = read_object(entry).unwrap_or_default();
        match admit_source(config, &security, &entry) {
            Ok(source) => {
                sources.retain(|earlier| earlier.name != source.name);
                sources.push(source);
            }
            Err(problem) => {
                let name = quote(cut_echo(&entry.string("name").unwrap_or_default()));
                log::warn!("the relay's source {name} was left out: {problem}");
            }
        }
    }

    let total = sources.len();
    let added = total - config.sources.len();
    log::info!("config_sync: {added} of {total} sources come from the relay");
    if added > 0 && config.relay.allow_hosts.is_none() {
        log::warn!(
            "the relay can point a source at any host that this box reaches; set allow_hosts in [relay]"
        );
    }
    for source in &mut sources {
        security.tighten(source);
    }
    Ok(current.with_sources(sources, security.tighten_defaults(&config.defaults)))
}

/// Gives the source that an item of `sources` describes, or the reason why it is left out.
fn admit_source(
    config: &Config,
    security: &Security,
    entry: &Object<'_>,
) -> Result<SourceConfig, String> {
    let name: String = read_member(entry, "name")?;
    if name.is_empty() || name.len() > LONGEST_WORD || name.contains(char::is_control) {
        return Err(format!(
            "its name must be 1 to {LONGEST_WORD} bytes of printable text"
        ));
    }
    let is_namesake = |local: &SourceConfig| local.name.to_lowercase() == name.to_lowercase();
    if config.sources.iter().any(is_namesake) {
        return Err("a local source has that name".into());
    }
    let dsn: String = read_member(entry, "dsn")?;
    let declared_type = read_member::<String>(entry, "type")?.trim().to_lowercase();
    // The source is read-only whatever `read_only` says: only the owner can allow a write.
    let mut source = SourceConfig {
        name,
        dsn: SecretSource::Literal(Secret::new(dsn)),
        declared_type: (!declared_type.is_empty()).then_some(declared_type),
        trusted: false,
        allow_hosts: config.relay.allow_hosts.clone(),
        no_lock: read_member(entry, "no_lock")?,
        normalize_turkish: read_member(entry, "normalize_turkish")?,
        ..config.defaults.source(String::new(), "")
    };
    source.check_trust().map_err(|error| error.message)?;
    let engine = source.engine().map_err(|error| error.message)?;
    if engine.location == Location::Api && source.allow_hosts.is_none() {
        return Err("an API source needs allow_hosts in [relay]".into());
    }
    for rule in &config.access {
        // The relay chooses the name, so it could give a restricted database one that the entry does not fit.
        if !rule.covers_source(&source.name) {
            return Err(format!(
                "a relay's source must fit the sources of every [[access]] entry, and that of line {} leaves it out",
                rule.line
            ));
        }
        rule.check_engine(&source.name, engine)?;
    }
    if let Some(rows) = security.max_row_limit
        && !config.defaults.sets_row_limit
    {
        source.limits.max_row_limit = rows;
    }
    Ok(source)
}

impl Security {
    fn read(security: Option<&RawValue>) -> Result<Self, String> {
        let members = match security {
            Some(json) => read_object(json).ok_or("security is not an object")?,
            None => Object::default(),
        };
        let rows: i64 = read_member(&members, "max_row_limit")?;
        let blocked_keywords: Vec<String> =
            read_items(&members, "blocked_keywords", MOST_KEYWORDS)?;
        let is_too_long = |word: &String| word.len() > LONGEST_WORD;
        if blocked_keywords.iter().any(is_too_long) {
            return Err(format!(
                "blocked_keywords takes words of {LONGEST_WORD} bytes at most"
            ));
        }
        Ok(Self {
            max_row_limit: (rows > 0).then(|| rows.min(HIGHEST_ROW_LIMIT) as usize),
            enable_pii_masking: read_member(&members, "enable_pii_masking")?,
            blocked_keywords,
        })
    }

    fn tighten(&self, source: &mut SourceConfig) {
        if let Some(rows) = self.max_row_limit {
            source.limits.max_row_limit = source.limits.max_row_limit.min(rows);
        }
        source.enable_pii_masking |= self.enable_pii_masking;
        let words = self.blocked_keywords.iter().map(|word| word.trim());
        let words = words.filter(|word| !word.is_empty());
        source.blocked_keywords.extend(words.map(String::from));
    }

    /// Tightens the defaults as it does a source, for the sources that are made from them later, such as aliases.
    fn tighten_defaults(&self, defaults: &Defaults) -> Defaults {
        let mut sample = defaults.source(String::new(), "");
        self.tighten(&mut sample);
        Defaults {
            limits: sample.limits,
            sets_row_limit: defaults.sets_row_limit || self.max_row_limit.is_some(),
            enable_pii_masking: sample.enable_pii_masking,
            blocked_keywords: sample.blocked_keywords,
            ..defaults.clone()
        }
    }
}

/// Reads a member that is a list. One that is missing is empty.
fn read_items<'a, T: Deserialize<'a>>(
    object: &Object<'a>,
    key: &str,
    most: usize,
) -> Result<Vec<T>, String> {
    let Some(list) = object.get(key) else {
        return Ok(Vec::new());
    };
    read_list(list, most)
        .ok_or_else(|| format!("{key} has the wrong type, or more than {most} items"))
}

/// Reads a member, which is empty if it is missing. serde's own error would quote the value.
fn read_member<'a, T: Default + Deserialize<'a>>(
    object: &Object<'a>,
    key: &str,
) -> Result<T, String> {
    let Some(value) = object.get(key) else {
        return Ok(T::default());
    };
    serde_json::from_str(value.get()).map_err(|_| format!("{key} has the wrong type"))
}
