//! What retention and forwarding need of a shared storage.

use std::io;

use crate::Extender;

/// The upkeep of a [`Storage`](crate::Storage). Cursors, like heads, are opaque text to it.
pub trait Archive: Sync {
    /// Each chain that has a head, with that head.
    fn heads(&self) -> io::Result<Vec<(String, String)>>;

    /// How far a destination has taken the chains, or nothing.
    fn cursors(&self, destination: &str) -> io::Result<String>;

    /// False while another process forwards to this destination. The turn of one that has died runs out.
    fn take_turn(&self, destination: &str) -> io::Result<bool>;

    /// Prolongs the turn, and fails if it has passed to another.
    fn save_cursors(&self, destination: &str, cursors: &str) -> io::Result<()>;

    /// Lets the next one forward.
    fn end_turn(&self, destination: &str) -> io::Result<()>;

    /// In one step: removes a chain whole, and extends `ledger` as `Storage::append` does.
    /// False, with nothing done, if the chain's head is no longer `head`.
    fn remove(&self, chain: &str, head: &str, ledger: &str, extend: &mut Extender<'_>) -> io::Result<bool>;
}
