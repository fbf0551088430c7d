//! The settings whose loss would expose something, and the two ways of losing one by accident.
//!
//! A YAML file may have unknown keys, so a misspelt safeguard would do nothing. And a file that was cut short can
//! still be valid, so a reload must tell a key that is gone from a key that was turned off.

use super::section::Section;
use super::{Config, SecretSource, SourceConfig, TempConfig};

const KEYS: &[&str] = &[
    "security",
    "enable_pii_masking",
    "pii_patterns",
    "blocked_keywords",
    "max_row_limit",
    "max_affected_rows",
    "procedures",
    "allow_queries",
    "allow_writes",
    "allow_hosts",
    "allowed_hosts",
    "ca_file",
    "tls_cert",
    "audit",
    "clients",
];

/// Limits that protect the database or this machine. A misspelt one is only warned of, as other unknown keys are.
const LIMIT_KEYS: &[&str] = &[
    "max_result_bytes",
    "max_cell_bytes",
    "max_row_bytes",
    "query_timeout",
    "max_connections",
    "max_concurrent_calls",
    "max_temp_bytes",
    "max_temp_bytes_per_day",
];

const NEW_VALUE: &str = "give its new value";
const END_LINE: &str = "end the file with a line break";
const UNBLOCK: &str = r#"keep the list with "" in the place of each word"#;

/// Which safeguards a file spells out, whatever their values.
#[derive(Clone, Debug, Default)]
pub struct Stated {
    /// A source's name or `None`, a key, and the number of its entries.
    keys: Vec<(Option<String>, &'static str, usize)>,
    /// YAML has no closing quote, so a last line without its line break may have been cut anywhere.
    pub ends_within_line: bool,
}

/// A safeguard that one config has and the next has not.
pub struct Loss {
    pub what: String,
    /// Whether its key is gone, as in a file that was cut short. Otherwise its value was changed.
    pub is_omitted: bool,
    /// How to give it up on purpose.
    pub remedy: &'static str,
}

/// Whether an unknown key is a safeguard in the wrong place, or is spelled nearly like one.
pub fn resembles_key(key: &str) -> bool {
    let spelling = key.to_lowercase();
    KEYS.iter()
        .any(|known| strsim::osa_distance(&spelling, known) <= known.len().div_ceil(6))
}

impl Stated {
    /// Call this before the section's keys are read, which takes them out.
    pub fn keys_of(section: &Section<'_>) -> Vec<(&'static str, usize)> {
        let counted = KEYS
            .iter()
            .chain(LIMIT_KEYS)
            .map(|&key| (key, section.entries_of(key)));
        counted.filter(|&(_, entries)| entries > 0).collect()
    }

    pub fn add(&mut self, source: Option<&str>, keys: Vec<(&'static str, usize)>) {
        self.keys.extend(
            keys.into_iter()
                .map(|(key, entries)| (source.map(str::to_owned), key, entries)),
        );
    }

    fn entries(&self, source: Option<&str>, key: &str) -> usize {
        self.keys
            .iter()
            .filter(|it| it.0.as_deref() == source && it.1 == key)
            .map(|it| it.2)
            .sum()
    }
}

pub fn losses(before: &Config, now: &Config) -> Vec<Loss> {
    let is_gone =
        |source, key| before.stated.entries(source, key) > now.stated.entries(source, key);
    let loss = |source, key: &'static str, remedy| Loss {
        what: match source {
            Some(name) => format!("{key} from the source {name}"),
            None => key.into(),
        },
        is_omitted: is_gone(source, key) || is_gone(None, key),
        remedy,
    };
    let mut losses = Vec::new();
    let mut raised_limits = Vec::new();
    let mut compare = |source, checks: &[Check], limits: &[LimitCheck]| {
        losses.extend(
            checks
                .iter()
                .filter(|check| check.0)
                .map(|&(_, key, remedy)| loss(source, key, remedy)),
        );
        raised_limits.extend(
            limits
                .iter()
                .filter(|limit| limit.0)
                .map(|&(_, key)| loss(source, key, NEW_VALUE)),
        );
    };
    let mut shortened_dsns = Vec::new();
    for old in &before.sources {
        let Some(new) = now.sources.iter().find(|new| new.name == old.name) else {
            continue;
        };
        compare(
            Some(&*old.name),
            &source_losses(old, new),
            &source_limits(old, new),
        );
        if is_shortened(&old.dsn, &new.dsn) {
            shortened_dsns.push(format!("the end of the DSN of the source {}", old.name));
        }
    }
    compare(
        None,
        &general_losses(before, now),
        &general_limits(before, now),
    );

