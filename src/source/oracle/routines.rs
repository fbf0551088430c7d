//! Procedures and functions, from the `ALL_` views that every account can read.

use oracledb::Row;

use super::catalog::{HOME, number, qualify, text};
use super::session::Session;
use crate::error::Result;
use crate::source::driver::Visit;
use crate::source::schema::{Mode, Name, Parameter, Routine};

/// A package's routine is named `PACKAGE.ROUTINE`, so one with a dot in its own name is left out.
pub fn scan_routines(session: &Session, home: &str, visit: Visit<'_, Routine>) -> Result<()> {
    let sql = format!(
        "SELECT p.owner, p.object_name, p.procedure_name, p.subprogram_id,
           a.position, a.argument_name, a.data_type, a.in_out, a.defaulted
         FROM all_procedures p
         JOIN all_users u ON u.username = p.owner
         LEFT JOIN all_arguments a ON a.owner = p.owner AND a.object_id = p.object_id
           AND a.subprogram_id = p.subprogram_id AND a.data_level = 0
         WHERE (u.oracle_maintained = 'N' OR p.owner = {HOME}) AND p.object_name NOT LIKE '%.%'
           AND (p.object_type IN ('PROCEDURE', 'FUNCTION') OR p.object_type = 'PACKAGE' AND p.procedure_name IS NOT NULL)
         ORDER BY CASE WHEN p.owner = {HOME} THEN 0 ELSE 1 END, p.owner, p.object_name, p.procedure_name,
           p.subprogram_id, a.position"
    );
    let mut current: Option<Routine> = None;
    let mut current_overload = None;
    for row in session.rows(&sql, &[])? {
        let row = row?;
        let name = read_routine_name(&row, home);
        let overload = number(&row, "subprogram_id");
        let is_finished =
            |routine: &mut Routine| routine.name != name || current_overload != overload;
        if let Some(done) = current.take_if(is_finished)
            && visit(done).is_break()
        {
            return Ok(());
        }
        current_overload = overload;
        let routine = current.get_or_insert_with(|| Routine {
            name,
            ..Routine::default()
        });
        add_parameter(routine, &row);
    }
    if let Some(last) = current {
        _ = visit(last);
    }
    Ok(())
}

fn read_routine_name(row: &Row, home: &str) -> Name {
    let parts = [text(row, "object_name"), text(row, "procedure_name")];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    qualify(text(row, "owner"), parts.join("."), home)
}

/// Position 0 is a function's result.
fn add_parameter(routine: &mut Routine, row: &Row) {
    // Before 18c a routine without parameters has one row without a type.
    let Some(data_type) = text(row, "data_type") else {
        return;
    };
    if number(row, "position") == Some(0) {
        routine.is_function = true;
        routine.returns = Some(data_type);
        return;
    }
    let mode = match text(row, "in_out").as_deref() {
        Some("OUT") => Mode::Out,
        Some("IN/OUT") => Mode::InOut,
        _ => Mode::In,
    };
    routine.parameters.push(Parameter {
        name: text(row, "argument_name").unwrap_or_default(),
        data_type,
        mode,
        has_default: text(row, "defaulted").as_deref() == Some("Y"),
    });
}
