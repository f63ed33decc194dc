//! Why a sandbox did not start.

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

/// A step of the set-up that can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// Starting `hexward-init` and getting its answer.
    Init,
    /// Making or joining the namespaces.
    Namespaces,
    /// Mapping the user's ids.
    Identity,
    /// Setting the loopback up and opening the listeners.
    Network,
    /// Making, entering or sealing the root.
    Root,
    /// One entry of the mount list, named by [`Fault::entry`].
    Mount,
    /// Connecting the standard streams.
    Streams,
    /// Entering the working folder.
    Folder,
    /// Making a process, and limiting it.
    Limits,
    /// Giving up capabilities.
    Privileges,
    /// Applying the Landlock ruleset.
    Landlock,
    /// Installing the system-call filter.
    Filter,
    /// Installing it with a listener.
    Listener,
    /// Finding or executing the program.
    Program,
}

impl Step {
    /// For `map_err`.
    pub fn failed<E: Into<std::io::Error>>(self) -> impl Fn(E) -> Fault {
        move |error| Fault { step: self, entry: 0, code: error.into().raw_os_error().unwrap_or(0) }
    }
}

/// A step that failed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fault {
    /// Which one.
    pub step: Step,
    /// With [`Step::Mount`], the entry's position.
    pub entry: usize,
    code: i32,
}

impl Fault {
    /// The entry at this position of the mount list failed.
    pub fn at_entry(entry: usize, cause: Errno) -> Self {
        Self { step: Step::Mount, entry, code: cause.raw_os_error() }
    }

    /// What the system said.
    pub fn cause(self) -> Errno {
        if (1..4096).contains(&self.code) { Errno::from_raw_os_error(self.code) } else { Errno::IO }
    }
}
