//! The `[hub]` section.

use std::collections::BTreeMap;

use crate::config::keys::keys;
use crate::config::read::{self, MAX_BYTES};
use crate::config::section::Section;
use crate::config::token::{TokenHash, Tokens};
use crate::error::Result;

const MAX_ID_BYTES: usize = 64;

keys! {
    /// The agents that may link to a hub, and the hub's limits towards them.
    #[derive(Clone, Debug)]
    pub struct HubConfig {
        /// Each agent's token by its id, from `[[hub.agents]]`.
        pub agents: BTreeMap<String, TokenHash> = BTreeMap::new(),
        /// The number of agents that one fleet query asks at once.
        pub fleet_concurrency: usize = 256 => read::number(1..=4096),
        /// A longer message from an agent is skipped.
        pub max_answer_bytes: usize = 4 << 20 => read::number(16 << 10..=MAX_BYTES),
    }
}

pub fn read(section: &mut Section<'_>, hub: &mut HubConfig, tokens: &mut Tokens) -> Result<()> {
    let agents = section.open_list("agents")?;
    hub.read_keys(section)?;
    section.reject_unknown()?;
    for mut agent in agents {
        let id = read::text(&mut agent, "id")?.unwrap_or_default();
        let token = tokens.read_last_key(&mut agent)?;
        if !is_agent_id(&id) {
            let problem = format!(
                "must be up to {MAX_ID_BYTES} ASCII letters, digits, -, _ and ., such as plant-7"
            );
            return Err(agent.error("id", &problem));
        }
        if hub.agents.insert(id, token).is_some() {
            return Err(agent.error("id", "another agent has this id"));
        }
    }
    Ok(())
}

/// An id stands unescaped in URLs, headers and the names of sources.
fn is_agent_id(id: &str) -> bool {
    let is_id_character = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.len() <= MAX_ID_BYTES
        && id.chars().all(is_id_character)
}
