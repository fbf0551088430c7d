//! Which hosts a source may connect to.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

/// An allow list, which every connection of its sources shares.
pub type AllowedHosts = Arc<[AllowedHost]>;

/// One entry of `allow_hosts`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AllowedHost {
    Network(Network),
    /// Stands for the addresses that it has when a connection is made.
    Name(String),
}

/// A range of addresses, which may be a single one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network(IpNet);

impl AllowedHost {
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(network) = Network::parse(text) {
            return Some(Self::Network(network));
        }
        let has_letter = text.contains(|c: char| c.is_ascii_alphabetic());
        let is_name_character = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        (has_letter && text.chars().all(is_name_character)).then(|| Self::Name(text.into()))
    }
}

impl Network {
    /// Takes `192.0.2.7`, `192.0.2.0/24` or `2001:db8::/32`. `IpNet`'s own parser takes no bare address.
    pub fn parse(text: &str) -> Option<Self> {
        let network = match text.split_once('/') {
            Some((address, bits)) => IpNet::new(address.parse().ok()?, bits.parse().ok()?).ok()?,
            None => IpNet::from(text.parse::<IpAddr>().ok()?),
        };
        Some(Self(network))
    }

    /// An IPv4 address that is mapped into IPv6 counts as IPv4.
    pub fn contains(self, address: IpAddr) -> bool {
        self.0.contains(&address.to_canonical())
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
        assert!(holds("192.0.2.7/024", "192.0.2.200") && holds("0.0.0.0/0", "203.0.113.1"));
        for wrong in ["192.0.2.0/33", "192.0.2", "db:5432", "*.plant.test", ""] {
            assert_eq!(AllowedHost::parse(wrong), None, "{wrong}");
        }
    }
}
