//! `db_list_aliases` and `db_list_collections`

use std::ops::ControlFlow;

use serde::Serialize;

use super::common::{self, ALIAS, Copies, FOR_ANY_CALLER, READS};
use crate::catalog::{Reader, Selection};
use crate::error::{Error, Result};
use crate::gateway::Call;
use crate::json::{self, Encoded, List, Members};
use crate::mcp::tools::{Answer, Hints, Invocation, Tool};
use crate::source::schema::{Depth, Relation};

const CUT_NOTE: &str = "The rest would pass max_result_bytes.";

pub static LIST_ALIASES: Tool = Tool {
    name: "db_list_aliases",
    description: "List the databases, each with its alias and type.",
    arguments: &[],
    hints: READS,
    family: FOR_ANY_CALLER,
    run: Some(|it| Box::pin(async { common::frame(&LIST_ALIASES, it, Ok(list_aliases(it))) })),
};

pub static LIST_COLLECTIONS: Tool = Tool {
    name: "db_list_collections",
    description: "List the collections of a MongoDB database.",
    arguments: &[ALIAS],
    hints: Hints {
        open_world: true,
        ..READS
    },
    family: FOR_ANY_CALLER,
    run: Some(|it| {
        Box::pin(async { common::frame(&LIST_COLLECTIONS, it, run_list_collections(it).await) })
    }),
};

/// An item of `aliases`.
#[derive(Serialize)]
struct AliasEntry<'a> {
    alias: &'a str,
    r#type: &'a str,
}

/// A list that has no pages, and is cut at the byte cap.
#[derive(Serialize)]
struct CutList {
    #[serde(flatten)]
    list: Members<&'static str, List>,
    #[serde(skip_serializing_if = "json::is_default")]
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

/// Reads bare names, up to the first that takes their length past `room`.
struct Names {
    names: Vec<String>,
    room: usize,
}

pub async fn list_collections(call: &Call<'_>, alias: &str, copies: Copies) -> Result<Answer> {
    let (access, db_type) = common::open(call, alias, copies)?;
    if db_type != "mongo" {
        return Err(Error::invalid(format!(
            "Alias '{alias}' is not a MongoDB database."
        )));
    }
    let max_bytes = access.max_result_bytes();
    let reader = Names {
        names: Vec::new(),
        room: max_bytes,
    };
    let reader = access.scan(reader).await.map_err(|error| {
        common::introduce(error, &format!("Failed to list collections for '{alias}'"))
    })?;
    let mut items = reader.names.iter().map(json::to_string);
    Ok(answer_with_list(call, "collections", &mut items, max_bytes))
}

async fn run_list_collections(invocation: &Invocation<'_>) -> Result<Answer> {
    let alias = invocation.arguments.required_text(ALIAS.name)?;
    list_collections(invocation.call, &alias, Copies::of(invocation)).await
}

fn list_aliases(invocation: &Invocation<'_>) -> Answer {
    let caller = invocation.call.caller();
    let max_bytes = Copies::of(invocation).share(caller.config().limits.max_result_bytes);
    let mut items = caller.sources().map(|policy| {
        json::to_string(&AliasEntry {
            alias: &policy.config().name,
            r#type: common::name_type(policy),
        })
    });
    answer_with_list(invocation.call, "aliases", &mut items, max_bytes)
}

/// Answers with as many of the encoded `items` as fit beside the note that a cut needs.
fn answer_with_list(
    call: &Call<'_>,
    key: &'static str,
    items: &mut dyn Iterator<Item = String>,
    max_bytes: usize,
) -> Answer {
    let answer = |list, truncated: bool| {
        let list = Members(vec![(key, list)]);
        common::answer_with_warnings(
            call,
            CutList {
                list,
                truncated,
                note: truncated.then_some(CUT_NOTE),
            },
        )
    };
    let mut bytes = answer(List::default(), true).text.len();
    let mut list = List::default();
    for item in items {
        bytes += item.len() + ",".len();
        if bytes > max_bytes {
            return answer(list, true);
        }
        list.push(Encoded(&item));
    }
    answer(list, false)
}

impl Reader for Names {
    fn selection(&self) -> Selection {
        Selection::all_relations(Depth::Names)
    }

    fn read_relation(&mut self, relation: Relation) -> ControlFlow<()> {
        let name = relation.name.name;
        let fits = name.len() <= self.room;
        self.room = self.room.saturating_sub(name.len());
        self.names.push(name);
        if fits {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }
}
