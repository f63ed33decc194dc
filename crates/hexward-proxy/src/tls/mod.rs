//! Both ends of a TLS connection that is opened to judge its requests or to swap a stand-in.

mod authority;
mod trust;

pub(crate) use authority::Authority;
pub(crate) use trust::Trust;

const HTTP_1_1: &[u8] = b"http/1.1";

/// A host as certificates spell it: an IPv6 address has no brackets.
fn subject(host: &hexward_core::net::HostName) -> String {
    host.address().map_or_else(|| host.to_string(), |address| address.to_string())
}
