//! Whether a host will really call hexward in the project at hand: the checks that hosts share.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use hexward::Places;
use hexward_core::text::printable;
use serde_json::Value;

use crate::install::{Entries, Scope, Target, document, own_program};

pub(crate) const WITH_SANDBOX: &str =
    "tool calls are decided, recorded and redacted, and commands run in the sandbox.";

pub(crate) const WITHOUT_SANDBOX: &str =
    "tool calls are decided, recorded and redacted. hexward's sandbox is not around its commands.";

const NOT_GUARDED: &str = "not guarded.";

/// One line of `hexward doctor`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finding {
    /// False if calls fail or go unchecked.
    pub healthy: bool,
    /// The host's title.
    pub subject: &'static str,
    /// What was found.
    pub message: String,
    /// What to do about it.
    pub advice: Option<String>,
}

impl Finding {
    /// Whether it says that the host's calls are checked, but that its commands run outside the sandbox.
    pub fn lacks_sandbox(&self) -> bool {
        self.message.contains(WITHOUT_SANDBOX)
    }

    /// Whether it says that hexward is not installed in the host.
    pub fn is_unguarded(&self) -> bool {
        self.message == NOT_GUARDED
    }
}

/// What is wrong, and what to do about it.
pub(crate) struct Fault(pub String, pub String);

impl Fault {
    /// One that another install for `host` mends.
    pub fn mended_by_install(host: &str, scope: Scope, message: String) -> Self {
        let managed = if scope == Scope::Managed { " --managed" } else { "" };
        Self(message, format!("Run `hexward install {host}{managed}`."))
    }

    /// That of a setting which switches the hook off. A managed install outranks other files.
    pub fn switched_off(host: &str, scope: Scope, file: &Path, setting: &str) -> Self {
        let advice = match scope {
            Scope::User => format!(
                "Remove it, or put hexward beyond a project's reach: `sudo hexward install {host} --managed`."
            ),
            Scope::Managed => "Remove it.".into(),
        };
        Self(format!("{setting} in {} switches hexward off here.", file.display()), advice)
    }
}

/// A host's faults or, if it has none, the `summary` of what is guarded.
pub(crate) fn findings(
    name: &str,
    title: &'static str,
    summary: Option<&str>,
    faults: Vec<Fault>,
) -> Vec<Finding> {
    let finding = |healthy, message: &str, advice| Finding {
        healthy,
        subject: title,
        message: printable(message).into_owned(),
        advice,
    };
    match summary {
        _ if !faults.is_empty() => {
            faults.into_iter().map(|Fault(message, advice)| finding(false, &message, Some(advice))).collect()
        }
        Some(WITHOUT_SANDBOX) if cfg!(target_os = "linux") => {
            let advice = format!(
                "A program that a command starts has all your rights. To gain the sandbox, run `hexward install {name}` again."
            );
            vec![finding(true, WITHOUT_SANDBOX, Some(advice))]
        }
        Some(summary) => vec![finding(true, summary, None)],
        None => {
            vec![finding(true, NOT_GUARDED, Some(format!("If you use it, run `hexward install {name}`.")))]
        }
    }
}

/// The finding that a host is guarded by another `program` than an install from here would give it.
pub(crate) fn other_program(name: &str, title: &'static str, scope: Scope, program: &str) -> Finding {
    let message = format!("it calls {program}, which does not keep up with this hexward.");
    let Fault(message, advice) = Fault::mended_by_install(name, scope, message);
    Finding { healthy: true, subject: title, message: printable(&message).into_owned(), advice: Some(advice) }
}

/// A settings file that has hexward's handlers.
pub(crate) struct Installed {
    pub scope: Scope,
    pub entries: Entries,
    pub settings: Value,
}

impl Installed {
    /// The user's install and the managed one, with the faults of their own files.
    pub fn find(
        entries_for: impl Fn(&Target<'_>) -> Entries,
        places: &Places,
        faults: &mut Vec<Fault>,
    ) -> [Option<Self>; 2] {
        [Scope::User, Scope::Managed].map(|scope| {
            let expected =
                entries_for(&Target { scope, places, program: &own_program().unwrap_or_default() });
            let file = expected.file.display();
            let text = fs::read_to_string(&expected.file).ok()?;
            let broken = |problem| {
                Fault(format!("no hook in {file} runs, because {problem}"), "Mend the file.".into())
            };
            let settings = document::value(&text, expected.allows_comments)
                .map_err(|problem| faults.push(broken(problem)))
                .ok()?;
            let program =
                document::handlers(&settings).iter().find_map(|found| expected.program_of(found.handler))?;
            let installed =
                Self { scope, entries: entries_for(&Target { scope, places, program: &program }), settings };
            if !is_program(&program, places) {
                faults.push(installed.to_reinstall(format!("{file} calls {program}, which is not there.")));
            } else if !document::has_handlers(&installed.settings, &installed.entries) {
                let message = format!(
                    "hexward's hooks in {file} are incomplete or altered, so calls may go unchecked."
                );
                faults.push(installed.to_reinstall(message));
            }
            Some(installed)
        })
    }

    /// A fault that another install mends.
    pub fn to_reinstall(&self, message: String) -> Fault {
        Fault::mended_by_install(self.entries.host, self.scope, message)
    }

    /// The fault of a setting that switches the hook off.
    pub fn switched_off(&self, file: &Path, setting: &str) -> Fault {
        Fault::switched_off(self.entries.host, self.scope, file, setting)
    }
}

/// Whether that path, or that name on `PATH`, can be run.
pub(crate) fn is_program(program: &str, places: &Places) -> bool {
    let runs = |file: &Path| {
        file.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
    };
    std::env::split_paths(places.var("PATH").unwrap_or_default()).any(|folder| runs(&folder.join(program)))
}
