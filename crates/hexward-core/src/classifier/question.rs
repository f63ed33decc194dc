//! What the classifier is asked about.

use std::path::Path;

use super::{Likeness, Verdict};
use crate::analysis::{Analysis, FileUse, Reach, Step};
use crate::call::ToolCall;
use crate::facts::Facts;
use crate::obstacle::Obstacle;
use crate::path::{Access, Folders};

/// A call, and the parts of it that rules and mode leave open.
pub(crate) struct Question<'a> {
    pub(crate) call: &'a ToolCall,
    pub(crate) analysis: &'a Analysis,
    pub(crate) open_steps: &'a [&'a Step],
    pub(crate) open_files: &'a [&'a FileUse],
    pub(crate) sandboxed: bool,
    pub(crate) folders: &'a Folders,
    pub(crate) facts: &'a dyn Facts,
    pub(crate) confinement: Option<&'a dyn Confinement>,
    pub(crate) refused: &'a [Likeness],
    pub(crate) second_opinion: Option<&'a dyn SecondOpinion>,
}

impl Question<'_> {
    pub(super) fn leaves_nothing_open(&self) -> bool {
        self.open_steps.is_empty() && self.open_files.is_empty()
    }
}

/// What the sandbox grants every command, without any approval.
pub trait Confinement {
    /// Whether a command may do this at a path outside the allowed folders.
    fn grants_path(&self, path: &Path, access: Access) -> bool;

    /// Whether a command can reach this.
    fn grants_reach(&self, reach: &Reach) -> bool;

    /// Whether settings list the very requests that the step makes, and lend this call any login that they need.
    fn grants_read(&self, _step: &Step, _call: &Analysis) -> bool {
        false
    }

    /// Whether settings list the step to run outside the sandbox. Such a call always asks.
    fn runs_outside(&self, step: &Step) -> bool;

    /// Whether undo saves the files that a command changes.
    fn saves_changes(&self) -> bool {
        false
    }

    /// Whether the sandbox's settings take any path away.
    fn withholds_files(&self) -> bool {
        false
    }

    /// The setting of the sandbox that takes this access away. It holds for the file tools too.
    fn withholding(&self, _path: &Path, _access: Access) -> Option<Obstacle> {
        None
    }
}

/// A further judge, asked only about calls that would otherwise be approved.
pub trait SecondOpinion {
    /// Anything but [`Class::Safe`](super::Class::Safe) withholds the approval. Failure is `Unknown`.
    fn judge(&self, call: &ToolCall, analysis: &Analysis, sandboxed: bool) -> Verdict;
}
