//! The session's variables: what they were at login, and what each transaction sets.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::assignments::Assignment;
use crate::encoding::Encoding;
use crate::source::product::{self, Product};

/// The server's timeout comes just after ours, because some functions answer it with a value and no error.
pub const TIMEOUT_MARGIN: Duration = Duration::from_millis(20);

/// These variables change what a query gives. The account or `init_connect` may have set them, and a reset forgets that.
const KEPT: [&str; 7] = [
    "time_zone",
    "lc_time_names",
    "div_precision_increment",
    "default_week_format",
    "max_sort_length",
    "max_join_size",
    "block_encryption_mode",
];
/// For how long MySQL 8 gives the same estimate of a table's rows. It is a day, in which a new table seems empty.
const STATISTICS_AGE: &str = "information_schema_stats_expiry";
const TIMEOUTS: [&str; 4] = [
    "max_execution_time",
    "max_statement_time",
    "lock_wait_timeout",
    "innodb_lock_wait_timeout",
];
/// Limits whose defaults cut ordinary answers. Any other value is the choice of the server's owner, and stays. Ours
/// still end a runaway query, and its warning is passed on.
const RAISED: [RaisedLimit; 4] = [
    RaisedLimit {
        name: "max_recursive_iterations",
        default: 1000,
        ours: 100_000,
    },
    RaisedLimit {
        name: "cte_max_recursion_depth",
        default: 1000,
        ours: 100_000,
    },
    RaisedLimit {
        name: "group_concat_max_len",
        default: 1024,
        ours: 1 << 20,
    },
    RaisedLimit {
        name: "max_error_count",
        default: 64,
        ours: 1024,
    },
];

/// A variable that is set to `ours` if it has the server's `default`.
struct RaisedLimit {
    name: &'static str,
    default: u64,
    ours: u64,
}

/// What the server and the session were like at login.
#[derive(Clone)]
pub struct Variables {
    at_login: BTreeMap<String, String>,
    /// What the DSN sets.
    assignments: Vec<Assignment>,
    /// The source's encoding, for text that the server takes for latin1.
    pub encoding: Option<Encoding>,
    /// The session's time zone, in words.
    pub zone: String,
}

/// What a transaction is for, which decides its settings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// The server stops after `max_rows`, unless the statement has a LIMIT of its own.
    Read {
        max_rows: usize,
        partial_dates: PartialDates,
    },
    Catalog,
    /// In strict mode, so that a value that does not fit is an error and is not cut.
    Write,
    /// A write that stores a routine or a trigger, and the session's `sql_mode` with it.
    Define,
}

/// How a read treats dates whose month or day is 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PartialDates {
    /// As the server's `sql_mode` says.
    AsConfigured,
    /// NO_ZERO_IN_DATE is left out of the mode.
    Keep,
}

/// Which of the two products a server is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavor {
    MySql,
    MariaDb,
}

impl Access {
    pub fn max_rows(self) -> u64 {
        if let Self::Read { max_rows, .. } = self {
            max_rows as u64
        } else {
            u64::MAX
        }
    }
}

impl Variables {
    pub fn new(encoding: Option<Encoding>, assignments: Vec<Assignment>) -> Self {
        Self {
            at_login: BTreeMap::new(),
            assignments,
            encoding,
            zone: String::new(),
        }
    }

    /// The statement that makes the DSN's settings. It runs before [`Self::query`], which reads most of them back.
    pub fn build_assignments(&self) -> Option<String> {
        let show = |Assignment { name, literal }: &Assignment| format!("{name}={literal}");
        let list: Vec<_> = self.assignments.iter().map(show).collect();
        (!list.is_empty()).then(|| format!("SET {}", list.join(", ")))
    }

    /// Asks for the variables at login. Its rows are for [`Self::learn`].
    pub fn query() -> String {
        let names = [
            &[
                "version",
                "sql_mode",
                "lower_case_table_names",
                STATISTICS_AGE,
            ][..],
            &KEPT,
            &TIMEOUTS,
            &RAISED.map(|limit| limit.name),
        ]
        .concat();
        format!(
            "SET sql_select_limit = 100; SHOW SESSION VARIABLES WHERE Variable_name IN ('{}')",
            names.join("', '")
        )
    }

    pub fn learn(&mut self, row: [Option<String>; 2]) {
        let [name, value] = row.map(Option::unwrap_or_default);
        // Each is written back into a statement.
        self.at_login.insert(name, value.replace(['\'', '\\'], ""));
    }

    /// Takes the one row of [`Self::build_opening`].
    pub fn learn_zone(&mut self, row: [Option<String>; 2]) {
        let [system_zone, offset] = row.map(Option::unwrap_or_default);
        let sign = if offset.starts_with('-') { "" } else { "+" };
        let offset = offset.rsplit_once(':').unwrap_or_default().0;
        self.zone = match self.get("time_zone") {
            "SYSTEM" | "UTC" if system_zone == "UTC" => "UTC".into(),
            "SYSTEM" => {
                format!("the server's own ({system_zone}), which is UTC{sign}{offset} today")
            }
            fixed if fixed.starts_with(['+', '-']) => format!("UTC{fixed}"),
            name => format!("{name}, which is UTC{sign}{offset} today"),
        };
    }

