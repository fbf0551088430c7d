//! Which hosts a source may connect to.

use std::net::IpAddr;
use std::sync::Arc;

pub type AllowedHosts = Arc<[AllowedHost]>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AllowedHost {
    Network(Network),
    /// Stands for the addresses that it has when a connection is made.
    Name(String),
}

/// An address, and how many of its leading bits count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network {
    address: IpAddr,
    prefix: u32,
}

impl AllowedHost {
    pub fn parse(text: &str) -> Option<Self> {
        let is_name = text.contains(|c: char| c.is_ascii_alphabetic())
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        Network::parse(text)
            .map(Self::Network)
            .or_else(|| is_name.then(|| Self::Name(text.into())))
    }
}

impl Network {
    /// `192.0.2.7`, `192.0.2.0/24` or `2001:db8::/32`
    pub fn parse(text: &str) -> Option<Self> {
        let (address, prefix) = text
            .split_once('/')
            .map_or((text, None), |(address, bits)| (address, Some(bits)));
        let address: IpAddr = address.parse().ok()?;
        let width = if address.is_ipv4() { 32 } else { 128 };
        let prefix = prefix.map_or(Some(width), |bits| bits.parse().ok())?;
        (prefix <= width).then_some(Self { address, prefix })
    }

    pub fn contains(self, address: IpAddr) -> bool {
        match (self.address, address.to_canonical()) {
            (IpAddr::V4(ours), IpAddr::V4(theirs)) => {
                (ours.to_bits() ^ theirs.to_bits()).leading_zeros() >= self.prefix
            }
            (IpAddr::V6(ours), IpAddr::V6(theirs)) => {
                (ours.to_bits() ^ theirs.to_bits()).leading_zeros() >= self.prefix
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_holds_its_addresses_in_any_spelling() {
        let holds = |network, address: &str| {
            Network::parse(network)
                .unwrap()
                .contains(address.parse().unwrap())
        };
        assert!(holds("192.0.2.0/25", "192.0.2.127") && !holds("192.0.2.0/25", "192.0.2.128"));
        assert!(holds("192.0.2.7", "::ffff:192.0.2.7") && !holds("192.0.2.7", "192.0.2.6"));
        assert!(holds("2001:db8::/32", "2001:db8::1") && !holds("::/0", "::ffff:192.0.2.7"));
        for wrong in ["192.0.2.0/33", "192.0.2", "db:5432", "*.plant.test", ""] {
            assert_eq!(AllowedHost::parse(wrong), None, "{wrong}");
        }
    }
}
