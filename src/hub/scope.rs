//! What a client's patterns of `AGENT/SOURCE` leave it at one agent. No I/O.

use std::rc::Rc;

use super::agent::{Agent, Source};
use crate::gateway::{Caller, Identity};

/// What agents call a client of a hub that has no `[[clients]]`, without a token and with the hub's own.
const ANYONE: &str = "anonymous";
const OWNER: &str = "owner";

/// An agent as one client sees it.
#[derive(Clone)]
pub struct Scoped {
    pub agent: Rc<Agent>,
    /// Its patterns are of the agent's own source names.
    pub identity: Rc<Identity>,
}

impl Scoped {
    /// `None` if the client has no business with this agent.
    pub fn new(caller: &Caller, agent: &Rc<Agent>) -> Option<Self> {
        let identity = match caller.identity() {
            None => {
                let name = if caller.config().http.allow_anonymous {
                    ANYONE
                } else {
                    OWNER
                };
                Identity {
                    name: name.into(),
                    sources: vec!["*".into()],
                }
            }
            Some(Identity { name, sources }) => {
                let prefix = format!("{}/", agent.id);
                let mut rests: Vec<_> = sources
                    .iter()
                    .flat_map(|pattern| remainders(pattern, &prefix))
                    .collect();
                rests.sort_unstable();
                rests.dedup();
                Identity {
                    name: name.clone(),
                    sources: rests.into_iter().map(String::from).collect(),
                }
            }
        };
        let is_visible = match agent.catalog() {
            _ if identity.sources.iter().any(|pattern| pattern == "*") => true,
            Some(catalog) => catalog.iter().any(|source| identity.may_use(&source.name)),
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

    /// Those that take queries, as the agent last listed them.
    pub fn sources(&self) -> impl Iterator<Item = Rc<Source>> + use<> {
        let (catalog, identity) = (
            self.agent.catalog().unwrap_or_default(),
            self.identity.clone(),
        );
        (0..catalog.len())
            .map(move |at| catalog[at].clone())
            .filter(move |it| it.queries && identity.may_use(&it.name))
    }
}

/// The patterns that a name must match for `prefix` and that name together to match `pattern`.
fn remainders<'a>(pattern: &'a str, prefix: &str) -> Vec<&'a str> {
    // This runs for each pattern and each agent, so what stands before the first star is compared in one go.
    let same = pattern
        .chars()
        .zip(prefix.chars())
        .take_while(|(one, other)| one == other);
    let same: usize = same.map(|(letter, _)| letter.len_utf8()).sum();
    let (pattern, prefix) = (&pattern[same..], &prefix[same..]);
    if !prefix.is_empty() && !pattern.starts_with('*') {
        return Vec::new();
    }
    let mut rests = vec![pattern];
    for letter in prefix.chars().take_while(|_| pattern != "*") {
        let steps = rests.iter().flat_map(|rest| {
            [
                rest.starts_with('*').then_some(*rest),
                rest.trim_start_matches('*').strip_prefix(letter),
            ]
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
    use super::remainders;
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
            let (prefix, source) = (text(&['a', 'é'], 3) + "/", text(&['a', 'é', '/'], 3));
            let at_agent = remainders(&pattern, &prefix)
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
