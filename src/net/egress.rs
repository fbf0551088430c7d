//! Keeps a source's connections to the hosts that it is allowed.
//!
//! The list travels with the source's work rather than through each driver, so that no driver can forget it,
//! not even for a redirect or a second server.

use std::cell::RefCell;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::time::Instant;

use smol::future;

use super::deadline::share;
use super::lookup::look_up;
use crate::config::{AllowedHost, AllowedHosts};
use crate::error::{Error, Result, Step};

thread_local! {
    /// Set only while work with an allow list is being polled.
    static ALLOWED: RefCell<Option<AllowedHosts>> = const { RefCell::new(None) };
}

/// Runs `work` so that [`resolve`](super::tcp::resolve) gives it only allowed addresses. `None` allows all.
pub async fn with_allow_list<T>(hosts: Option<AllowedHosts>, work: impl Future<Output = T>) -> T {
    /// Puts the outer list back after a poll, even one that panics.
    struct Restore(Option<AllowedHosts>);
    impl Drop for Restore {
        fn drop(&mut self) {
            ALLOWED.set(self.0.take());
        }
    }
    let mut work = pin!(work);
    future::poll_fn(|cx| {
        let _restore = Restore(ALLOWED.replace(hosts.clone()));
        work.as_mut().poll(cx)
    })
    .await
}

/// Keeps those of `host`'s addresses that the running work may connect to: at least one.
pub(super) async fn keep_allowed(
    host: &str,
    mut addresses: Vec<SocketAddr>,
    deadline: Instant,
) -> Result<Vec<SocketAddr>> {
    let Some(entries) = ALLOWED.with_borrow(Clone::clone) else {
        return Ok(addresses);
    };
    let mut permitted: Vec<IpAddr> = Vec::new();
    for entry in entries.iter() {
        match entry {
            AllowedHost::Network(network) => {
                let candidates = addresses.iter().map(SocketAddr::ip);
                permitted.extend(candidates.filter(|&address| network.contains(address)));
            }
            // Not looked up twice, since a name with many addresses need not give the same ones again.
            AllowedHost::Name(name) if name.eq_ignore_ascii_case(host) => return Ok(addresses),
            AllowedHost::Name(_) => {}
        }
    }
    // Failing that, `host` may be another name or an address of an allowed name.
    for entry in entries.iter() {
        if permitted.is_empty()
            && let AllowedHost::Name(name) = entry
        {
            let named = look_up(name, 0, share(deadline, 2))
                .await
                .unwrap_or_default();
            let is_named = |ip: &IpAddr| named.iter().any(|address| address.ip() == *ip);
            permitted.extend(addresses.iter().map(SocketAddr::ip).filter(is_named));
        }
    }
    addresses.retain(|address| permitted.contains(&address.ip()));
    if addresses.is_empty() {
        return Err(Error::connect(
            Step::Config,
            format!("{host} is not among allow_hosts in [relay]"),
        ));
    }
    Ok(addresses)
}
