//! The built-in tools: what each declares, and which gateway call it makes.

use std::fmt::Write;

use super::answer::Answer;
use super::arguments::Arguments;
use super::codec::{Object, quoted};
use super::custom_tools;
use super::revision::Revision;
use crate::config::ResultFormat;
use crate::error::Result;
use crate::gateway::{Gateway, Listing, Procedure, Query, SourceOffer, Subject};
use crate::rows::Layout;

pub struct Tool {
    name: &'static str,
    description: &'static str,
    arguments: &'static [Argument],
    action: Action,
}

/// A tool as `tools/list` gives it. The lists hold JSON text.
pub struct Declaration<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub properties: Vec<String>,
    pub required: Vec<String>,
    /// The members of `annotations`.
    pub hints: &'a str,
}

struct Argument {
    name: &'static str,
    json_type: &'static str,
    description: &'static str,
    need: Need,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Required,
    Optional,
    WithSeveralSources,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    ListSources,
    Query,
    List(Subject),
    Describe,
    Call,
    Write,
}

pub const READS: &str = r#""readOnlyHint":true,"openWorldHint":false"#;
const MAY_WRITE: &str = r#""readOnlyHint":false,"openWorldHint":false"#;
const DESTROYS: &str = r#""readOnlyHint":false,"destructiveHint":true,"openWorldHint":false"#;

const SOURCE: Argument = argument(
    "source_name",
    "string",
    "From list_sources",
    Need::WithSeveralSources,
);
const SEARCH: Argument = argument(
    "search",
    "string",
    "Words in names, columns or comments",
    Need::Optional,
);
/// Declared as text, since some models never see an object without fixed properties. An object works too.
const PARAMS: Argument = argument(
    "params",
    "string",
    r#"Values for :name placeholders, as JSON: {"id":7}"#,
    Need::Optional,
);
const SQL: Argument = argument(
    "query",
    "string",
    "SQL in the source's dialect",
    Need::Required,
);
const OFFSET: Argument = argument("offset", "integer", "A next_offset", Need::Optional);

// Every byte here is in the model's context on every turn, so the wording is terse.
static TOOLS: &[Tool] = &[
    Tool {
        name: "list_sources",
        description: "List the databases, each with its engine (the SQL dialect) and description.",
        arguments: &[OFFSET],
        action: Action::ListSources,
    },
    Tool {
        name: "query_database",
        description: "Run one read-only SQL statement. Results are capped, so filter and aggregate in SQL. \
            Decimals and very large integers come as exact strings.",
        arguments: &[
            SOURCE,
            SQL,
            PARAMS,
            argument("limit", "integer", "Most rows to return", Need::Optional),
            argument(
                "offset",
                "integer",
                "Rows to skip; use with ORDER BY",
                Need::Optional,
            ),
        ],
        action: Action::Query,
    },
    Tool {
        name: "list_tables",
        description: "List or search tables, with keys, row estimates and comments.",
        arguments: &[SOURCE, SEARCH, OFFSET],
        action: Action::List(Subject::Tables),
    },
    Tool {
        name: "describe_table",
        description: "Show a table's or view's columns, keys, indexes and comments.",
        arguments: &[
            SOURCE,
            argument(
                "table_name",
                "string",
                "name or schema.name",
                Need::Required,
            ),
            OFFSET,
        ],
        action: Action::Describe,
    },
    Tool {
        name: "list_views",
        description: "List or search views, with their columns.",
        arguments: &[SOURCE, SEARCH, OFFSET],
        action: Action::List(Subject::Views),
    },
    Tool {
        name: "list_procedures",
        description: "List or search stored procedures and functions, with their parameters.",
        arguments: &[SOURCE, SEARCH, OFFSET],
        action: Action::List(Subject::Procedures),
    },
    Tool {
        name: "execute_procedure",
        description: "Run a stored procedure or API operation from list_procedures. It may change data.",
        arguments: &[
            SOURCE,
            argument(
                "procedure_name",
                "string",
                "From list_procedures",
                Need::Required,
            ),
            argument(
                "params",
                "string",
                r#"Values by parameter name, as JSON: {"id":7}"#,
                Need::Optional,
            ),
        ],
        action: Action::Call,
    },
    Tool {
        name: "execute_write",
        description: "Run and commit one statement that changes a writable source. UPDATE and DELETE need a \
            WHERE. A change to too many rows is rolled back.",
        arguments: &[
            SOURCE,
            SQL,
            PARAMS,
            argument(
                "dry_run",
                "boolean",
                "Count the rows, then roll back",
                Need::Optional,
            ),
        ],
        action: Action::Write,
    },
];

/// A hub answers it, so it has no action of its own here.
static FLEET: Tool = Tool {
    name: "query_fleet",
    description: "Run one read-only SQL statement at every agent that has this source. The first column is the \
        agent. If truncated is true, agents or rows are missing, and the result lists which.",
    arguments: &[
        argument(
            "source_name",
            "string",
            "The part after AGENT/ in list_sources",
            Need::Required,
        ),
        SQL,
        PARAMS,
        argument(
            "agents",
            "string",
            "Agent ids, separated by commas; * is any text",
            Need::Optional,
        ),
    ],
    action: Action::Query,
};

pub fn is_built_in(name: &str) -> bool {
    find(name).is_some()
}

pub fn find(name: &str) -> Option<&'static Tool> {
    TOOLS.iter().find(|tool| tool.name == name)
}

