//! Keeps this program quick to start. The kernel caches a file in pieces whose size depends on how it was last
//! written or read, and a hook call from single pages takes a third longer than one from pieces of 2 MB.

use std::fs::File;
use std::time::{Duration, SystemTime};

use hexward::Places;

/// Gathering copies the program and may have to tidy the machine's memory first, so it is seldom done.
const PAUSE: Duration = Duration::from_secs(3600);

/// Called once for each session. Whatever fails here only leaves later starts as slow as they were.
pub fn tend(places: &Places) {
    let stamp = places.state_dir().join("gathered");
    let age = stamp.metadata().and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
    if age.is_none_or(|age| age > PAUSE)
        && File::create(stamp).and_then(|stamp| stamp.set_modified(SystemTime::now())).is_ok()
    {
        #[cfg(target_os = "linux")]
        hexward::internal::gather_program();
    }
}
