//! Which agents a fleet query asks, and under what name each knows the source. No I/O.
//!
//! Boxes are set up by different people, so one may call its source `MES` and the next `mes`. Letter case therefore
//! never leaves an agent out unnoticed. It does not widen a client's rights either.

use super::agent::Agent;
use super::merge::{AgentOutcome, Merge};
use super::roster::Roster;
use super::scope::Scoped;
use crate::catalog::fold;
use crate::error::{Error, Result};
use crate::gateway::Caller;
use crate::mcp::cut_echo;
use crate::pattern;

pub struct Target {
    pub to: Scoped,
    /// As this agent spells it.
    pub source: String,
}

/// The `agents` argument.
struct Wanted {
    /// Ids that were given exactly, which must not bring in a namesake in another case.
    ids: Vec<String>,
    /// In lower case.
    patterns: Vec<String>,
}

/// What one agent has by the name that was asked for, for one client.
enum Found {
    Source(String),
    /// With the reason why it cannot be asked.
    Unusable(&'static str),
    Nothing,
}

/// The agents to ask, the first one last. Those that cannot be asked go straight into `merge`.
pub fn choose(
    roster: &Roster,
    caller: &Caller,
    source: &str,
    agents: &str,
    merge: &mut Merge,
) -> Result<Vec<Target>> {
    let everyone: Vec<_> = roster
        .all()
        .into_iter()
        .map(|it| (Scoped::new(caller, &it), it))
        .collect();
    let visible: Vec<_> = everyone
        .iter()
        .filter(|(scoped, _)| scoped.is_some())
        .map(|(_, it)| &*it.id)
        .collect();
    let wanted = Wanted::new(agents, &visible)?;
    let rights = caller
        .identity()
        .map_or(&[][..], |identity| &identity.sources);
    let folded_rights: Vec<_> = rights.iter().map(|pattern| fold(pattern)).collect();
    let mut chosen = Vec::new();
    let mut is_known = false;
    for (scoped, agent) in everyone
        .into_iter()
        .filter(|(_, agent)| wanted.includes(&agent.id))
    {
        let found = scoped
            .as_ref()
            .map_or(Found::Nothing, |scoped| find(scoped, source));
        is_known |= !matches!(found, Found::Nothing);
        match (found, scoped) {
            (Found::Source(source), Some(to)) if agent.is_online() => {
                chosen.push(Target { to, source })
            }
            (Found::Source(_), _) => merge.record(
                &agent.id,
                AgentOutcome::Offline(agent.last_seen().map(|it| it.0)),
            ),
            (Found::Unusable(reason), _) => {
                merge.record(&agent.id, AgentOutcome::Failed(reason.into()))
            }
            _ if would_allow(&folded_rights, &agent, source) => merge.withhold(),
            (_, Some(_)) => merge.record(&agent.id, AgentOutcome::WithoutSource),
            (_, None) => {}
        }
    }
    if !is_known {
        return Err(Error::invalid(format!(
            "Source not found: no matching agent has {}. Give the part of a name after AGENT/ in list_sources",
            cut_echo(source)
        )));
    }
    chosen.reverse();
    Ok(chosen)
}

impl Wanted {
    /// `visible` are the ids of the agents that the client may use.
    fn new(list: &str, visible: &[&str]) -> Result<Self> {
        let mut words: Vec<_> = list
            .split(',')
            .map(str::trim)
            .filter(|word| !word.is_empty())
            .collect();
        words.sort_unstable();
        words.dedup();
        let folded_ids: Vec<_> = visible.iter().map(|id| fold(id)).collect();
        let mut wanted = Self {
            ids: Vec::new(),
            patterns: Vec::new(),
        };
        for word in words {
            let folded = fold(word);
            if visible.contains(&word) {
                wanted.ids.push(word.into());
            } else if folded_ids.iter().any(|id| pattern::matches(&folded, id)) {
                wanted.patterns.push(folded);
            } else {
                // Passing over a misspelt id would leave an answer that looks whole.
                return Err(Error::invalid(format!(
                    "no agent matches {}. Use list_sources",
                    cut_echo(word)
                )));
            }
        }
        Ok(wanted)
    }

    fn includes(&self, id: &str) -> bool {
        let folded = fold(id);
        self.ids.iter().any(|it| it == id)
            || self.patterns.iter().any(|it| pattern::matches(it, &folded))
    }
}

fn find(scoped: &Scoped, source: &str) -> Found {
    let folded = fold(source);
    let Some(catalog) = scoped.agent.catalog() else {
        // It has never listed its sources, so it may have this one in any spelling.
        let may_have = scoped
            .identity
            .sources
            .iter()
            .any(|it| pattern::matches(&fold(it), &folded));
        return if may_have {
            Found::Source(source.into())
        } else {
            Found::Nothing
        };
    };
    let mut alike: Vec<_> = catalog
        .iter()
        .filter(|it| fold(&it.name) == folded && scoped.identity.may_use(&it.name))
        .collect();
    if alike.iter().any(|it| it.name == source) {
        alike.retain(|it| it.name == source);
    }
    match alike[..] {
        [] => Found::Nothing,
        [only] if only.queries => Found::Source(only.name.clone()),
        [_] => Found::Unusable("this source has allow_queries = false there"),
        _ => {
            Found::Unusable("it has this source in several letter cases; give one of them exactly")
        }
    }
}

/// Whether the agent has the source, and the client could use it if letter case did not count in its patterns.
fn would_allow(folded_rights: &[String], agent: &Agent, source: &str) -> bool {
    let source = fold(source);
    let name = format!("{}/{source}", fold(&agent.id));
    folded_rights.iter().any(|it| pattern::matches(it, &name))
        && agent
            .catalog()
            .is_none_or(|catalog| catalog.iter().any(|it| fold(&it.name) == source))
}
