//! The settings whose loss would expose something, and the two ways of losing one by accident.
//!
//! A YAML file may have unknown keys, so a misspelt safeguard would do nothing. And a file that was cut short can
//! still be valid, so a reload must tell a key that is gone from a key that was turned off. A row in one of the tables
//! here gives a key both protections.

use super::access_check;
use super::root::Config;
use super::secret::SecretSource;
use super::sections::access::RULE_KEYS;
use super::sections::sources::SourceConfig;
use super::tree::{Entry, Value};

/// A safeguard that one config has and the next has not.
pub struct Loss {
    pub what: String,
    /// Whether its key is gone, as in a file that was cut short. Otherwise its value was changed.
    pub is_omitted: bool,
    /// How to give it up on purpose.
    pub remedy: &'static str,
}

/// A key of a source or of the whole config that keeps something from agents.
struct Safeguard<T> {
    key: &'static str,
    is_lost: fn(old: &T, new: &T) -> bool,
    /// How to give it up on purpose.
    remedy: &'static str,
}

/// A key that protects the database or this machine. A misspelt one is only warned of, as other unknown keys are.
struct Limit<T> {
    key: &'static str,
    is_raised: fn(old: &T, new: &T) -> bool,
}

const SET_FALSE: &str = "set it to false";
const NEW_VALUE: &str = "give its new value";
const END_LINE: &str = "end the file with a line break";
const MARK_END: &str = "make `# end` its last line";
const UNBLOCK: &str = r#"keep the list with "" in the place of each word"#;

/// Keys that have no row as a safeguard, and that must not be misspelt either.
const OTHER_STRICT_KEYS: &[&str] = &[
    "security",
    "max_row_limit",
    "max_affected_rows",
    "allowed_hosts",
    "tls_cert",
    "clients",
];

const SOURCE_SAFEGUARDS: &[Safeguard<SourceConfig>] = &[
    Safeguard {
        key: "enable_pii_masking",
        is_lost: |old, new| old.enable_pii_masking && !new.enable_pii_masking,
        remedy: SET_FALSE,
    },
    Safeguard {
        key: "blocked_keywords",
        is_lost: |old, new| drops_word(&old.blocked_keywords, &new.blocked_keywords),
        remedy: UNBLOCK,
    },
    Safeguard {
        key: "procedures",
        is_lost: |old, new| old.procedures.is_some() && opens_all_procedures(new),
        remedy: r#"set it to ["*"]"#,
    },
    Safeguard {
        key: "allow_writes",
        is_lost: |old, new| {
            old.allow_writes && !opens_all_procedures(old) && opens_all_procedures(new)
        },
        remedy: SET_FALSE,
    },
    Safeguard {
        key: "allow_queries",
        is_lost: |old, new| !old.allow_queries && new.allow_queries,
        remedy: "set it to true",
    },
    Safeguard {
        key: "sample_values",
        is_lost: |old, new| !old.sample_values && new.sample_values,
        remedy: "set it to true",
    },
];

const GENERAL_SAFEGUARDS: &[Safeguard<Config>] = &[
    Safeguard {
        key: "enable_pii_masking",
        is_lost: |old, new| old.defaults.enable_pii_masking && !new.defaults.enable_pii_masking,
        remedy: SET_FALSE,
    },
    Safeguard {
        key: "blocked_keywords",
        is_lost: |old, new| {
            drops_word(
                &old.defaults.blocked_keywords,
                &new.defaults.blocked_keywords,
            )
        },
        remedy: UNBLOCK,
    },
    Safeguard {
        key: "pii_patterns",
        is_lost: drops_pattern,
        remedy: "set the pattern's enabled to false",
    },
    Safeguard {
        key: "audit",
        is_lost: |old, new| old.audit.is_some() && new.audit.is_none(),
        remedy: r#"set its path to """#,
    },
    Safeguard {
        key: "allow_hosts",
        is_lost: |old, new| old.relay.allow_hosts.is_some() && new.relay.allow_hosts.is_none(),
        remedy: "list the networks to allow",
    },
    Safeguard {
        key: "ca_file",
        is_lost: |old, new| old.relay.ca_file.is_some() && new.relay.ca_file.is_none(),
        remedy: r#"set it to """#,
    },
];

const SOURCE_LIMITS: &[Limit<SourceConfig>] = &[
    Limit {
        key: "max_affected_rows",
        is_raised: |old, new| new.allow_writes && new.max_affected_rows > old.max_affected_rows,
    },
    Limit {
        key: "max_row_limit",
        is_raised: |old, new| new.limits.max_row_limit > old.limits.max_row_limit,
    },
    Limit {
        key: "max_result_bytes",
        is_raised: |old, new| new.limits.max_result_bytes > old.limits.max_result_bytes,
    },
    Limit {
        key: "max_cell_bytes",
        is_raised: |old, new| new.limits.max_cell_bytes > old.limits.max_cell_bytes,
    },
    Limit {
        key: "max_row_bytes",
        is_raised: |old, new| new.limits.max_row_bytes > old.limits.max_row_bytes,
    },
    Limit {
        key: "query_timeout",
        is_raised: |old, new| new.limits.query_timeout > old.limits.query_timeout,
    },
    Limit {
        key: "max_connections",
        is_raised: |old, new| new.max_connections > old.max_connections,
    },
];

const GENERAL_LIMITS: &[Limit<Config>] = &[
    Limit {
        key: "max_concurrent_calls",
        is_raised: |old, new| new.max_concurrent_calls > old.max_concurrent_calls,
    },
    Limit {
        key: "max_temp_bytes",
        is_raised: |old, new| new.defaults.temp.max_bytes > old.defaults.temp.max_bytes,
    },
    Limit {
        key: "max_temp_bytes_per_day",
        is_raised: |old, new| temp_bytes_per_day(new) > temp_bytes_per_day(old),
    },
];

