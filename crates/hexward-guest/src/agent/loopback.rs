//! The guest's only network interface.

use std::io;

use hexward_protocol::address::OWN_ADDRESS;
use hexward_sys::netlink::Loopback;

/// Brings the loopback up and makes every address local, as far as the agent's capabilities go.
pub(super) fn set_up() {
    let _ = Loopback::open().and_then(|loopback| loopback.set_up());
    let _ = take_all_addresses();
}

/// Lets a listener stand at any listed address.
pub(crate) fn take_all_addresses() -> io::Result<()> {
    let loopback = Loopback::open()?;
    // gVisor takes no routes, but holds all of a loopback's subnet to be local.
    loopback.add_address(OWN_ADDRESS.into(), if loopback.take_all_addresses().is_ok() { 32 } else { 0 })
}
