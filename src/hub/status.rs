//! The fleet's state: as a page, as JSON, and for Prometheus. A client sees only the agents that it may use.

use std::sync::LazyLock;

use hyper::header::{self, HeaderValue};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::remote;
use super::roster::Roster;
use super::scope::Scoped;
use crate::gateway::Caller;
use crate::transport::http::{Exposition, Response, response};

const PAGE: &str = include_str!("status.html");
const USUAL_AGENTS: usize = 500;
const MOST_AGENTS: usize = 5000;

/// Nothing runs or loads but the page's own script and style.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let hash = |tag: &str| {
        let inner = PAGE
            .split(&format!("<{tag}>"))
            .nth(1)
            .and_then(|rest| rest.split(&format!("</{tag}>")).next());
        let hash =
            ring::digest::digest(&ring::digest::SHA256, inner.unwrap_or_default().as_bytes());
        format!(
            "{tag}-src 'sha256-{}'",
            data_encoding::BASE64.encode(hash.as_ref())
        )
    };
    let rest = "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
    format!(
        "default-src 'none'; {}; {}; {rest}",
        hash("script"),
        hash("style")
    )
});

/// The page holds no data. A browser cannot send a token with its first request, so the 401 is the page too, which
/// then asks for one.
pub fn page(has_token: bool) -> Response {
    let mut page = response::with_body(
        if has_token { 200 } else { 401 },
        "text/html; charset=utf-8",
        PAGE,
    );
    page.headers_mut().extend(
        HeaderValue::from_str(&POLICY).map(|policy| (header::CONTENT_SECURITY_POLICY, policy)),
    );
    if !has_token {
        response::set(&mut page, header::WWW_AUTHENTICATE, "Bearer");
    }
    page
}

/// `query` may hold `filter` (words), `offset` and `limit`. Agents that are not online come first.
pub fn json(roster: &Roster, caller: &Caller, query: Option<&str>) -> Result<Response, Response> {
    let parameter = |key: &str| {
        let value = query?
            .split('&')
            .find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))?;
        Some(
            percent_decode_str(&value.replace('+', " "))
                .decode_utf8_lossy()
                .to_lowercase(),
        )
    };
    let number = |key, usual| {
        let number = parameter(key).map_or(Ok(usual), |text| text.parse::<usize>());
        number.map_err(|_| response::text(400, &format!("{key} must be a whole number")))
    };
    let (offset, limit) = (
        number("offset", 0)?,
        number("limit", USUAL_AGENTS)?.min(MOST_AGENTS),
    );
    let filter = parameter("filter").unwrap_or_default();
    let words: Vec<_> = filter.split_whitespace().take(16).collect();
    let mut agents: Vec<_> = roster.visible(caller).collect();
    let (total, online) = (
        agents.len(),
        agents.iter().filter(|it| it.agent.is_online()).count(),
    );
    if !words.is_empty() {
        agents.retain(|agent| {
            let text = searchable(agent);
            words.iter().all(|word| text.contains(word))
        });
    }
    agents.sort_by_key(|it| it.agent.is_online());
    let shown: Vec<_> = agents
        .iter()
        .skip(offset)
        .take(limit)
        .map(|it| described(it).to_string())
        .collect();
    let (version, matching, shown) = (env!("CARGO_PKG_VERSION"), agents.len(), shown.join(","));
    let counts = format!(r#""total":{total},"online":{online},"matching":{matching}"#);
    Ok(response::json(
        200,
        format!(r#"{{"version":"{version}",{counts},"agents":[{shown}]}}"#),
    ))
}

/// The hub's own figures, and what it knows of each agent without asking.
pub fn hub_metrics(roster: &Roster, caller: &Caller) -> Response {
    let (mut out, agents) = (
        Exposition::of(&caller.figures()),
        roster.visible(caller).collect::<Vec<_>>(),
    );
    let mut family = |name, help, value: fn(&super::agent::Agent) -> Option<u64>| {
        out.family(name, help);
        for Scoped { agent, .. } in &agents {
            value(agent).inspect(|value| out.sample("", Some(("agent", &agent.id)), value));
        }
    };
    family("agent_up", "Whether the agent takes calls.", |agent| {
        Some(agent.is_online().into())
    });
    family(
        "agent_silence_seconds",
        "Time since the agent was last heard.",
        |agent| Some(agent.last_seen()?.1),
    );
    family(
        "agent_calls_total",
        "Calls to the agent through this hub.",
        |agent| Some(agent.calls.get()),
    );
    family(
        "agent_errors_total",
        "Those of them that failed.",
        |agent| Some(agent.errors.get()),
    );
    out.into_response()
}

/// Asks the agent, so that a scrape of one that is offline fails as it would without a hub.
pub async fn agent_metrics(scoped: &Scoped) -> Result<Response, Response> {
    match remote::health(&scoped.agent, Some(scoped)).await {
        Ok(figures) => Ok(Exposition::of(&figures).into_response()),
        Err(error) => Err(response::text(503, &error.message)),
    }
}

fn state(Scoped { agent, .. }: &Scoped) -> &'static str {
    match (
        agent.is_online(),
        agent.link.borrow().is_some(),
        agent.facts.borrow().left,
    ) {
        (true, ..) => "online",
        (_, true, _) => "connecting",
        (.., Some(_)) => "offline",
        _ => "never seen",
    }
}

fn searchable(scoped: &Scoped) -> String {
    let facts = scoped.agent.facts.borrow();
    let mut text = [
        &scoped.agent.id,
        state(scoped),
        &facts.version,
        &facts.hostname,
    ]
    .join("\n");
    for source in scoped.sources() {
        let down = if source.up.get() == Some(false) {
            "down"
        } else {
            ""
        };
        text.extend(["\n", &source.name, "\n", &source.engine, "\n", down]);
    }
    text.to_lowercase()
}

fn described(scoped: &Scoped) -> Value {
    let agent = &scoped.agent;
    remote::refresh_health(agent);
    let (facts, (last_seen, silence)) = (agent.facts.borrow(), agent.last_seen().unzip());
    let sources = scoped
        .sources()
        .map(|it| json!({"name": it.name, "engine": it.engine, "up": it.up.get()}));
    json!({
        "id": agent.id,
        "state": state(scoped),
        "last_seen": last_seen,
        "silence_seconds": silence,
        "version": facts.version,
        "hostname": facts.hostname,
        "sources": sources.collect::<Vec<_>>(),
        "memory_bytes": facts.memory_bytes,
        "calls": agent.calls.get(),
        "errors": agent.errors.get(),
    })
}
