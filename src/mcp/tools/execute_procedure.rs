//! `execute_procedure`

use super::answer::Answer;
use super::declaration::{Hints, ValueType};
use super::tool::{Argument, Family, Invocation, Role, SOURCE, Tool, choose_layout};
use crate::error::Result;

const NAME: Argument =
    Argument::required("procedure_name", ValueType::Text, "From list_procedures")
        .with_role(Role::Statement);

pub static TOOL: Tool = Tool {
    name: "execute_procedure",
    description: "Run a stored procedure or API operation from list_procedures. It may change data.",
    arguments: &[
        SOURCE,
        NAME,
        Argument::optional(
            "params",
            ValueType::Text,
            r#"Values by parameter name, as JSON: {"id":7}"#,
        ),
    ],
    hints: Hints::MAY_WRITE,
    family: Family::Standard {
        is_offered: |offer| offer.calls,
    },
    run: Some(|invocation| Box::pin(execute(invocation))),
};

async fn execute(invocation: &Invocation<'_>) -> Result<Answer> {
    let name = invocation.arguments.required_text(NAME.name)?;
    let params = invocation.arguments.params()?;
    let layout = choose_layout(invocation.call.caller());
    let table = invocation
        .open_source()?
        .run_routine(&name, &params, layout)
        .await?;
    Ok(Answer::rows(table.into_result(), layout))
}
