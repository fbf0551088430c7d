//! `config_sync`: the relay may add sources where the owner allows it, and may tighten the policy. No I/O.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::config::{Config, Secret, SecretSource, SourceConfig};
use crate::error::Error;
use crate::gateway::{Caller, CurrentGateway, Gateway};
use crate::mcp::{Object, cut_echo};
use crate::rows::quote;
use crate::transport::relay::envelope::{fields, list};

const MOST_SOURCES: usize = 256;
/// Each source holds its own copy of these.
const MOST_KEYWORDS: usize = 128;
const LONGEST_WORD: usize = 128;

/// Each source's `semantic_context`.
pub type Meanings = BTreeMap<String, Box<RawValue>>;

/// What the relay asks of every source.
struct Policy {
    max_row_limit: Option<usize>,
    enable_pii_masking: bool,
    blocked_keywords: Vec<String>,
}

/// It holds until the next sync, across reloads too. An error never quotes the payload.
pub fn apply(current: &CurrentGateway, payload: Option<&RawValue>) -> Result<Meanings, String> {
    let (payload, members) = payload
        .zip(payload.and_then(fields))
        .ok_or("its payload is not an object")?;
    let meanings: Object = typed(&members, "semantic_context")?.unwrap_or_default();
    let payload = payload.to_owned();
    let arrange = move |gateway: &Gateway| arranged(gateway, &payload).map_err(Error::invalid);
    current
        .rearrange(Box::new(arrange))
        .map_err(|error| error.message)?;
    let meaning =
        |source: &SourceConfig| Some((source.name.clone(), meanings.get(&source.name)?.to_owned()));
    Ok(Caller::new(current.get(), None)
        .sources()
        .map(|policy| policy.config())
        .filter_map(meaning)
        .collect())
}

/// Sources that `current` already has keep their connections.
fn arranged(current: &Gateway, payload: &RawValue) -> Result<Gateway, String> {
    let config = current.config();
    let payload = fields(payload).unwrap_or_default();
    let policy = Policy::read(payload.get("security"))?;
    let offered: Vec<&RawValue> = listed(&payload, "sources", MOST_SOURCES)?;

    let mut sources = config.sources.clone();
    let has_local_ones = !sources.is_empty() || config.server.use_aliases;
    if has_local_ones && !config.relay.accept_sources && !offered.is_empty() {
        log::warn!(
            "the relay's sources were not added: there are local ones, and accept_sources is off in [relay]"
        );
    } else {
        for entry in offered
            .into_iter()
            .map(|entry| fields(entry).unwrap_or_default())
        {
            match admit(config, &policy, &entry) {
                Ok(source) => {
                    sources.retain(|earlier| earlier.name != source.name);
                    sources.push(source);
                }
                Err(problem) => {
                    let name = entry.string("name").unwrap_or_default();
                    log::warn!(
                        "the relay's source {} was left out: {problem}",
                        quote(cut_echo(&name))
                    );
                }
            }
        }
    }
    let added = sources.len() - config.sources.len();
    log::info!(
        "config_sync: {added} of {} sources come from the relay",
        sources.len()
    );
    if added > 0 && config.relay.allow_hosts.is_none() {
        log::warn!(
            "the relay can point a source at any host that this box reaches; set allow_hosts in [relay]"
        );
    }
    sources.iter_mut().for_each(|source| policy.tighten(source));
    Ok(current.with_sources(sources, policy.tightened(&config.defaults)))
}

