//! Asks the system's resolver. A lookup cannot be cancelled, so callers share the one that is under way for their
//! name, and a silent name server costs one thread a name however many calls give up on it.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use event_listener::Event;

static LOOKUPS: Mutex<Vec<Weak<Lookup>>> = Mutex::new(Vec::new());

struct Lookup {
    host: String,
    answer: OnceLock<Result<Vec<SocketAddr>, String>>,
    answered: Event,
}

/// The addresses of `host`, with port 0.
pub async fn addresses(host: &str) -> Result<Vec<SocketAddr>, String> {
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
    let mut lookups = LOOKUPS.lock().unwrap_or_else(PoisonError::into_inner);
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
