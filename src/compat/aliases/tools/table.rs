//! What each `db_*` tool declares, and how its arguments are read.

use super::{DEFAULT_LIMIT, Request, admin};
use crate::error::{Error, Result};
use crate::gateway::Gateway;
use crate::mcp::Answer;
use crate::mcp::Arguments;
use crate::mcp::Declaration;
use crate::mcp::Revision;
use crate::mcp::{Object, quoted};
use crate::rows::Layout;

pub struct Tool {
    name: &'static str,
    description: &'static str,
    /// Each is a name and the members of its schema.
    arguments: &'static [(&'static str, &'static str)],
    /// How many of the first arguments are required.
    required: usize,
    /// The annotations that are true.
    hints: &'static [&'static str],
    action: Action,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    ListAliases,
    Query,
    ListCollections,
    Status,
    Add,
    Remove,
}

const HINTS: [&str; 4] = ["readOnly", "destructive", "idempotent", "openWorld"];
const TEXT: &str = r#""type":"string""#;
const ALIAS: (&str, &str) = (
    "database_alias",
    r#""type":"string","description":"From db_list_aliases""#,
);

static TOOLS: &[Tool] = &[
    Tool {
        name: "db_list_aliases",
        description: "List the databases, each with its alias and type.",
        arguments: &[],
        required: 0,
        hints: &["readOnly", "idempotent"],
        action: Action::ListAliases,
    },
    Tool {
        name: "db_execute_query",
        description: "Run one SQL statement, or find documents in a MongoDB collection. Writes and DDL are \
            refused unless db_security_status allows them. If truncated is true, raise limit or narrow the query.",
        arguments: &[
            ALIAS,
            (
                "query",
                r#""anyOf":[{"type":"string"},{"type":"object"}],"description":"SQL, or a MongoDB filter that is not empty""#,
            ),
            (
                "params",
                r#""type":"string","description":"Values for %(name)s or :name placeholders, as a JSON object""#,
            ),
            (
                "collection",
                r#""type":"string","description":"Required on MongoDB""#,
            ),
            (
                "oracle_schema",
                r#""type":"string","description":"The current schema, on Oracle""#,
            ),
            (
                "limit",
                r#""type":"integer","default":10,"description":"Most rows to return""#,
            ),
        ],
        required: 2,
        hints: &["destructive", "openWorld"],
        action: Action::Query,
    },
    Tool {
        name: "db_list_collections",
        description: "List the collections of a MongoDB database.",
        arguments: &[ALIAS],
        required: 1,
        hints: &["readOnly", "idempotent", "openWorld"],
        action: Action::ListCollections,
    },
    Tool {
        name: "db_security_status",
        description: "Show whether writes and DDL are allowed, and the most rows that a query can return.",
        arguments: &[],
        required: 0,
        hints: &["readOnly", "idempotent"],
        action: Action::Status,
    },
    Tool {
        name: "db_add_database",
        description: "Add or replace an alias. Its secret is named by a variable or a file that the operator has \
            permitted. A SQL server needs host, port, user, dbname and a password; mongo needs dbname and a URI.",
        arguments: &[
            ("alias", TEXT),
            (
                "db_type",
                r#""type":"string","description":"postgres, mysql, oracle, mongo, mssql, firebird or sqlite""#,
            ),
            ("host", TEXT),
            ("port", r#""type":"integer""#),
            ("user", TEXT),
            (
                "dbname",
                r#""type":"string","description":"The database, Oracle service or SQLite path""#,
            ),
            ("password_env", TEXT),
            ("password_file", TEXT),
            ("uri_env", TEXT),
            ("uri_file", TEXT),
        ],
        required: 2,
        hints: &["idempotent"],
        action: Action::Add,
    },
    Tool {
        name: "db_remove_database",
        description: "Remove an alias. The database itself is not touched.",
        arguments: &[("alias", TEXT)],
        required: 1,
        hints: &["destructive", "idempotent"],
        action: Action::Remove,
    },
];

pub fn find(gateway: &Gateway, name: &str) -> Option<&'static Tool> {
    TOOLS
        .iter()
        .find(|tool| tool.name == name && tool.is_offered(gateway))
}

