//! Asks the system's resolver. A lookup cannot be cancelled, so callers share the one that is under way for their
//! name, and a silent name server costs one thread a name however many calls give up on it.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;

use event_listener::Event;

use crate::error::{Error, Result, Step};
use crate::runtime;
use crate::runtime::lock;

static LOOKUPS: Mutex<Vec<Weak<Lookup>>> = Mutex::new(Vec::new());

/// One question to the resolver, which every caller that wants this name waits for.
struct Lookup {
    host: String,
    answer: OnceLock<Result<Vec<SocketAddr>, String>>,
    answered: Event,
}

/// Finds the addresses of `host`, allowed or not: at least one.
pub async fn look_up(host: &str, port: u16, deadline: Instant) -> Result<Vec<SocketAddr>> {
    if let Ok(address) = host.parse::<IpAddr>() {
        return Ok(vec![SocketAddr::new(address, port)]);
    }
    let reason = match runtime::until(deadline, ask_resolver(host)).await {
        Some(Ok(mut addresses)) if !addresses.is_empty() => {
            for address in &mut addresses {
                address.set_port(port);
            }
            return Ok(addresses);
        }
        Some(Ok(_)) => "it has no address".to_owned(),
        Some(Err(reason)) => reason,
        None => "the name server did not answer in time".to_owned(),
    };
    let advice = "check the name and /etc/resolv.conf, or give an IP address";
    Err(Error::connect(
        Step::Dns,
        format!("cannot resolve {host}: {reason}; {advice}"),
    ))
}

/// Waits for the addresses of `host`, which come with port 0.
async fn ask_resolver(host: &str) -> Result<Vec<SocketAddr>, String> {
    let lookup = join_or_start(host);
    loop {
        let answered = lookup.answered.listen();
        if let Some(answer) = lookup.answer.get() {
            return answer.clone();
        }
        answered.await;
    }
}

fn join_or_start(host: &str) -> Arc<Lookup> {
    let mut lookups = lock(&LOOKUPS);
    lookups.retain(|lookup| lookup.strong_count() > 0);
    let is_wanted = |lookup: &Arc<Lookup>| lookup.host == host && lookup.answer.get().is_none();
    if let Some(lookup) = lookups.iter().filter_map(Weak::upgrade).find(is_wanted) {
        return lookup;
    }
    let lookup = Arc::new(Lookup {
        host: host.to_owned(),
        answer: OnceLock::new(),
        answered: Event::new(),
    });
    lookups.push(Arc::downgrade(&lookup));
    let running = lookup.clone();
    smol::unblock(move || {
        let found = (running.host.as_str(), 0).to_socket_addrs();
        running.answer.get_or_init(|| {
            found
                .map(Iterator::collect)
                .map_err(|error| error.to_string())
        });
        running.answered.notify(usize::MAX);
    })
    .detach();
    lookup
}
