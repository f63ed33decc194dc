//! What a sandbox's first process is to run, and on which terms. It can travel to another program.

use std::ffi::{CString, OsStr, OsString};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hexward_core::sandbox::Profile;
use hexward_sys::process::Image;
use serde::{Deserialize, Serialize};

use super::filter::{Filter, Parts};
use super::launch::{Identity, Launch};
use super::layout::text;
use super::limits::{ControlGroup, PerProcess};
use super::rights::{Landlock, Rights, Use};
use crate::SandboxError;
use crate::job::Job;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Errand {
    landlock: Landlock,
    uses: Vec<(CString, Use)>,
    limits: PerProcess,
    has_broker: bool,
    is_strict: bool,
    all_sockets: bool,
    shares_terminal: bool,
    keeps_background: bool,
    folder: CString,
    program_candidates: Vec<CString>,
    arguments: Vec<CString>,
    environment: Vec<CString>,
}

impl Errand {
    pub(super) fn new(
        job: &Job,
        landlock: Landlock,
        has_broker: bool,
        uses: Vec<(CString, Use)>,
        limits: PerProcess,
    ) -> Result<Self, SandboxError> {
        let c_strings = |strings: &mut dyn Iterator<Item = Vec<u8>>| {
            let converted: Result<Vec<CString>, _> = strings.map(CString::new).collect();
            converted.map_err(|_| {
                SandboxError::failed(
                    "an argument or a variable holds a NUL byte, which no program can be given",
                )
            })
        };
        let variables = &job.plan.environment;
        let program = Path::new(job.arguments.first().map_or(OsStr::new(""), OsString::as_os_str));
        let search_path = variables.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
        Ok(Self {
            landlock,
            uses,
            limits,
            has_broker,
            is_strict: has_broker && job.plan.profile == Profile::Strict,
            all_sockets: job.all_sockets,
            shares_terminal: job.shares_terminal,
            keeps_background: job.keeps_background,
            folder: text(job.cwd),
            program_candidates: match program.as_os_str().as_bytes() {
                [] => Vec::new(),
                name if name.contains(&b'/') => vec![text(program)],
                _ => search_path.map(|folder| text(folder.join(program))).collect(),
            },
            arguments: c_strings(&mut job.arguments.iter().map(|word| word.as_bytes().to_vec()))?,
            environment: c_strings(
                &mut variables.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat()),
            )?,
        })
    }

    /// Only finds a program, to show that a sandbox can be built.
    pub(crate) fn trial(program: &str) -> Self {
        Self { folder: c"/".into(), program_candidates: vec![text(program)], ..Self::default() }
    }

    /// A launch with no network and no mounts yet.
    pub(crate) fn launch<'a>(&self, streams: [BorrowedFd<'a>; 3], groups: &'a [ControlGroup]) -> Launch<'a> {
        let shell = [c"sh", c"-c", c"exec \"$0\" \"$@\""].map(CString::from);
        Launch {
            joined: None,
            network_channel: None,
            identity: Identity::current(),
            mounts: Vec::new(),
            has_renounced: false,
            rights: Rights::new(self.landlock, &self.uses, streams, self.all_sockets),
            filter: Filter::new(Parts {
                broker: self.has_broker,
                strict: self.is_strict,
                unscoped_group: self.shares_terminal && !self.landlock.scopes_signals(),
            }),
            control_groups: groups,
            limits: self.limits.resources(),
            streams,
            shares_terminal: self.shares_terminal,
            keeps_background: self.keeps_background,
            folder: self.folder.clone(),
            program_candidates: self.program_candidates.clone(),
            image_as_script: Image::new(
                [shell.as_slice(), &self.arguments].concat(),
                self.environment.clone(),
            ),
            image: Image::new(self.arguments.clone(), self.environment.clone()),
        }
    }
}
