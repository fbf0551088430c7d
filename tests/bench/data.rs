//! The databases. Every value follows from a row's id, so each answer can be checked.

use serde_json::{Value, json};

use crate::support::{Scratch, postgres};

pub const ROWS: u64 = 20_000;
pub const COLUMNS: [&str; 5] = ["id", "tag", "measured", "taken_at", "remark"];
pub const ERP_TABLES: u64 = 5000;

/// A SQLite file by its path, or a database on the throwaway server.
pub enum Database {
    Sqlite(String),
    Postgres(postgres::Database),
}

impl Database {
    pub fn sqlite(files: &Scratch) -> Self {
        Self::Sqlite(files.sqlite("readings.db", &readings()))
    }

    pub fn postgres(server: &postgres::Server) -> Self {
        Self::Postgres(server.database(&readings()))
    }

    /// [`ERP_TABLES`] empty tables on each engine.
    pub fn erps(files: &Scratch, server: &postgres::Server) -> [Self; 2] {
        let script = erp_script(ERP_TABLES);
        // One transaction would take more locks than PostgreSQL has by default.
        [
            Self::Sqlite(files.sqlite("erp.db", &format!("BEGIN; {script} COMMIT;"))),
            Self::Postgres(server.database(&script)),
        ]
    }

    pub fn engine(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => "SQLite",
            Self::Postgres(_) => "PostgreSQL",
        }
    }

    pub fn dsn(&self) -> String {
        match self {
            Self::Sqlite(file) => file.clone(),
            Self::Postgres(database) => database.dsn(),
        }
    }
}

pub fn erp_script(tables: u64) -> String {
    (0..tables).map(erp_table).collect()
}

/// A SQLite file with the tables of [`erp_script`], for counts at which that script would take minutes.
///
/// Each `CREATE TABLE` scans the whole catalog. So each table's entry waits elsewhere until all are made.
pub fn huge_erp(files: &Scratch, tables: u64) -> String {
    let mut script = String::from(
        "PRAGMA writable_schema = ON; BEGIN; CREATE TEMP TABLE entries AS SELECT * FROM main.sqlite_schema;",
    );
    for number in 0..tables {
        script += &erp_table(number);
        script +=
            "INSERT INTO entries SELECT * FROM main.sqlite_schema; DELETE FROM main.sqlite_schema;";
    }
    script += "INSERT INTO main.sqlite_schema SELECT * FROM entries; COMMIT";
    files.sqlite("huge-erp.db", &script)
}

fn erp_table(number: u64) -> String {
    let columns: String = (0..18)
        .map(|n| format!(", field_{n} varchar(40)"))
        .collect();
    format!(
        "CREATE TABLE erp_{number:04} (id integer PRIMARY KEY, code_{number:04} integer{columns});\n"
    )
}

/// The query for `count` rows from id `first` on.
pub fn select(first: u64, count: u64) -> String {
    let filter = match count {
        1 => format!("id = {first}"),
        _ => format!("id BETWEEN {first} AND {} ORDER BY id", first + count - 1),
    };
    format!("SELECT {} FROM reading WHERE {filter}", COLUMNS.join(", "))
}

/// One row in ten holds an e-mail address, for masking to find.
pub fn row(id: u64) -> Value {
    row_with_address(id, &format!("operator{id}@example.com"))
}

pub fn masked_row(id: u64) -> Value {
    row_with_address(id, "***@***.***")
}

fn row_with_address(id: u64, address: &str) -> Value {
    let remark = match id % 10 {
        0 => format!("checked by {address}"),
        _ => format!("batch {} within tolerance", id / 50),
    };
    let taken_at = format!(
        "2025-03-03 {:02}:{:02}:{:02}",
        id / 3600,
        id / 60 % 60,
        id % 60
    );
    json!([
        id,
        format!("PT{}", 1000 + id % 200),
        (id % 977) as f64 + 0.25,
        taken_at,
        remark
    ])
}

/// The time is text because the three servers spell a timestamp in three ways.
fn readings() -> String {
    let tuple = |id| {
        row(id)
            .to_string()
            .replace('"', "'")
            .replace('[', "(")
            .replace(']', ")")
    };
    format!(
        "CREATE TABLE reading (id integer PRIMARY KEY, tag text, measured double precision, taken_at text, remark text);
         INSERT INTO reading VALUES {}; ANALYZE;",
        (0..ROWS).map(tuple).collect::<Vec<_>>().join(",")
    )
}