    // A cut within a line can change any value, such as a DSN whose TLS settings stand at its end. It cannot raise a
    // limit, since it makes a number smaller.
    if now.stated.ends_within_line {
        for loss in losses.iter_mut().filter(|loss| !loss.is_omitted) {
            loss.is_omitted = true;
            loss.remedy = END_LINE;
        }
        losses.extend(shortened_dsns.into_iter().map(|what| Loss {
            what,
            is_omitted: true,
            remedy: END_LINE,
        }));
    }
    losses.append(&mut raised_limits);
    losses
}

fn is_shortened(old: &SecretSource, new: &SecretSource) -> bool {
    let (SecretSource::Literal(old), SecretSource::Literal(new)) = (old, new) else {
        return false;
    };
    old != new && old.reveal().starts_with(new.reveal())
}

/// Whether it is lost, the key that held it, and the remedy.
type Check = (bool, &'static str, &'static str);
/// Whether a limit was raised, and its key.
type LimitCheck = (bool, &'static str);

fn source_losses(old: &SourceConfig, new: &SourceConfig) -> [Check; 5] {
    let opens_all =
        |source: &SourceConfig| source.opens_procedures() && source.procedures.is_none();
    let unblocks = old
        .blocked_keywords
        .iter()
        .any(|word| !new.blocked_keywords.contains(word));
    [
        (
            old.enable_pii_masking && !new.enable_pii_masking,
            "enable_pii_masking",
            "set it to false",
        ),
        (unblocks, "blocked_keywords", UNBLOCK),
        (
            old.procedures.is_some() && opens_all(new),
            "procedures",
            r#"set it to ["*"]"#,
        ),
        (
            old.allow_writes && !opens_all(old) && opens_all(new),
            "allow_writes",
            "set it to false",
        ),
        (
            !old.allow_queries && new.allow_queries,
            "allow_queries",
            "set it to true",
        ),
    ]
}

fn general_losses(before: &Config, now: &Config) -> [Check; 6] {
    let (old, new) = (&before.defaults, &now.defaults);
    let unblocks = old
        .blocked_keywords
        .iter()
        .any(|word| !new.blocked_keywords.contains(word));
    let has_pattern = |text: &str| {
        now.pii_patterns
            .iter()
            .flatten()
            .any(|it| it.pattern == text)
    };
    let drops_pattern = before
        .pii_patterns
        .iter()
        .flatten()
        .any(|it| !has_pattern(&it.pattern));
    let drops_hosts = before.relay.allow_hosts.is_some() && now.relay.allow_hosts.is_none();
    [
        (
            old.enable_pii_masking && !new.enable_pii_masking,
            "enable_pii_masking",
            "set it to false",
        ),
        (unblocks, "blocked_keywords", UNBLOCK),
        (
            drops_pattern,
            "pii_patterns",
            "set the pattern's enabled to false",
        ),
        (
            before.audit.is_some() && now.audit.is_none(),
            "audit",
            r#"set its path to """#,
        ),
        (drops_hosts, "allow_hosts", "list the networks to allow"),
        (
            before.relay.ca_file.is_some() && now.relay.ca_file.is_none(),
            "ca_file",
            r#"set it to """#,
        ),
    ]
}

fn source_limits(old: &SourceConfig, new: &SourceConfig) -> [LimitCheck; 7] {
    [
        (
            new.allow_writes && new.max_affected_rows > old.max_affected_rows,
            "max_affected_rows",
        ),
        (
            new.limits.max_row_limit > old.limits.max_row_limit,
            "max_row_limit",
        ),
        (
            new.limits.max_result_bytes > old.limits.max_result_bytes,
            "max_result_bytes",
        ),
        (
            new.limits.max_cell_bytes > old.limits.max_cell_bytes,
            "max_cell_bytes",
        ),
        (
            new.limits.max_row_bytes > old.limits.max_row_bytes,
            "max_row_bytes",
        ),
        (
            new.limits.query_timeout > old.limits.query_timeout,
            "query_timeout",
        ),
        (new.max_connections > old.max_connections, "max_connections"),
    ]
}

fn general_limits(before: &Config, now: &Config) -> [LimitCheck; 3] {
    let old = &before.defaults.temp;
    let new = &now.defaults.temp;
    let per_day = |temp: &TempConfig| temp.max_bytes_per_day.unwrap_or(u64::MAX);
    [
        (
            now.max_concurrent_calls > before.max_concurrent_calls,
            "max_concurrent_calls",
        ),
        (new.max_bytes > old.max_bytes, "max_temp_bytes"),
        (per_day(new) > per_day(old), "max_temp_bytes_per_day"),
    ]
}
