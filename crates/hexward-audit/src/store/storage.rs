//! What a trail needs of a storage that the embedding program provides, such as a database.

use std::io;

use crate::PublicKey;

/// Gets a chain's head (`None` if the chain is new) and the keys in use, and returns what to store.
pub type Extender<'a> = dyn FnMut(Option<&str>, &KeysInUse) -> io::Result<Extension> + 'a;

/// A place for one trail's chains. Lines and heads are opaque text to it. The chain `@ledger` lists the others.
pub trait Storage: Send + Sync {
    /// In one step that either happens or does not: locks `chain` against other writers, calls `extend`, and stores
    /// what that returns. No rotation may begin during that step. `extend` never calls the storage.
    fn append(&self, chain: &str, extend: &mut Extender<'_>) -> io::Result<()>;

    /// The keys in use now.
    fn keys(&self) -> io::Result<KeysInUse>;

    /// Every chain that has a head or a line.
    fn chains(&self) -> io::Result<Vec<String>>;

    /// The head that was stored last.
    fn head(&self, chain: &str) -> io::Result<Option<String>>;

    /// At most `most` lines whose number is above `after_seq`, in order, each with its number.
    fn lines(&self, chain: &str, after_seq: u64, most: usize) -> io::Result<Vec<(u64, String)>>;
}

/// The keys that all writers of a storage agree on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeysInUse {
    /// It signs whatever is written.
    pub current: PublicKey,
    /// During a rotation, the key whose heads are still accepted.
    pub retiring: Option<PublicKey>,
}

/// What to add to a chain.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Extension {
    /// Replaces the chain's head.
    pub head: String,
    /// Records with their numbers and without line breaks. There may be none.
    pub lines: Vec<(u64, String)>,
}
