//! Holds the access rules against the rest of their config, and against the config that they follow. No I/O.

use super::root::Config;
use super::sections::access::AccessRule;
use super::tree::error_at;
use crate::error::{Error, Result};
use crate::pattern::{Caseless, fold};

/// How many names a message lists.
const NAMES_SHOWN: usize = 8;

impl Config {
    /// Words a problem with one key of an entry, with the entry's place in the file.
    pub fn access_error(&self, rule: &AccessRule, key: &str, problem: &str) -> Error {
        let file = self.path.clone().unwrap_or_default();
        error_at(&file, rule.line, &format!("access.{key}"), problem)
    }

    /// Names each pattern in `sources` that fits none of `names`, unless a relay may yet bring a source for it.
    pub fn find_idle_source_patterns(&self, names: &[&str]) -> Vec<String> {
        let mut problems = Vec::new();
        if self.has_sources() && !self.relay.accept_sources {
            for rule in &self.access {
                self.add_idle(&mut problems, rule, "sources", &rule.sources, names);
            }
        }
        problems
    }

    /// Names each pattern of a client that fits none of `[[clients]]`, unless a relay may name clients.
    pub fn find_idle_client_patterns(&self) -> Vec<String> {
        let mut problems = Vec::new();
        if self.has_sources() && self.relay.server.is_none() {
            let names: Vec<_> = self.clients.iter().map(|client| &*client.name).collect();
            for rule in &self.access {
                self.add_idle(&mut problems, rule, "clients", &rule.clients, &names);
                let excepted = &rule.except_clients;
                self.add_idle(&mut problems, rule, "except_clients", excepted, &names);
            }
        }
        problems
    }

    fn add_idle(
        &self,
        problems: &mut Vec<String>,
        rule: &AccessRule,
        key: &str,
        patterns: &[Caseless],
        names: &[&str],
    ) {
        for pattern in patterns {
            let fits = |name: &&str| pattern.matches(&fold(name));
            if pattern.written == "*" || names.iter().any(fits) {
                continue;
            }
            let known = match names.len() {
                0 if key != "sources" => {
                    "there are no [[clients]], and [relay] has no server".into()
                }
                0 => "there are no sources".into(),
                1..=NAMES_SHOWN => format!("the names are {}", names.join(", ")),
                _ => format!("the names start with {}", names[..NAMES_SHOWN].join(", ")),
            };
            let problem = format!("{} fits nothing; {known}", pattern.written);
            problems.push(self.access_error(rule, key, &problem).message);
        }
    }
}

/// Fails if an entry covers a source that cannot keep to it. A source whose engine shows only later is judged then.
pub fn check_engines(config: &Config) -> Result<()> {
    for rule in &config.access {
        for source in &config.sources {
            if rule.covers_source(&source.name)
                && let Ok(engine) = source.engine()
            {
                rule.check_engine(&source.name, engine)
                    .map_err(|problem| config.access_error(rule, "sources", &problem))?;
            }
        }
    }
    Ok(())
}

/// Finds the entries of `before` that may hide something which `now` shows. In doubt an entry counts as loosened.
pub fn find_loosened<'a>(before: &'a Config, now: &Config) -> Vec<&'a AccessRule> {
    // A cut within a line can turn a pattern into any other, such as the exact name of a view.
    let may_be_garbled = now.stated.ends_within_line && before.access != now.access;
    let is_kept = |old: &AccessRule| {
        let mut rules = now.access.iter();
        rules.any(|new| is_as_strict(new, old) && follows_renames((before, old), (now, new)))
    };
    let rules = before.access.iter().map(|rule| &**rule);
    rules
        .filter(|old| may_be_garbled || !is_kept(old))
        .collect()
}

fn is_as_strict(new: &AccessRule, old: &AccessRule) -> bool {
    includes(&new.sources, &old.sources)
        && includes(&new.clients, &old.clients)
        && includes(&old.except_clients, &new.except_clients)
        && includes(&old.allow_tables, &new.allow_tables)
        // An exact name opens a view or a catalog that `*` does not.
&& (new.allow_tables.iter()).all(|it| it.written.contains('*') || old.allow_tables.contains(it))
        && includes(&new.hide_tables, &old.hide_tables)
        && includes(&old.allow_functions, &new.allow_functions)
        && (old.hide_columns.iter()).all(|column| new.hide_columns.contains(column))
        && (old.row_filters.iter()).all(|filter| new.row_filters.contains(filter))
}

/// Whether `wide` surely fits every name that `narrow` fits.
fn includes(wide: &[Caseless], narrow: &[Caseless]) -> bool {
    wide.iter().any(|pattern| pattern.written == "*")
        || narrow.iter().all(|pattern| wide.contains(pattern))
}

/// Whether the new entry covers each source and client that the old one did, under whatever name it has now.
fn follows_renames(
    (before, old): (&Config, &AccessRule),
    (now, new): (&Config, &AccessRule),
) -> bool {
    for source in before
        .sources
        .iter()
        .filter(|it| old.covers_source(&it.name))
    {
        let mut twins = now
            .sources
            .iter()
            .filter(|it| it.dsn == source.dsn)
            .peekable();
        if twins.peek().is_some() && !twins.any(|it| new.covers_source(&it.name)) {
            return false;
        }
    }
    for client in before
        .clients
        .iter()
        .filter(|it| old.covers_client(Some(&it.name)))
    {
        let renamed = now.clients.iter().find(|it| it.token.0 == client.token.0);
        if renamed.is_some_and(|it| !new.covers_client(Some(&it.name))) {
            return false;
        }
    }
    true
}
