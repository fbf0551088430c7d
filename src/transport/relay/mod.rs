//! The outbound link: one WebSocket to a relay, dialled again for as long as it takes.

pub mod agent;
mod backoff;
mod dial;
mod identity;
mod link;

use std::pin::{Pin, pin};
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use smol::{Timer, future};

use agent::Agent;
use backoff::Backoff;
pub use dial::Relay;
use link::{Acceptance, Link};

use crate::error::{Error, Kind, Result, Step};
use crate::gateway::CurrentGateway;

/// A link that lasts this long was a good one, even if it carried no command.
const HEALTHY_AFTER: Duration = Duration::from_secs(60);
/// The start of 2026. A clock that says less has never been set.
const EARLIEST_REAL_TIME: Duration = Duration::from_secs(1_767_225_600);
const LONGEST_WAIT_FOR_CLOCK: Duration = Duration::from_secs(15);

/// What the command line says about the link.
pub struct Options {
    /// Attempts in a row, the first included. Zero is no limit.
    pub max_attempts: u32,
    pub reconnect_delay: Duration,
    /// Takes the place of `query_timeout` for `run_sql` and `get_schema`.
    pub command_timeout: Option<Duration>,
    /// Is told whether the link is up: at the start, when the relay has accepted a link, and when a link ends.
    pub on_link: fn(bool),
}

/// How one attempt to have a link ended.
struct Attempt {
    failure: Error,
    /// Whether the link was of use, so that the attempts are counted from zero again.
    was_healthy: bool,
}

/// Serves until `stop` ends, or fails once the attempts are used up.
pub async fn serve(
    current: &Rc<CurrentGateway>,
    options: &Options,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let agent = &Agent::new(current.clone(), options.command_timeout);
    let mut stop = pin!(stop);
    let mut backoff = Backoff::new(options.reconnect_delay);
    // A process that was killed could not say that its link is down.
    report_link_down(agent, options);
    let first = Relay::new(current.get().config())?;
    log::info!("connecting to {} as {}", first.name(), first.agent_id());
    loop {
        // A reload leaves the link alone, and what it says of the relay holds from the next dial.
        let relay = Relay::new(current.get().config())?;
        let Some(Attempt {
            failure,
            was_healthy,
        }) = dial_and_serve(&relay, agent, options, stop.as_mut()).await
        else {
            return Ok(());
        };
        let wait = if was_healthy {
            backoff.reset()
        } else if failure.kind == Kind::Connect(Step::Tls) && clock_is_unset() {
            // No attempt can work until then, so none is counted.
            log::warn!(
                "this device's clock is not set, so no certificate can be verified; waiting for it"
            );
            options.reconnect_delay.min(LONGEST_WAIT_FOR_CLOCK)
        } else {
            backoff.count_failure()
        };
        if options.max_attempts > 0 && backoff.failures() >= options.max_attempts {
            let message = format!(
                "giving up after {} attempts (-r 0 never does): {failure}",
                options.max_attempts
            );
            return Err(Error::new(Kind::Disconnected, message));
        }
        log::warn!(
            "relay: {failure}; trying again in {:.1} s",
            wait.as_secs_f32()
        );
        let pause = run_until(stop.as_mut(), Timer::after(wait));
        if pause.await.is_none() {
            return Ok(());
        }
    }
}

/// Dials once and logs in, for `rowgate check`. Says what was reached.
pub async fn probe(relay: &Relay) -> Result<String> {
    let connection = relay.dial().await?;
    let summary = format!(
        "{} as {}, {}",
        relay.name(),
        relay.agent_id(),
        connection.route
    );
    let mut link = Link::new(connection);
    let outcome = link.try_login(relay).await;
    link.close().await;
    Ok(match outcome? {
        Acceptance::Acknowledged => summary + ", token accepted",
        Acceptance::Assumed => summary,
    })
}

/// Gives `None` if `stop` ended first.
async fn dial_and_serve(
    relay: &Relay,
    agent: &Agent,
    options: &Options,
    mut stop: Pin<&mut impl Future<Output = ()>>,
) -> Option<Attempt> {
    let mut link = match run_until(stop.as_mut(), relay.dial()).await? {
        Ok(connection) => Link::new(connection),
        Err(failure) => {
            return Some(Attempt {
                failure,
                was_healthy: false,
            });
        }
    };
    let opened = Instant::now();
    let on_accepted = || report_link_up(agent, options);
    let failure = run_until(stop, link.serve(relay, agent, &on_accepted)).await;
    report_link_down(agent, options);
    let carried_work = link.carried_work();
    link.close().await;
    Some(Attempt {
        failure: failure?,
        was_healthy: carried_work || opened.elapsed() >= HEALTHY_AFTER,
    })
}

/// Gives the outcome of `work`, or `None` if `stop` ends first.
async fn run_until<T>(stop: impl Future<Output = ()>, work: impl Future<Output = T>) -> Option<T> {
    let stopped = async {
        stop.await;
        None
    };
    future::or(stopped, async { Some(work.await) }).await
}

fn report_link_up(agent: &Agent, options: &Options) {
    agent.gateway().metrics().count(|figures| {
        figures.link_up = Some(true);
        figures.links += 1;
    });
    (options.on_link)(true);
}

fn report_link_down(agent: &Agent, options: &Options) {
    let gateway = agent.gateway();
    gateway
        .metrics()
        .count(|figures| figures.link_up = Some(false));
    (options.on_link)(false);
}

fn clock_is_unset() -> bool {
    SystemTime::now() < SystemTime::UNIX_EPOCH + EARLIEST_REAL_TIME
}
