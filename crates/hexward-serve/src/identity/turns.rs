//! Whose sign-in may go to the provider now.
//!
//! Anyone can make up a callback that has to be put to the provider. So one address gets only a share of the slots, and
//! whoever finds none free waits in line, which takes no thread. Clients behind one proxy share an address and a line.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::locked;

/// Each holds a thread.
const SLOTS: usize = 256;
const SLOTS_OF_ONE_ADDRESS: usize = 32;

pub(crate) struct Turns {
    all: Arc<Semaphore>,
    by_address: Mutex<HashMap<IpAddr, Weak<Semaphore>>>,
}

/// It lasts until it is dropped.
pub(crate) struct Turn {
    _slots: [OwnedSemaphorePermit; 2],
}

impl Turns {
    pub(super) fn new() -> Self {
        Self { all: Arc::new(Semaphore::new(SLOTS)), by_address: Mutex::default() }
    }

    pub(crate) async fn wait(&self, client: IpAddr) -> Option<Turn> {
        let own = self.share_of(client).acquire_owned().await.ok()?;
        Some(Turn { _slots: [own, Arc::clone(&self.all).acquire_owned().await.ok()?] })
    }

    fn share_of(&self, client: IpAddr) -> Arc<Semaphore> {
        // One machine has a whole /64.
        let address = match client.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address @ IpAddr::V4(_) => address,
        };
        let mut shares = locked(&self.by_address);
        shares.get(&address).and_then(Weak::upgrade).unwrap_or_else(|| {
            shares.retain(|_, share| share.strong_count() > 0);
            let share = Arc::new(Semaphore::new(SLOTS_OF_ONE_ADDRESS));
            shares.insert(address, Arc::downgrade(&share));
            share
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_has_one_share_however_it_connects() {
        let turns = Turns::new();
        let share = |address: &str| turns.share_of(address.parse().unwrap());
        let is_same = |one, other| Arc::ptr_eq(&share(one), &share(other));
        assert!(is_same("192.0.2.1", "::ffff:192.0.2.1") && is_same("2001:db8::1", "2001:db8::2:3"));
        assert!(
            !is_same("::ffff:192.0.2.1", "::ffff:192.0.2.2") && !is_same("2001:db8::1", "2001:db8:0:1::1")
        );
    }
}