/// The declarations, as the items of a JSON array.
pub fn list(gateway: &Gateway, revision: Revision) -> String {
    let several_sources = gateway.sources().nth(1).is_some();
    let custom = gateway
        .custom_tools()
        .map(|tool| custom_tools::declaration(tool, revision));
    #[cfg(feature = "sqlite")]
    if gateway.config().server.lists_db_tools {
        return crate::compat::aliases::tools::list(gateway, revision)
            .into_iter()
            .chain(custom)
            .collect::<Vec<_>>()
            .join(",");
    }
    let mut offer = gateway.offer();
    offer.queries |= gateway.config().is_unconfigured;
    built_in(offer, revision, several_sources)
        .chain(custom)
        .collect::<Vec<_>>()
        .join(",")
}

/// The same for a hub.
pub fn fleet_tools(offer: SourceOffer, revision: Revision) -> String {
    built_in(offer, revision, true)
        .chain([FLEET.declaration(revision, true)])
        .collect::<Vec<_>>()
        .join(",")
}

fn built_in(
    offer: SourceOffer,
    revision: Revision,
    several_sources: bool,
) -> impl Iterator<Item = String> {
    let offered = TOOLS.iter().filter(move |tool| match tool.action {
        Action::Call => offer.calls,
        Action::Write => offer.writes,
        _ => offer.queries,
    });
    offered.map(move |tool| tool.declaration(revision, several_sources))
}

pub fn layout(gateway: &Gateway) -> Layout {
    match gateway.result_format() {
        ResultFormat::Compact => Layout::Arrays,
        ResultFormat::Objects => Layout::Objects,
    }
}

impl Tool {
    /// The warning for the arguments that this tool does not take.
    pub fn ignored(&self, arguments: &Arguments<'_>) -> Option<String> {
        arguments.ignored(
            &self
                .arguments
                .iter()
                .map(|argument| argument.name)
                .collect::<Vec<_>>(),
        )
    }

    pub async fn call(&self, gateway: &Gateway, arguments: Object<'_>) -> Result<Answer> {
        let arguments = Arguments(arguments);
        gateway.require_sources()?;
        let gateway = &gateway.with_warning(self.ignored(&arguments));
        let source = arguments.text(SOURCE.name)?;
        let source = source.as_deref();
        let offset = || {
            arguments
                .count(OFFSET.name, 0)
                .map(Option::unwrap_or_default)
        };
        let layout = layout(gateway);
        Ok(match self.action {
            Action::ListSources => gateway.list_sources(offset()?).into(),
            Action::Query => {
                let (sql, params) = (&arguments.query()?, arguments.params()?);
                let query = Query {
                    source,
                    sql,
                    params,
                    limit: arguments.count("limit", 1)?,
                    offset: offset()?,
                    layout,
                    ..Query::default()
                };
                Answer::rows(gateway.query(query).await?, layout)
            }
            Action::Call => {
                let (name, params) = (
                    &arguments.required_text("procedure_name")?,
                    arguments.params()?,
                );
                Answer::rows(
                    gateway
                        .call(Procedure {
                            source,
                            name,
                            params,
                            layout,
                        })
                        .await?,
                    layout,
                )
            }
            Action::Write => super::write::execute(gateway, source, &arguments)
                .await?
                .into(),
            Action::List(subject) => {
                let search = &arguments.text(SEARCH.name)?.unwrap_or_default();
                gateway
                    .list(Listing {
                        source,
                        subject,
                        search,
                        offset: offset()?,
                    })
                    .await?
                    .into()
            }
            Action::Describe => gateway
                .describe_table(source, &arguments.required_text("table_name")?, offset()?)
                .await?
                .into(),
        })
    }

    fn declaration(&self, revision: Revision, several_sources: bool) -> String {
        let (mut properties, mut required) = (Vec::new(), Vec::new());
        for Argument {
            name,
            json_type,
            description,
            need,
        } in self.arguments
        {
            properties.push(format!(
                r#""{name}":{{"type":"{json_type}","description":{}}}"#,
                quoted(description)
            ));
            if *need == Need::Required || (*need == Need::WithSeveralSources && several_sources) {
                required.push(quoted(name));
            }
        }
        let Self {
            name,
            description,
            action,
            ..
        } = self;
        let hints = match action {
            Action::Call => MAY_WRITE,
            Action::Write => DESTROYS,
            _ => READS,
        };
        Declaration {
            name,
            description,
            properties,
            required,
            hints,
        }
        .json(revision)
    }
}

impl Declaration<'_> {
    pub fn json(&self, revision: Revision) -> String {
        let Self {
            name,
            description,
            properties,
            required,
            hints,
        } = self;
        let mut json = format!(r#"{{"name":"{name}","description":{}"#, quoted(description));
        let _ = write!(
            json,
            r#","inputSchema":{{"type":"object","properties":{{{}}}"#,
            properties.join(",")
        );
        if !required.is_empty() {
            let _ = write!(json, r#","required":[{}]"#, required.join(","));
        }
        json.push('}');
        if revision >= Revision::Mar2025 {
            let _ = write!(json, r#","annotations":{{{hints}}}"#);
        }
        json + "}"
    }
}

const fn argument(
    name: &'static str,
    json_type: &'static str,
    description: &'static str,
    need: Need,
) -> Argument {
    Argument {
        name,
        json_type,
        description,
        need,
    }
}
