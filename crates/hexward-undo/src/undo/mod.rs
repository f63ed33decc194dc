//! Taking calls back.

mod apply;
mod difference;
mod net;
mod plan;
mod repository;
mod selection;

pub use self::apply::Outcome;
pub(crate) use self::difference::LARGEST_SHOWN;
pub use self::difference::{Content, Difference};
pub use self::plan::{Action, Conflict, Plan, Step};
pub use self::selection::{Selection, Target};
