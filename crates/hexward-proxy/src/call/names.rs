//! The addresses that the sandbox's resolver has given to names.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use hexward_core::net::HostName;

use crate::lock;

/// The rest of 198.18.0.0/15.
const ADDRESSES: u32 = (1 << 17) - 3;

/// Hands out the session's addresses in turn.
#[derive(Default)]
pub(crate) struct Addresses(AtomicU32);

impl Addresses {
    pub fn next(&self, before_first: Ipv4Addr) -> Ipv4Addr {
        Ipv4Addr::from(before_first.to_bits() + 1 + self.0.fetch_add(1, Ordering::Relaxed) % ADDRESSES)
    }
}

/// The names that one command has looked up.
#[derive(Default)]
pub(crate) struct Names(Mutex<HashMap<HostName, Ipv4Addr>>);

impl Names {
    pub fn address_of(&self, name: &HostName) -> Option<Ipv4Addr> {
        lock(&self.0).get(name).copied()
    }

    pub fn count(&self) -> usize {
        lock(&self.0).len()
    }

    pub fn insert(&self, name: HostName, address: Ipv4Addr) {
        lock(&self.0).insert(name, address);
    }

    /// The name that was answered with this address.
    pub fn name_at(&self, host: &HostName) -> Option<HostName> {
        let address = host.address()?;
        lock(&self.0).iter().find(|(_, given)| IpAddr::V4(**given) == address).map(|(name, _)| name.clone())
    }
}