fn admit(config: &Config, policy: &Policy, entry: &Object<'_>) -> Result<SourceConfig, String> {
    let name: String = typed(entry, "name")?.unwrap_or_default();
    if name.is_empty() || name.len() > LONGEST_WORD || name.contains(char::is_control) {
        return Err(format!(
            "its name must be 1 to {LONGEST_WORD} bytes of printable text"
        ));
    }
    if config
        .sources
        .iter()
        .any(|local| local.name.to_lowercase() == name.to_lowercase())
    {
        return Err("a local source has that name".into());
    }
    let dsn: String = typed(entry, "dsn")?.unwrap_or_default();
    let engine: Option<String> = typed(entry, "type")?;
    // Read-only whatever `read_only` says: only the owner can allow a write.
    let mut source = SourceConfig {
        name,
        dsn: SecretSource::Literal(Secret::new(dsn)),
        declared_type: engine
            .map(|name| name.trim().to_lowercase())
            .filter(|name| !name.is_empty()),
        trusted: false,
        allow_hosts: config.relay.allow_hosts.clone(),
        no_lock: typed(entry, "no_lock")?.unwrap_or_default(),
        normalize_turkish: typed(entry, "normalize_turkish")?.unwrap_or_default(),
        ..config.defaults.source(String::new(), "")
    };
    source.check_trust().map_err(|error| error.message)?;
    let is_api = matches!(
        source.engine_name().map_err(|error| error.message)?,
        "rest" | "graphql"
    );
    if is_api && source.allow_hosts.is_none() {
        return Err("an API source needs allow_hosts in [relay]".into());
    }
    if let Some(rows) = policy
        .max_row_limit
        .filter(|_| !config.defaults.sets_row_limit)
    {
        source.limits.max_row_limit = rows;
    }
    Ok(source)
}

impl Policy {
    fn read(security: Option<&RawValue>) -> Result<Self, String> {
        let security = security
            .map_or(Some(Object::default()), fields)
            .ok_or("security is not an object")?;
        let rows: i64 = typed(&security, "max_row_limit")?.unwrap_or_default();
        let blocked_keywords: Vec<String> = listed(&security, "blocked_keywords", MOST_KEYWORDS)?;
        if blocked_keywords
            .iter()
            .any(|word| word.len() > LONGEST_WORD)
        {
            return Err(format!(
                "blocked_keywords takes words of {LONGEST_WORD} bytes at most"
            ));
        }
        Ok(Self {
            max_row_limit: usize::try_from(rows.min(1_000_000_000))
                .ok()
                .filter(|&rows| rows > 0),
            enable_pii_masking: typed(&security, "enable_pii_masking")?.unwrap_or_default(),
            blocked_keywords,
        })
    }

    fn tightened(&self, defaults: &crate::config::Defaults) -> crate::config::Defaults {
        let mut sample = defaults.source(String::new(), "");
        self.tighten(&mut sample);
        let SourceConfig {
            limits,
            enable_pii_masking,
            blocked_keywords,
            ..
        } = sample;
        let sets_row_limit = defaults.sets_row_limit || self.max_row_limit.is_some();
        crate::config::Defaults {
            limits,
            sets_row_limit,
            enable_pii_masking,
            blocked_keywords,
            ..defaults.clone()
        }
    }

    fn tighten(&self, source: &mut SourceConfig) {
        source.limits.max_row_limit = source
            .limits
            .max_row_limit
            .min(self.max_row_limit.unwrap_or(usize::MAX));
        source.enable_pii_masking |= self.enable_pii_masking;
        let words = self
            .blocked_keywords
            .iter()
            .map(|word| word.trim().to_owned());
        source
            .blocked_keywords
            .extend(words.filter(|word| !word.is_empty()));
    }
}

fn listed<'a, T: serde::Deserialize<'a>>(
    object: &Object<'a>,
    key: &str,
    most: usize,
) -> Result<Vec<T>, String> {
    let items = object
        .get(key)
        .map_or(Some(Vec::new()), |value| list(value, most));
    items.ok_or_else(|| format!("{key} has the wrong type, or more than {most} items"))
}

/// serde's own message would quote the value, which may be a DSN.
fn typed<'a, T: serde::Deserialize<'a>>(
    object: &Object<'a>,
    key: &str,
) -> Result<Option<T>, String> {
    let value = object
        .get(key)
        .map(|value| serde_json::from_str(value.get()));
    value
        .transpose()
        .map_err(|_| format!("{key} has the wrong type"))
}
