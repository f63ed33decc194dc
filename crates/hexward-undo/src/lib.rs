//! Undo: saves what a call is about to change, lists what it changed, and takes it back.
//!
//! A [`Recording`] is told of each change beforehand. It notes what was at the path, and saves content that would be
//! lost. In the end it compares, and leaves a [`Record`] in the [`Store`]: for each path, the state before and after.
//! A [`Plan`] leads from the one back to the other, and is carried out under a recording of its own.
//! The store also keeps the [`held`] changes to protected files, which undo takes back with the rest.
//!
//! This crate is a part of hexward and promises nothing. The `hexward` crate is the library.

mod config;
mod disk;
mod error;
pub mod held;
mod history;
mod loss;
mod notices;
mod path_text;
mod record;
mod recording;
mod report;
mod review;
mod state;
mod store;
mod undo;

pub use config::Config;
pub use error::UndoError;
pub use history::Filter;
pub use notices::{leave_notice, take_notices};
pub use record::{Call, ChangeKind, ChangedFile, Record, Summary};
pub use recording::{Baseline, Intent, Recording, Ticket};
pub use review::Reviewed;
pub use state::FileKind;
pub use store::{Store, Usage};
pub use undo::{Action, Conflict, Content, Difference, Outcome, Plan, Selection, Step, Target};
