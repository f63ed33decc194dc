//! What every sandbox's network has in common.

use std::net::Ipv4Addr;

/// The sandbox's own address. Names are answered with the addresses after it, a block kept for tests.
pub const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
