//! Keeping files hidden: which secret files are the commands' own, and what the host changes while one runs.

mod ledger;
mod secrets;
mod watch;

pub(super) use self::secrets::Secrets;
pub(super) use self::watch::{Exposed, Guard, Watch, checkout_around};
