//! The settings, statistics, options and query texts of PostgreSQL that can hold a credential.

use super::mention::Mention;
use crate::query::Dialect::Postgres;
use crate::query::lexer::Lexer;
use crate::query::name::Name;

/// In the name of an extension's setting or of a foreign server's option, these suggest a secret.
const SECRET_WORDS: &str = "pass|pwd|secret|token|key|conn|cred|dsn|url";
/// Of the server's own settings, those with these endings hold a connection string or a shell command.
const SECRET_ENDINGS: &str = "conninfo|_command";
const HIDDEN_SETTING: &str = r#""setting":"(hidden)","reset_val":"(hidden)","boot_val":null"#;

/// Whether the setting with this lower-case name can hold a secret.
pub fn is_secret_setting(name: &str) -> bool {
    match name.split_once('.') {
        Some((_, own)) => SECRET_WORDS.split('|').any(|word| own.contains(word)),
        None => SECRET_ENDINGS
            .split('|')
            .any(|ending| name.ends_with(ending)),
    }
}

/// What stands in for `SHOW ALL`, if that is what `sql` is.
pub(super) fn replace_show_all(sql: &str) -> Option<String> {
    let mut lexer = Lexer::new(Postgres, sql);
    let shows_all = lexer.next_code()?.is("show")
        && Name::of(Postgres, lexer.next_code()?).matches("all")
        && lexer.next_code().is_none();
    shows_all.then(|| {
        format!(
            "SELECT name, CASE WHEN {} THEN '(hidden)' ELSE pg_catalog.current_setting(name) END AS setting, \
             short_desc AS description FROM pg_catalog.pg_settings",
            secret_setting_condition("name")
        )
    })
}

/// What stands in for a catalog.
pub(super) fn subquery(mention: &Mention) -> Option<String> {
    let Mention { schema, name, path } = mention;
    // An extension's view can be in any schema.
    let is_catalog = schema.is_none_or(|schema| schema.matches("pg_catalog"))
        || name.matches("pg_stat_statements");
    if !is_catalog {
        return None;
    }
    let list = match name.as_str() {
        // OFFSET keeps the planner from testing the query's conditions before this one.
        "pg_stats" => {
            return Some(format!(
                "SELECT * FROM {path} WHERE schemaname <> 'pg_catalog' OFFSET 0"
            ));
        }
        "pg_settings" => {
            return Some(overwrite_columns(
                path,
                &secret_setting_condition("s.name"),
                HIDDEN_SETTING,
            ));
        }
        "pg_stat_activity" | "pg_stat_statements" => {
            // The brackets keep this query from matching its own text.
            let sets_password =
                r"s.query ~* $$passwor[d]\s*(e?'|\$\D|u&)|'[^']*passwor[d]=|://[^/\s]*:\S*@$$";
            return Some(overwrite_columns(
                path,
                sets_password,
                r#""query":"(hidden)""#,
            ));
        }
        "pg_foreign_data_wrapper" => "fdwoptions",
        "pg_foreign_server" => "srvoptions",
        "pg_foreign_table" => "ftoptions",
        "pg_db_role_setting" => "setconfig",
        "pg_roles" => "rolconfig",
        "pg_user" => "useconfig",
        _ => return None,
    };
    let condition = format!("s.{list}::text ~* '{SECRET_WORDS}|program=|://'");
    Some(overwrite_columns(
        path,
        &condition,
        &format!(r#""{list}":"{{(hidden)}}""#),
    ))
}

/// Selects all of a catalog's columns, whatever the version, with the JSON `members` in the rows that meet the condition.
fn overwrite_columns(path: &str, condition: &str, members: &str) -> String {
    format!(
        "SELECT r.* FROM {path} s, pg_catalog.jsonb_populate_record(s, \
         CASE WHEN {condition} THEN '{{{members}}}' ELSE '{{}}' END::jsonb) r"
    )
}

/// [`is_secret_setting`] in SQL.
fn secret_setting_condition(column: &str) -> String {
    format!("{column} ~* '^[^.]*({SECRET_ENDINGS})$|[.].*({SECRET_WORDS})'")
}
