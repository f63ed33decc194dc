//! Who lets a call through, and what that grants.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::request::Request;
use crate::analysis::{Reach, Step};
use crate::path::Access;

/// Who or what let a call through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Approver {
    /// An allow rule.
    Rule,
    /// A hook's allow.
    Hook,
    /// The classifier.
    Classifier,
    /// The mode's fallback.
    Mode,
    /// `accept_all`, answering an ask.
    AcceptAll,
    /// A host's own rules or mode, where hexward would have asked.
    Host,
    /// A person. Only their yes grants everything that the call needs.
    Person,
}

/// What came of an ask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// A person allows this call.
    Once,
    /// A person allows this call, and the decision's suggested rules are saved.
    Always,
    /// A person refuses.
    No,
    /// There is nobody to ask.
    Nobody,
    /// A host's own rules or mode let the call through. It is granted no more than by an allow rule.
    Host,
}

/// What a call needs beyond the allowed folders. It displays as a list for the person who is asked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Needs {
    /// Hosts, remotes and package hosts.
    pub reaches: Vec<Reach>,
    /// Files and folders, resolved.
    pub paths: Vec<(PathBuf, Access)>,
    /// Those of `reaches` for which no allow rule speaks. The classifier approves these only as far as the sandbox
    /// grants them already, so its approval adds nothing to them.
    #[serde(skip)]
    pub unruled: Vec<Reach>,
}

impl Needs {
    pub(super) fn of(request: &Request<'_>, open_steps: &[&Step]) -> Self {
        // An approval is read by a person, so more than this is never granted.
        const MOST: usize = 64;
        let mut needs = Self::default();
        for reach in request.steps().iter().flat_map(|step| &step.reaches) {
            if needs.reaches.len() < MOST && !needs.reaches.contains(reach) {
                needs.reaches.push(reach.clone());
            }
        }
        let count = |reach: &Reach, steps: &mut dyn Iterator<Item = &Step>| {
            steps.filter(|step| step.reaches.contains(reach)).count()
        };
        let is_unruled = |reach: &&Reach| {
            count(reach, &mut open_steps.iter().copied()) == count(reach, &mut request.steps().iter())
        };
        needs.unruled = needs.reaches.iter().filter(is_unruled).cloned().collect();
        for file in request.files().filter(|_| !request.policy.folders().is_fenced()) {
            for path in file.roots().filter(|path| !request.holds(path)) {
                let access = request.analysis.needed_access(file, request.policy.folders(), request.facts);
                let need = (path.real().to_path_buf(), access);
                if needs.paths.len() < MOST && !needs.paths.contains(&need) {
                    needs.paths.push(need);
                }
            }
        }
        needs
    }
}

/// A list for the person who is asked; empty if nothing is needed.
impl fmt::Display for Needs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reaches = self.reaches.iter().filter_map(|reach| match reach {
            Reach::Host { host, port } => Some(format!("{host}:{port}")),
            Reach::GitRemote(name) => {
                Some(format!("the git remote {} with your credentials", name.as_deref().unwrap_or("in use")))
            }
            Reach::Forge => Some("the repository's service with your token".to_owned()),
            Reach::Packages(manager) => Some(format!("the package hosts of {manager}")),
            Reach::Unknown => None,
        });
        let paths = self.paths.iter().map(|(path, access)| format!("{access} {}", path.display()));
        f.write_str(&reaches.chain(paths).collect::<Vec<_>>().join(", "))
    }
}
