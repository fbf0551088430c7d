//! What a client's patterns of `AGENT/SOURCE` leave it at one agent. No I/O.

use std::rc::Rc;

use super::agent::{Agent, Source};
use crate::gateway::{Caller, Identity};

/// What agents call the client of a hub that has no `[[clients]]` and asks for no token.
const ANYONE: &str = "anonymous";
/// What agents call the client of a hub that has no `[[clients]]`, when it shows the hub's one token.
const OWNER: &str = "owner";

/// An agent as one client sees it.
#[derive(Clone)]
pub struct ScopedAgent {
    pub agent: Rc<Agent>,
    /// Its patterns are of the agent's own source names.
    pub identity: Rc<Identity>,
}

impl ScopedAgent {
    /// `None` if the client has no business with this agent.
    pub fn new(caller: &Caller, agent: &Rc<Agent>) -> Option<Self> {
        let identity = translate_identity(caller, &agent.id);
        let is_visible = match agent.catalog() {
            _ if identity.sources.iter().any(|pattern| pattern == "*") => true,
            Some(catalog) => catalog.iter().any(|source| identity.may_use(source.name())),
            // What still holds a slash, as `*-eu/*` does at `plant-us`, was meant for other agents.
            None => identity
                .sources
                .iter()
                .any(|pattern| !pattern.contains('/')),
        };
        is_visible.then(|| Self {
            agent: agent.clone(),
            identity: Rc::new(identity),
        })
    }

    /// The client's sources here that take queries, as the agent last listed them.
    pub fn sources(&self) -> impl Iterator<Item = Rc<Source>> + use<> {
        let catalog = self.agent.catalog().unwrap_or_default();
        let identity = self.identity.clone();
        (0..catalog.len())
            .map(move |at| catalog[at].clone())
            .filter(move |source| source.listed.queries && identity.may_use(source.name()))
    }

    /// Finds one of [`Self::sources`] by its name at the agent.
    pub fn find_source(&self, name: &str) -> Option<Rc<Source>> {
        self.sources().find(|source| source.name() == name)
    }

    /// `AGENT/SOURCE`.
    pub fn name_at_hub(&self, source: &str) -> String {
        format!("{}/{source}", self.agent.id)
    }
}

/// Gives the caller's name, and its patterns as they apply to one agent's own source names.
fn translate_identity(caller: &Caller, agent_id: &str) -> Identity {
    let Some(Identity { name, sources }) = caller.identity() else {
        let is_anonymous = caller.config().http.allow_anonymous;
        let name = if is_anonymous { ANYONE } else { OWNER };
        return Identity {
            name: name.into(),
            sources: vec!["*".into()],
        };
    };
    let prefix = format!("{agent_id}/");
    let mut rests: Vec<_> = sources
        .iter()
        .flat_map(|pattern| match_prefix(pattern, &prefix))
        .collect();
    rests.sort_unstable();
    rests.dedup();
    Identity {
        name: name.clone(),
        sources: rests.into_iter().map(String::from).collect(),
    }
}

/// Gives what is left of `pattern` after each way in which its start can match `prefix`. A name matches one of these
/// exactly if `prefix` and that name together match `pattern`.
fn match_prefix<'a>(pattern: &'a str, prefix: &str) -> Vec<&'a str> {
    // This runs for each pattern and each agent, so what stands before the first star is compared in one go.
    let pairs = pattern.chars().zip(prefix.chars());
    let common = pairs.take_while(|(one, other)| one == other);
    let common_bytes: usize = common.map(|(letter, _)| letter.len_utf8()).sum();
    let pattern = &pattern[common_bytes..];
    let prefix = &prefix[common_bytes..];
    if pattern == "*" {
        return vec![pattern];
    }
    if !prefix.is_empty() && !pattern.starts_with('*') {
        return Vec::new();
    }
    let mut rests = vec![pattern];
    for letter in prefix.chars() {
        let steps = rests.iter().flat_map(|&rest| {
            let taken_by_star = rest.starts_with('*').then_some(rest);
            let taken_by_letter = rest.trim_start_matches('*').strip_prefix(letter);
            [taken_by_star, taken_by_letter]
        });
        rests = steps.flatten().collect();
        rests.sort_unstable_by_key(|rest| rest.len());
        rests.dedup();
    }
    rests.retain(|rest| !rest.is_empty());
    rests
}

#[cfg(test)]
mod tests {
    use super::match_prefix;
    use crate::pattern::matches;

    #[test]
    fn an_agent_allows_exactly_what_the_hub_would() {
        let mut random = fastrand::Rng::with_seed(9);
        let mut text = |letters: &[char], most| -> String {
            (0..random.usize(1..=most))
                .map(|_| letters[random.usize(..letters.len())])
                .collect()
        };
        let mut allowed = 0;
        for _ in 0..50_000 {
            let pattern = text(&['a', 'é', '/', '*', '*'], 6);
            let prefix = text(&['a', 'é'], 3) + "/";
            let source = text(&['a', 'é', '/'], 3);
            let at_agent = match_prefix(&pattern, &prefix)
                .iter()
                .any(|rest| matches(rest, &source));
            assert_eq!(
                at_agent,
                matches(&pattern, &format!("{prefix}{source}")),
                "{pattern} on {prefix}{source}"
            );
            allowed += usize::from(at_agent);
        }
        assert!(allowed > 5000, "only {allowed} cases were allowed");
    }
}