pub fn list(gateway: &Gateway, revision: Revision) -> Vec<String> {
    TOOLS
        .iter()
        .filter(|tool| tool.is_offered(gateway))
        .map(|tool| tool.declaration(revision))
        .collect()
}

impl Tool {
    pub async fn call(
        &self,
        gateway: &Gateway,
        revision: Revision,
        arguments: Object<'_>,
    ) -> Result<Answer> {
        // A structured result comes twice, and the two share the cap.
        let is_structured = revision >= Revision::Jun2025;
        let copies = 1 + usize::from(is_structured);
        let arguments = Arguments(arguments);
        let names: Vec<_> = self.arguments.iter().map(|(name, _)| *name).collect();
        let gateway = &gateway.with_warning(arguments.ignored(&names));
        match self.run(gateway, &arguments, copies).await {
            Ok(json) if is_structured => Ok(Answer::structured(json)),
            Ok(json) => Ok(json.into()),
            Err(error) => Err(error.after(&format!("Error executing tool {}", self.name))),
        }
    }

    async fn run(
        &self,
        gateway: &Gateway,
        arguments: &Arguments<'_>,
        copies: usize,
    ) -> Result<String> {
        let sharing = |alias: &str| {
            let max_bytes = gateway.result_bytes(super::source(gateway, alias)?);
            Ok::<_, Error>(gateway.with_result_bytes(max_bytes / copies))
        };
        match self.action {
            Action::ListAliases => Ok(super::list_aliases(
                gateway,
                gateway.config().limits.max_result_bytes / copies,
            )),
            Action::Query => {
                let alias = &arguments.required_text(ALIAS.0)?;
                let query = arguments.query()?;
                let params = arguments.json("params");
                if params
                    .as_ref()
                    .is_some_and(|json| json.trim_start().starts_with('['))
                {
                    return Err(Error::invalid(
                        r#"params must be an object, such as {"id": 7} for %(id)s"#,
                    ));
                }
                let (collection, schema) = (
                    arguments.text("collection")?,
                    arguments.text("oracle_schema")?,
                );
                let request = Request {
                    alias,
                    query: &query,
                    params: params.as_deref(),
                    collection: collection.as_deref(),
                    oracle_schema: schema.as_deref(),
                    limit: arguments.integer("limit")?.unwrap_or(DEFAULT_LIMIT),
                    layout: Layout::Objects,
                };
                super::execute_query(&sharing(alias)?, request).await
            }
            Action::ListCollections => {
                let alias = &arguments.required_text(ALIAS.0)?;
                super::list_collections(&sharing(alias)?, alias).await
            }
            Action::Status => Ok(super::security_status(Some(gateway))),
            Action::Add => Ok(super::warned(gateway, &admin::add(arguments).await?)),
            Action::Remove => Ok(super::warned(gateway, &admin::remove(arguments).await?)),
        }
    }

    fn is_offered(&self, gateway: &Gateway) -> bool {
        !matches!(self.action, Action::Add | Action::Remove) || admin::is_offered(gateway)
    }

    fn declaration(&self, revision: Revision) -> String {
        let hints = HINTS.map(|hint| format!(r#""{hint}Hint":{}"#, self.hints.contains(&hint)));
        let declaration = Declaration {
            name: self.name,
            description: self.description,
            properties: self
                .arguments
                .iter()
                .map(|(name, schema)| format!(r#""{name}":{{{schema}}}"#))
                .collect(),
            required: self
                .arguments
                .iter()
                .take(self.required)
                .map(|(name, _)| quoted(name))
                .collect(),
            hints: &hints.join(","),
        };
        declaration.json(revision)
    }
}
