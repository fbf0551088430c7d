//! `execute_write`: its arguments, and the shape of its result.

use std::fmt::Write;

use super::arguments::Arguments;
use crate::error::{Error, Result};
use crate::gateway::{Executed, Gateway, Query};

/// For the fields around the rows, with the longest numbers.
const FRAME_BYTES: usize = 216;

pub async fn execute(
    gateway: &Gateway,
    source: Option<&str>,
    arguments: &Arguments<'_>,
) -> Result<String> {
    let is_dry_run = arguments.flag("dry_run")?;
    let (sql, params) = (&arguments.required_text("query")?, arguments.params()?);
    // Ignored like any other unknown argument or unused value, one of these would commit what was meant as a trial.
    let is_misspelt = arguments
        .0
        .keys()
        .any(|name| name != "dry_run" && is_like_dry_run(name));
    let is_misplaced = params
        .names()
        .find(|name| is_like_dry_run(name))
        .is_some_and(|name| !sql.contains(name));
    if is_misspelt || is_misplaced {
        return Err(Error::invalid(
            "nothing ran. Write the argument as dry_run, beside query and not in params",
        ));
    }
    let configs = gateway
        .source_configs()
        .filter(|config| source.is_none_or(|name| [&*config.name, ""].contains(&name)));
    let max_bytes = configs
        .map(|config| gateway.result_bytes(config))
        .min()
        .unwrap_or_default();
    let gateway = gateway.with_result_bytes(max_bytes.saturating_sub(FRAME_BYTES));
    let query = Query {
        source,
        sql,
        params,
        ..Query::default()
    };
    let (
        Executed {
            table,
            affected,
            indirect,
        },
        passed_bound,
    ) = gateway.execute_guarded(query, is_dry_run).await?;

    let affected = affected.map_or("null".into(), |rows| rows.to_string());
    let mut text = format!(
        r#"{{"rows_affected":{affected},"committed":{}"#,
        !is_dry_run
    );
    if indirect > 0 {
        let _ = write!(text, r#","other_rows_affected":{indirect}"#);
    }
    if is_dry_run {
        text += r#","dry_run":true"#;
    }
    if let Some(bound) = passed_bound {
        let _ = write!(
            text,
            r#","warning":"More than max_affected_rows ({bound}): a real run would be rolled back.""#
        );
    }
    if table.columns_json() == "[]" {
        return Ok(text + &table.closing_members() + "}");
    }
    let rows = table
        .advising(
            "Query the row to see it all.",
            "Do not repeat the write for the rest.",
        )
        .into_compact();
    Ok(text + "," + &rows[1..])
}

fn is_like_dry_run(name: &str) -> bool {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .map(|c| c.to_ascii_lowercase())
        .eq("dryrun".chars())
}
