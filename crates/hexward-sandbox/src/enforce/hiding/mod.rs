//! Keeping files hidden: which secret files are the commands' own, and what the host changes while one runs.

mod watch;

pub(crate) use self::watch::{Exposed, Guard, Watch, checkout_around};
