//! An agent's own figures, which the hub asks for with CoreMCP's `health_check`.

use std::rc::Rc;
use std::time::{Duration, Instant};

use serde::Deserialize;

use super::agent::Agent;
use super::remote::{self, unreadable_error};
use crate::error::Result;
use crate::gateway::{Figures, Identity};
use crate::link::to_agent;
use crate::runtime;

/// How long an agent has for its answer, and how long that answer counts as fresh.
const HEALTH_TIME: Duration = Duration::from_secs(10);
/// A longer report is not parsed, since a list of empty objects would be many times the size of its text.
const REPORT_BYTES: usize = 128 << 10;

/// The payload of the response.
#[derive(Deserialize)]
struct Report {
    data: ReportData,
}

/// The part of the response's `data` that the hub uses.
#[derive(Deserialize)]
struct ReportData {
    metrics: Figures,
}

/// With a client, the figures name only that client's sources.
pub async fn ask(agent: &Agent, client: Option<&Identity>) -> Result<Figures> {
    let write = |id| to_agent::write_health_check(id, client);
    let pending = remote::start_call(agent, client, write)?;
    let response = remote::finish_call(agent, pending, Instant::now() + HEALTH_TIME).await?;
    let json = response.payload.get();
    if json.len() > REPORT_BYTES {
        return Err(unreadable_error());
    }
    let report: Report = serde_json::from_str(json).map_err(|_| unreadable_error())?;
    Ok(report.data.metrics)
}

/// Asks in the background, unless that was done a moment ago. Nothing asks on a timer, since links may be metered.
pub fn refresh(agent: &Rc<Agent>) {
    let asked = agent.facts.borrow().asked_for_health;
    let is_fresh = asked.is_some_and(|asked| asked.elapsed() <= HEALTH_TIME);
    if is_fresh || !agent.is_online() {
        return;
    }
    agent.facts.borrow_mut().asked_for_health = Some(Instant::now());
    let agent = agent.clone();
    runtime::spawn(async move {
        if let Ok(figures) = ask(&agent, None).await {
            agent.learn_health(&figures);
        }
    })
    .detach();
}
