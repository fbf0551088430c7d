//! What the account may do, as SHOW GRANTS tells it.

use super::session::Session;
use crate::error::Result;

/// Privileges that change nothing.
const READING: [&str; 5] = [
    "USAGE",
    "SELECT",
    "SHOW VIEW",
    "SHOW DATABASES",
    "SHOW_ROUTINE",
];
/// With one of these on a table, the catalog shows its foreign keys. On MariaDB, SELECT is not enough.
const SEEING_KEYS: [&str; 5] = ["ALL PRIVILEGES", "INSERT", "UPDATE", "DELETE", "REFERENCES"];
/// The most lines that are held for whole databases. An account with more is taken to lack the others.
const MAX_DATABASES: usize = 1000;

/// The account's privileges, as far as they decide what can be counted and what the catalog hides.
#[derive(Default)]
pub struct Grants {
    /// The privileges that allow more than reading, in order.
    pub beyond_reading: std::collections::BTreeSet<String>,
    /// Whether it may read InnoDB's list of transactions.
    pub has_process: bool,
    /// The databases in which it sees every foreign key, as GRANT patterns.
    keyed_databases: Vec<String>,
    /// The databases in which it sees every trigger.
    triggered_databases: Vec<String>,
}

impl Grants {
    pub async fn read(session: &mut Session) -> Result<Self> {
        let mut grants = Self::default();
        session
            .for_each_row("SHOW GRANTS", &mut |[line]| {
                grants.add(&line.unwrap_or_default())
            })
            .await?;
        Ok(grants)
    }

    pub fn sees_all_keys(&self, database: &str) -> bool {
        matches_any(&self.keyed_databases, database)
    }

    pub fn sees_all_triggers(&self, database: &str) -> bool {
        matches_any(&self.triggered_databases, database)
    }

    /// The line's end can hold a password hash, and is never kept.
    fn add(&mut self, line: &str) {
        let grant = line.strip_prefix("GRANT ").unwrap_or_default();
        let Some((list, rest)) = grant.split_once(" ON ") else {
            return;
        };
        // A privilege may be followed by its columns, in brackets.
        let outside_brackets = list.split(['(', ')']).step_by(2);
        let privileges: Vec<_> = outside_brackets
            .flat_map(|part| part.split(','))
            .map(str::trim)
            .collect();
        let writing = privileges
            .iter()
            .filter(|name| !name.is_empty() && !READING.contains(name));
        self.beyond_reading
            .extend(writing.map(|name| name.to_string()));

        let has = |wanted: &[&str]| privileges.iter().any(|name| wanted.contains(name));
        let Some((database, _)) = rest.split_once(".* TO ") else {
            return;
        };
        self.has_process |= database == "*" && has(&["ALL PRIVILEGES", "PROCESS"]);
        let pattern = match database {
            "*" => "%".to_owned(),
            _ => database.trim_matches(['`', '"']).replace('\\', ""),
        };
        if has(&SEEING_KEYS) && self.keyed_databases.len() < MAX_DATABASES {
            self.keyed_databases.push(pattern.clone());
        }
        if has(&["ALL PRIVILEGES", "TRIGGER"]) && self.triggered_databases.len() < MAX_DATABASES {
            self.triggered_databases.push(pattern);
        }
    }
}

fn matches_any(patterns: &[String], database: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| match pattern.strip_suffix('%') {
            Some(prefix) => database.starts_with(prefix),
            None => pattern == database,
        })
}
