//! `query_fleet`, which the hub's `fanout` answers.

use super::declaration::{Hints, ValueType};
use super::tool::{Argument, Family, PARAMS, Role, SQL, Tool};

pub static TOOL: Tool = Tool {
    name: "query_fleet",
    description: "Run one read-only SQL statement at every agent that has this source. The first column is the \
        agent. If truncated is true, agents or rows are missing, and the result lists which.",
    arguments: &[
        Argument::required(
            "source_name",
            ValueType::Text,
            "The part after AGENT/ in list_sources",
        )
        .with_role(Role::Source),
        SQL,
        PARAMS,
        Argument::optional(
            "agents",
            ValueType::Text,
            "Agent ids, separated by commas; * is any text",
        ),
    ],
    hints: Hints::READS,
    family: Family::Fleet,
    run: None,
};
