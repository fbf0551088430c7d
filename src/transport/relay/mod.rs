//! The outbound link: one WebSocket to a relay, dialled again for as long as it takes.

pub mod agent;
mod backoff;
mod dial;
pub mod envelope;
mod identity;
mod link;

use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use smol::{Timer, future};

use agent::Agent;
use backoff::Backoff;
pub use dial::{AGENT_HEADER, Relay};
use link::Link;

use crate::error::{Error, Kind, Result, Step};
use crate::gateway::{CurrentGateway, Figures};

/// A link that lasts this long was a good one, even if it carried no command.
const HEALTHY_AFTER: Duration = Duration::from_secs(60);
/// The start of 2026. A clock that says less has never been set.
const EARLIEST_REAL_TIME: Duration = Duration::from_secs(1_767_225_600);
const LONGEST_WAIT_FOR_CLOCK: Duration = Duration::from_secs(15);

pub struct Options {
    /// Attempts in a row, the first included. Zero is no limit.
    pub max_attempts: u32,
    pub reconnect_delay: Duration,
    /// Takes the place of `query_timeout` for `run_sql` and `get_schema`.
    pub command_timeout: Option<Duration>,
    /// Told at the start, when the relay has accepted a link, and when a link ends.
    pub on_link: fn(bool),
}

/// Serves until `stop` ends, or fails once the attempts are used up.
pub async fn serve(
    current: &Rc<CurrentGateway>,
    options: &Options,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let agent = &Agent::new(current.clone(), options.command_timeout);
    let mut stop = std::pin::pin!(stop);
    let mut backoff = Backoff::new(options.reconnect_delay);
    let on_link = &|is_up| {
        current.get().metrics().count(if is_up {
            count_link
        } else {
            |figures| figures.link_up = Some(false)
        });
        (options.on_link)(is_up);
    };
    // A process that was killed could not say so.
    on_link(false);
    let first = Relay::new(current.get().config())?;
    log::info!("connecting to {} as {}", first.name(), first.agent_id());
    loop {
        // A reload leaves the link alone, and what it says of the relay holds from the next dial.
        let relay = &Relay::new(current.get().config())?;
        let Some(dialled) = unless(&mut stop, relay.dial()).await else {
            return Ok(());
        };
        let (failure, was_healthy) = match dialled {
            Ok(connection) => {
                let (mut link, opened) = (Link::new(connection), Instant::now());
                let ended = unless(&mut stop, link.serve(relay, agent, on_link)).await;
                on_link(false);
                let carried_command = link.carried_command();
                link.close().await;
                let Some(failure) = ended else { return Ok(()) };
                (
                    failure,
                    carried_command || opened.elapsed() >= HEALTHY_AFTER,
                )
            }
            Err(failure) => (failure, false),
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
            backoff.after_failure()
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
        if unless(&mut stop, Timer::after(wait)).await.is_none() {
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
    let outcome = link.probe(relay).await;
    link.close().await;
    outcome.map(|()| summary)
}

async fn unless<T>(stop: impl Future<Output = ()>, work: impl Future<Output = T>) -> Option<T> {
    let stopped = async {
        stop.await;
        None
    };
    future::or(stopped, async { Some(work.await) }).await
}

fn count_link(figures: &mut Figures) {
    figures.link_up = Some(true);
    figures.links += 1;
}

fn clock_is_unset() -> bool {
    SystemTime::now() < SystemTime::UNIX_EPOCH + EARLIEST_REAL_TIME
}
