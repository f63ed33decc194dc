//! The caller's variables that a command does not get.

use hexward_core::sandbox::{Plan, environment};
use hexward_env::Places;

/// More would drown the command's own complaint. The log has them all.
const MOST_TOLD: usize = 40;

#[derive(Default)]
pub(super) struct Withheld {
    pub(super) names: Vec<String>,
    /// Those for lack of which a command might fail.
    missed: Vec<String>,
}

impl Withheld {
    pub(super) fn of(places: &Places, plan: &Plan) -> Self {
        let mut absent =
            Vec::from_iter(places.vars().filter(|(name, _)| !plan.environment.contains_key(*name)));
        absent.sort_unstable();
        let mut withheld = Self::default();
        for (name, value) in absent {
            let name = name.to_string_lossy().into_owned();
            withheld.missed.extend(environment::may_be_missed(&name, value).then(|| name.clone()));
            withheld.names.push(name);
        }
        withheld
    }

    /// What to say after a command that failed.
    pub(super) fn notice(&self) -> Option<String> {
        let (told, untold) = self.missed.split_at(self.missed.len().min(MOST_TOLD));
        let more = if untold.is_empty() { String::new() } else { format!(" and {} more", untold.len()) };
        (!told.is_empty()).then(|| {
            format!(
                "hexward: the command ran without {}{more}, which may hold a secret or lead out of the sandbox. \
                 If it needs one, a person can add it to sandbox.environment.pass or sandbox.credentials.",
                told.join(", ")
            )
        })
    }
}
