//! The caller's variables that a command does not get.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use hexward_core::sandbox::{Plan, environment};
use hexward_env::Places;

/// More would drown the command's own complaint. The log has them all.
const MOST_TOLD: usize = 40;
/// A program says last what it lacks.
const TAIL: usize = 8 << 10;

#[derive(Default)]
pub(super) struct Withheld {
    pub(super) names: Vec<String>,
    /// Those for lack of which a command might fail.
    missed: Vec<String>,
    /// In a session of many commands, the file that lists those that were told.
    told: Option<PathBuf>,
    command: String,
    pub(super) output: Arc<Tail>,
}

/// The end of a command's output, where that passes through hexward.
#[derive(Default)]
pub(super) struct Tail(Mutex<Vec<u8>>);

impl Tail {
    pub(super) fn add(&self, output: &[u8]) {
        let mut tail = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend(output.get(output.len().saturating_sub(TAIL)..).unwrap_or_default());
        let excess = tail.len().saturating_sub(TAIL);
        tail.drain(..excess);
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap_or_else(PoisonError::into_inner)).into_owned()
    }
}

impl Withheld {
    /// `session` is the session's folder, unless the command is alone.
    pub(super) fn of(places: &Places, plan: &Plan, command: &str, session: Option<PathBuf>) -> Self {
        let mut absent =
            Vec::from_iter(places.vars().filter(|(name, _)| !plan.environment.contains_key(*name)));
        absent.sort_unstable();
        let told = session.map(|folder| folder.join("withheld-variables"));
        let mut withheld = Self { told, command: command.into(), ..Self::default() };
        for (name, value) in absent {
            let name = name.to_string_lossy().into_owned();
            withheld.missed.extend(environment::may_be_missed(&name, value).then(|| name.clone()));
            withheld.names.push(name);
        }
        withheld
    }

    /// What to say after a command that failed.
    pub(super) fn notice(&self) -> Option<String> {
        let names = self.worth_telling();
        let (told, untold) = names.split_at(names.len().min(MOST_TOLD));
        let more = if untold.is_empty() { String::new() } else { format!(" and {} more", untold.len()) };
        (!told.is_empty()).then(|| {
            format!(
                "hexward: the command ran without {}{more}, which may hold a secret or lead out of the sandbox. \
                 If it needs one, a person can add it to sandbox.environment.pass or sandbox.credentials.",
                told.join(", ")
            )
        })
    }

    /// Many of an agent's commands fail, for other reasons. So a session hears of each variable once, and again
    /// only when the command or its output names it.
    fn worth_telling(&self) -> Vec<&str> {
        let missed = self.missed.iter().map(String::as_str);
        let Some(file) = self.told.as_ref().filter(|_| !self.missed.is_empty()) else {
            return missed.collect();
        };
        let (told, said) = (fs::read_to_string(file).unwrap_or_default(), self.output.text());
        let is_new = |name: &str| !told.lines().any(|line| line == name);
        if self.missed.iter().any(|name| is_new(name)) {
            // If this fails, they are told again.
            let _ = fs::write(file, self.missed.join("\n"));
        }
        let is_named = |name: &str| {
            let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
            self.command.split(is_gap).chain(said.split(is_gap)).any(|word| word == name)
        };
        missed.filter(|name| is_new(name) || is_named(name)).collect()
    }
}
