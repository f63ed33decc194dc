//! What a sandbox's first process is to run, and under which restrictions.

use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hexward_core::sandbox::Profile;
use hexward_protocol::init::{Channel, CommandSpec, Outgoing, ProcessLimits};

use super::broker::Holding;
use super::filter::{self, Parts};
use super::layout::text;
use super::limits::Enforcement;
use super::rights::{self, Landlock, Use};
use crate::SandboxError;
use crate::job::Job;

/// A [`CommandSpec`] with the descriptors that it names.
pub(crate) struct Command<'a> {
    spec: CommandSpec,
    descriptors: Outgoing<'a>,
}

impl<'a> Command<'a> {
    /// `held` is there if a broker is.
    pub(super) fn new(
        job: &Job<'a>,
        landlock: Landlock,
        held: Option<&Holding>,
        uses: &[(CString, Use)],
        enforcement: &'a Enforcement,
        shares_processes: bool,
    ) -> Result<Self, SandboxError> {
        // It may signal the session's other jobs, and the namespace keeps it from everything else.
        let scopes_signals = landlock.scopes_signals() && !shares_processes;
        let variables = &job.plan.environment;
        let program = Path::new(job.arguments.first().map_or(OsStr::new(""), OsString::as_os_str));
        let search_path = variables.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
        let (streams, mut descriptors) = (job.streams.each_ref().map(AsFd::as_fd), Outgoing::default());
        let spec = CommandSpec {
            streams: streams.map(|stream| descriptors.add(stream)),
            control_groups: enforcement
                .entrances
                .iter()
                .map(|entrance| descriptors.add(entrance.as_fd()))
                .collect(),
            limits: enforcement.per_process,
            rights: rights::ruleset(landlock, uses, streams, job.all_sockets, scopes_signals),
            filter: filter::compile(Parts {
                broker: held.is_some(),
                listings: held.is_some_and(Holding::corrects_listings),
                strict: held.is_some() && job.plan.profile == Profile::Strict,
                unscoped_group: job.shares_terminal && !scopes_signals,
            }),
            shares_terminal: job.shares_terminal,
            keeps_background: job.keeps_background,
            awaits_held: held.is_some_and(Holding::is_due),
            folder: text(job.cwd),
            program_candidates: match program.as_os_str().as_bytes() {
                [] => Vec::new(),
                name if name.contains(&b'/') => vec![text(program)],
                _ => search_path.map(|folder| text(folder.join(program))).collect(),
            },
            arguments: c_strings(job.arguments.iter().map(|word| word.as_bytes().to_vec()))?,
            environment: c_strings(
                variables.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat()),
            )?,
        };
        Ok(Self { spec, descriptors })
    }

    /// Only has to find a program, to show that a sandbox can be built.
    pub(crate) fn trial(program: &str, null: BorrowedFd<'a>) -> Self {
        let mut descriptors = Outgoing::default();
        let spec = CommandSpec {
            streams: [null; 3].map(|stream| descriptors.add(stream)),
            control_groups: Vec::new(),
            limits: ProcessLimits::default(),
            rights: None,
            filter: filter::compile(Parts::default()),
            shares_terminal: false,
            keeps_background: false,
            awaits_held: false,
            folder: c"/".into(),
            program_candidates: vec![text(program)],
            arguments: vec![text(program), c"--version".into()],
            environment: Vec::new(),
        };
        Self { spec, descriptors }
    }

    pub(super) fn send(&self, channel: &Channel) -> io::Result<()> {
        channel.send(&self.spec, self.descriptors.all())
    }
}

fn c_strings(strings: impl Iterator<Item = Vec<u8>>) -> Result<Vec<CString>, SandboxError> {
    strings.map(CString::new).collect::<Result<_, _>>().map_err(|_| {
        SandboxError::failed("an argument or a variable holds a NUL byte, which no program can be given")
    })
}
