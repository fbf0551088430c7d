//! The fleet's state: as a page, as JSON, and for Prometheus. A client sees only the agents that it may use.

use std::sync::LazyLock;

use hyper::header::{self, HeaderValue};
use percent_encoding::percent_decode_str;
use ring::digest;
use serde::Serialize;

use super::agent::Agent;
use super::health;
use super::roster::Roster;
use super::scope::ScopedAgent;
use crate::gateway::Caller;
use crate::json;
use crate::transport::http::{Exposition, Response, response};

const PAGE: &str = include_str!("status.html");
const USUAL_AGENTS: usize = 500;
const MOST_AGENTS: usize = 5000;
const MOST_FILTER_WORDS: usize = 16;

/// The page's content security policy: nothing runs or loads but its own script and style.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let script = hash_element("script");
    let style = hash_element("style");
    format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
});

/// The body of `/status.json`.
#[derive(Serialize)]
struct FleetStatus<'a> {
    version: &'static str,
    total: usize,
    online: usize,
    /// The agents that pass the filter, on all pages together.
    matching: usize,
    agents: Vec<AgentStatus<'a>>,
}

/// An item of `agents`.
#[derive(Serialize)]
struct AgentStatus<'a> {
    id: &'a str,
    state: &'static str,
    last_seen: Option<String>,
    silence_seconds: Option<u64>,
    version: String,
    hostname: String,
    sources: Vec<SourceStatus>,
    memory_bytes: Option<u64>,
    calls: u64,
    errors: u64,
}

/// An item of an agent's `sources`.
#[derive(Serialize)]
struct SourceStatus {
    name: String,
    engine: String,
    up: Option<bool>,
}

/// The page holds no data. Its script fetches `/status.json`.
pub fn serve_page() -> Response {
    build_page(200)
}

/// A browser cannot send a token with its first request, so the 401 is the page too, which then asks for one.
pub fn ask_for_token() -> Response {
    let mut page = build_page(401);
    response::set(&mut page, header::WWW_AUTHENTICATE, "Bearer");
    page
}

/// `query` may hold `filter` (words), `offset` and `limit`. Agents that are not online come first.
pub fn serve_json(roster: &Roster, caller: &Caller, query: &str) -> Result<Response, Response> {
    let offset = read_number(query, "offset")?.unwrap_or(0);
    let limit = read_number(query, "limit")?.unwrap_or(USUAL_AGENTS);
    let filter = read_parameter(query, "filter").unwrap_or_default();
    let words: Vec<_> = filter.split_whitespace().take(MOST_FILTER_WORDS).collect();

    let mut agents: Vec<_> = roster.visible(caller).collect();
    let total = agents.len();
    let online = agents.iter().filter(|it| it.agent.is_online()).count();
    if !words.is_empty() {
        agents.retain(|agent| {
            let text = gather_searchable_text(agent);
            words.iter().all(|word| text.contains(word))
        });
    }
    agents.sort_by_key(|it| it.agent.is_online());
    let shown = agents.iter().skip(offset).take(limit.min(MOST_AGENTS));
    for scoped in shown.clone() {
        health::refresh(&scoped.agent);
    }
    let status = FleetStatus {
        version: env!("CARGO_PKG_VERSION"),
        total,
        online,
        matching: agents.len(),
        agents: shown.map(describe).collect(),
    };
    Ok(response::json(200, json::to_string(&status)))
}

/// Gives the hub's own figures, and what it knows of each agent without asking.
pub fn serve_hub_metrics(roster: &Roster, caller: &Caller) -> Response {
    let mut out = Exposition::of(&caller.figures());
    let agents: Vec<_> = roster.visible(caller).collect();
    let mut add_family = |name, help, read: fn(&Agent) -> Option<u64>| {
        out.family(name, help);
        for ScopedAgent { agent, .. } in &agents {
            if let Some(value) = read(agent) {
                out.sample("", Some(("agent", &agent.id)), value);
            }
        }
    };
    add_family("agent_up", "Whether the agent takes calls.", |agent| {
        Some(agent.is_online().into())
    });
    add_family(
        "agent_silence_seconds",
        "Time since the agent was last heard.",
        |agent| Some(agent.last_seen()?.seconds_ago),
    );
    add_family(
        "agent_calls_total",
        "Calls to the agent through this hub.",
        |agent| Some(agent.calls.get()),
    );
    add_family(
        "agent_errors_total",
        "Those of them that failed.",
        |agent| Some(agent.errors.get()),
    );
    out.into_response()
}

/// Asks the agent, so that a scrape of one that is offline fails as it would without a hub.
pub async fn serve_agent_metrics(scoped: &ScopedAgent) -> Result<Response, Response> {
    match health::ask(&scoped.agent, Some(&scoped.identity)).await {
        Ok(figures) => Ok(Exposition::of(&figures).into_response()),
        Err(error) => Err(response::text(503, &error.message)),
    }
}

fn build_page(status: u16) -> Response {
    let mut page = response::with_body(status, "text/html; charset=utf-8", PAGE);
    if let Ok(policy) = HeaderValue::from_str(&POLICY) {
        let headers = page.headers_mut();
        headers.insert(header::CONTENT_SECURITY_POLICY, policy);
    }
    page
}

/// Hashes the text of the page's one element with this tag.
fn hash_element(tag: &str) -> String {
    let (_, rest) = PAGE.split_once(&format!("<{tag}>")).unwrap_or_default();
    let (text, _) = rest.split_once(&format!("</{tag}>")).unwrap_or_default();
    let hash = digest::digest(&digest::SHA256, text.as_bytes());
    data_encoding::BASE64.encode(hash.as_ref())
}

/// Gives a parameter of a URL's query, decoded and in lower case.
fn read_parameter(query: &str, key: &str) -> Option<String> {
    let mut pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(name, _)| *name == key)?;
    let value = value.replace('+', " ");
    let decoded = percent_decode_str(&value).decode_utf8_lossy();
    Some(decoded.to_lowercase())
}

fn read_number(query: &str, key: &str) -> Result<Option<usize>, Response> {
    let number = read_parameter(query, key).map(|text| text.parse());
    let refuse = |_| response::text(400, &format!("{key} must be a whole number"));
    number.transpose().map_err(refuse)
}

/// Gives all that a filter's words are looked for in, in lower case.
fn gather_searchable_text(scoped: &ScopedAgent) -> String {
    let agent = &scoped.agent;
    let facts = agent.facts.borrow();
    let state = agent.state().name();
    let mut text = [&agent.id, state, &facts.version, &facts.hostname].join("\n");
    for source in scoped.sources() {
        text.extend(["\n", source.name(), "\n", &source.listed.engine]);
        if source.up.get() == Some(false) {
            text += "\ndown";
        }
    }
    text.to_lowercase()
}

fn describe(scoped: &ScopedAgent) -> AgentStatus<'_> {
    let agent = &scoped.agent;
    let facts = agent.facts.borrow();
    let last_seen = agent.last_seen();
    let sources = scoped.sources().map(|source| SourceStatus {
        name: source.name().into(),
        engine: source.listed.engine.clone(),
        up: source.up.get(),
    });
    AgentStatus {
        id: &agent.id,
        state: agent.state().name(),
        silence_seconds: last_seen.as_ref().map(|seen| seen.seconds_ago),
        last_seen: last_seen.map(|seen| seen.time),
        version: facts.version.clone(),
        hostname: facts.hostname.clone(),
        sources: sources.collect(),
        memory_bytes: facts.memory_bytes,
        calls: agent.calls.get(),
        errors: agent.errors.get(),
    }
}