/// Whether an unknown key is a safeguard in the wrong place, or is spelled nearly like one.
pub fn resembles_key(entry: &Entry) -> bool {
    let is_near = |known: &str| is_near(&entry.key, known);
    SOURCE_SAFEGUARDS.iter().any(|row| is_near(row.key))
        || GENERAL_SAFEGUARDS.iter().any(|row| is_near(row.key))
        || OTHER_STRICT_KEYS.iter().any(|key| is_near(key))
        || holds_access_rule(entry)
}

/// Whether a key, or one at any depth below it, looks like a part of the access rules.
pub fn holds_access_rule(Entry { key, node }: &Entry) -> bool {
    fn holds_below(value: &Value) -> bool {
        match value {
            Value::Table(entries) => entries.iter().any(holds_access_rule),
            Value::List(items) => items.iter().any(|item| holds_below(&item.value)),
            _ => false,
        }
    }
    let is_section = matches!(node.value, Value::Table(_) | Value::List(_));
    (is_section && is_near(key, "access"))
        || RULE_KEYS.iter().any(|known| is_near(key, known))
        || holds_below(&node.value)
}

fn is_near(key: &str, known: &str) -> bool {
    strsim::osa_distance(&key.to_lowercase(), known) <= known.len().div_ceil(6)
}

/// Lists what `now` gives up: first the safeguards, then the limits that it raises.
pub fn losses(before: &Config, now: &Config) -> Vec<Loss> {
    let mut comparison = Comparison {
        before,
        now,
        losses: Vec::new(),
    };
    let kept_sources = || {
        before.sources.iter().filter_map(|old| {
            let new = now.sources.iter().find(|new| new.name == old.name)?;
            Some((old, new))
        })
    };

    for (old, new) in kept_sources() {
        for row in SOURCE_SAFEGUARDS
            .iter()
            .filter(|row| (row.is_lost)(old, new))
        {
            comparison.add(Some(&old.name), row.key, row.remedy);
        }
    }
    for row in GENERAL_SAFEGUARDS
        .iter()
        .filter(|row| (row.is_lost)(before, now))
    {
        comparison.add(None, row.key, row.remedy);
    }

    // A cut within a line can change any value, such as a DSN whose TLS settings stand at its end. It cannot raise a
    // limit, since it makes a number smaller.
    if now.stated.ends_within_line {
        for loss in comparison.losses.iter_mut().filter(|loss| !loss.is_omitted) {
            loss.is_omitted = true;
            loss.remedy = END_LINE;
        }
        for (old, _) in kept_sources().filter(|(old, new)| is_shortened(&old.dsn, &new.dsn)) {
            comparison.losses.push(Loss {
                what: format!("the end of the DSN of the source {}", old.name),
                is_omitted: true,
                remedy: END_LINE,
            });
        }
    }

    // Counting keys cannot tell an entry that was cut off from one that was taken out, so the file must show its end.
    for rule in access_check::find_loosened(before, now) {
        comparison.losses.push(Loss {
            what: format!("some of the access rules that were in line {}", rule.line),
            is_omitted: !now.stated.has_end_mark,
            remedy: MARK_END,
        });
    }

    for (old, new) in kept_sources() {
        for row in SOURCE_LIMITS.iter().filter(|row| (row.is_raised)(old, new)) {
            comparison.add(Some(&old.name), row.key, NEW_VALUE);
        }
    }
    for row in GENERAL_LIMITS
        .iter()
        .filter(|row| (row.is_raised)(before, now))
    {
        comparison.add(None, row.key, NEW_VALUE);
    }
    comparison.losses
}

/// Two configs, and the losses found between them so far.
struct Comparison<'a> {
    before: &'a Config,
    now: &'a Config,
    losses: Vec<Loss>,
}

impl Comparison<'_> {
    fn add(&mut self, source: Option<&str>, key: &str, remedy: &'static str) {
        let is_gone_from =
            |source| self.before.stated.count(source, key) > self.now.stated.count(source, key);
        // A source may have inherited the key.
        let is_omitted = is_gone_from(source) || is_gone_from(None);
        let what = match source {
            Some(name) => format!("{key} from the source {name}"),
            None => key.into(),
        };
        self.losses.push(Loss {
            what,
            is_omitted,
            remedy,
        });
    }
}

fn is_shortened(old: &SecretSource, new: &SecretSource) -> bool {
    let (SecretSource::Literal(old), SecretSource::Literal(new)) = (old, new) else {
        return false;
    };
    old != new && old.reveal().starts_with(new.reveal())
}

fn opens_all_procedures(source: &SourceConfig) -> bool {
    source.opens_procedures() && source.procedures.is_none()
}

fn drops_word(old: &[String], new: &[String]) -> bool {
    old.iter().any(|word| !new.contains(word))
}

fn drops_pattern(old: &Config, new: &Config) -> bool {
    let old = old.pii_patterns.as_deref().unwrap_or_default();
    let new = new.pii_patterns.as_deref().unwrap_or_default();
    let is_kept = |pattern: &str| new.iter().any(|kept| kept.pattern == pattern);
    old.iter().any(|earlier| !is_kept(&earlier.pattern))
}

fn temp_bytes_per_day(config: &Config) -> u64 {
    config.defaults.temp.max_bytes_per_day.unwrap_or(u64::MAX)
}
