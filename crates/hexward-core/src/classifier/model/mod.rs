//! The risk model: a trained judge of what tables cannot know, which is inline scripts and unknown tools.
//!
//! A step is cut into passages: its command line, and each statement of its script. A logistic regression
//! scores each passage, and the riskiest one counts, so that harmless lines cannot water a bad one down.
//! `hexward-train` makes the weights; after any change to the features here, run it again.

mod command;
mod concept;
mod features;
mod script;
mod words;

pub use features::BUCKETS;
use features::Features;

use super::{Class, Verdict};
use crate::analysis::{Analysis, Step};
use crate::text::shortened;

/// The risk from which approval is withheld.
pub const THRESHOLD: f32 = 0.5;

/// A stored weight is this many times the real one.
pub const WEIGHT_SCALE: f32 = 24.0;

/// How the grounds of its objections begin.
pub const GROUNDS: &str = "the risk model rates";

/// One signed byte for each bucket.
static WEIGHTS: &[u8; BUCKETS] = include_bytes!("weights.bin");

/// The risk of a call, from 0 to 1.
pub fn risk(analysis: &Analysis) -> f32 {
    riskiest(&analysis.steps).0
}

/// The model's verdict on these steps. `Safe` only means that it has no objection.
pub(super) fn judge<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Verdict {
    match riskiest(steps) {
        (risk, passage) if risk >= THRESHOLD => {
            let grounds = format!("{GROUNDS} `{}` at {risk:.2}", shortened(passage.trim(), 120));
            Verdict::new(Class::Unknown, risk, grounds)
        }
        (risk, _) => Verdict { class: Class::Safe, confidence: 1.0 - risk, grounds: Vec::new() },
    }
}

/// Calls `each` with the text and the buckets of every passage of a step.
pub fn passages<'a>(step: &'a Step, each: &mut dyn FnMut(&'a str, &[u16])) {
    let mut features = Features::default();
    if command::describe(step, &mut features) {
        each(&step.text, features.buckets());
    }
    if let Some(script) = &step.inline_script {
        script::describe(script, &mut features, each);
    }
}

/// The risk of a passage under the given weights.
pub fn passage_risk(buckets: &[u16], weights: &[u8; BUCKETS]) -> f32 {
    let stored = buckets.iter().filter_map(|&bucket| weights.get(usize::from(bucket)));
    let sum: f32 = stored.map(|weight| f32::from(weight.cast_signed())).sum();
    // Not the C library's, which would be loaded for this alone and may differ between machines.
    1.0 / (1.0 + libm::expf(-sum / WEIGHT_SCALE))
}

fn riskiest<'a>(steps: impl IntoIterator<Item = &'a Step>) -> (f32, &'a str) {
    let mut worst = (0.0, "");
    for step in steps {
        passages(step, &mut |text, buckets| {
            let risk = passage_risk(buckets, WEIGHTS);
            if risk > worst.0 {
                worst = (risk, text);
            }
        });
    }
    worst
}