    /// The statements that start a transaction.
    pub fn build_opening(&self, access: Access, deadline: Instant) -> String {
        let mode = self.choose_mode(access);
        let mut script = format!(
            "SET NAMES utf8mb4, sql_mode='{mode}', sql_select_limit={}",
            access.max_rows()
        );
        if self.encoding.is_some() && access != Access::Catalog {
            // Each column then comes as it is stored, labelled with its own character set.
            script += ", character_set_results=NULL";
        }
        if access == Access::Catalog && self.at_login.contains_key(STATISTICS_AGE) {
            script += &format!(", {STATISTICS_AGE}=0");
        }
        let limits = self.raised().chain(self.timeouts(deadline));
        for (name, value) in self.kept().chain(limits) {
            script += &format!(", {name}={value}");
        }
        for Assignment { name, literal } in &self.assignments {
            // The catalog's queries are written for the usual collation.
            if access != Access::Catalog && !self.at_login.contains_key(*name) {
                script += &format!(", {name}={literal}");
            }
        }
        script += ";SELECT @@system_time_zone, TIMEDIFF(NOW(), UTC_TIMESTAMP());";
        if matches!(access, Access::Read { .. } | Access::Catalog) {
            // For the session, since DDL first commits the transaction. Under SERIALIZABLE a read would lock rows.
            script += "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY;";
        }
        script + "START TRANSACTION"
    }

    pub fn has_mode(&self, mode: &str) -> bool {
        self.get("sql_mode").split(',').any(|it| it == mode)
    }

    /// Whether two names of tables, or of databases, are the same to this server.
    pub fn is_same_table_name(&self, one: &str, other: &str) -> bool {
        let ignores_case = matches!(self.get("lower_case_table_names"), "1" | "2");
        one == other || (ignores_case && one.to_lowercase() == other.to_lowercase())
    }

    pub fn is_mariadb(&self) -> bool {
        self.get("version").contains("MariaDB")
    }

    pub fn flavor(&self) -> Flavor {
        if self.is_mariadb() {
            Flavor::MariaDb
        } else {
            Flavor::MySql
        }
    }

    pub fn product(&self) -> Product {
        match self.flavor() {
            Flavor::MariaDb => product::MARIADB,
            Flavor::MySql => product::MYSQL,
        }
    }

    /// The version without its suffix, such as `10.11.6`.
    pub fn version(&self) -> &str {
        self.get("version").split('-').next().unwrap_or_default()
    }

    pub fn has_expression_indexes(&self) -> bool {
        !self.is_mariadb() && self.is_at_least([8, 0, 13])
    }

    /// Whether the catalog lies in tables of its own, so that reading it opens no others.
    pub fn has_data_dictionary(&self) -> bool {
        !self.is_mariadb() && self.is_at_least([8, 0, 11])
    }

    /// The catalog's test that the planner may use an index.
    pub fn test_index_is_used(&self) -> &'static str {
        if self.has_data_dictionary() {
            "IS_VISIBLE = 'YES'"
        } else if self.is_mariadb() && self.is_at_least([10, 6, 0]) {
            "IGNORED = 'NO'"
        } else {
            "1"
        }
    }

    /// Whether an account sees the triggers of a table that it may write, even without the TRIGGER privilege.
    pub fn lists_triggers_to_writers(&self) -> bool {
        self.is_mariadb() && self.is_at_least([10, 11, 0])
    }

    /// The `sql_mode` of a transaction.
    fn choose_mode(&self, access: Access) -> String {
        let own = self.get("sql_mode");
        match access {
            Access::Catalog => String::new(),
            Access::Write => format!("{own},STRICT_ALL_TABLES")
                .trim_start_matches(',')
                .into(),
            Access::Read {
                partial_dates: PartialDates::Keep,
                ..
            } => {
                let is_kept = |mode: &&str| !["NO_ZERO_IN_DATE", "TRADITIONAL"].contains(mode);
                own.split(',').filter(is_kept).collect::<Vec<_>>().join(",")
            }
            Access::Read { .. } | Access::Define => own.into(),
        }
    }

    fn is_at_least(&self, version: [u32; 3]) -> bool {
        self.version()
            .split('.')
            .map(|part| part.parse().unwrap_or(0))
            .ge(version)
    }

    fn get(&self, name: &str) -> &str {
        self.at_login.get(name).map_or("", String::as_str)
    }

    fn kept(&self) -> impl Iterator<Item = (&str, String)> {
        KEPT.into_iter()
            .filter_map(|name| match self.at_login.get(name)? {
                number if number.parse::<u64>().is_ok() => Some((name, number.clone())),
                text => Some((name, format!("'{text}'"))),
            })
    }

    fn raised(&self) -> impl Iterator<Item = (&str, String)> {
        RAISED.into_iter().filter_map(|limit| {
            let RaisedLimit {
                name,
                default,
                ours,
            } = limit;
            let theirs: u64 = self.get(name).parse().ok()?;
            // From MySQL 8.0 on, it takes a privilege to set this one, whose default is ours.
            let may_set =
                name != "max_error_count" || self.is_mariadb() || self.version().starts_with("5.");
            let value = if theirs == default { ours } else { theirs };
            may_set.then(|| (name, value.to_string()))
        })
    }

    /// The account's own limits are never loosened.
    fn timeouts(&self, deadline: Instant) -> impl Iterator<Item = (&str, String)> {
        let left = deadline.saturating_duration_since(Instant::now()) + TIMEOUT_MARGIN;
        let millis = left.as_millis() as f64;
        TIMEOUTS.into_iter().filter_map(move |name| {
            let theirs: f64 = self.get(name).parse().ok()?;
            // For a statement, zero means that it has no limit.
            let statement_limit = if theirs == 0.0 { f64::INFINITY } else { theirs };
            let limit = match name {
                "max_execution_time" => statement_limit.min(millis),
                "max_statement_time" => statement_limit.min(millis / 1000.0),
                // A wait for a lock gets half of the time, in whole seconds.
                _ => theirs.min((millis / 2000.0).floor().max(1.0)),
            };
            Some((name, limit.to_string()))
        })
    }
}
