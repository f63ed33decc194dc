//! Running a module as a hook: a payload in, an answer out, and no folder but those that it is given.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output};
use std::time::{Duration, Instant};

use hexward_core::path::ResolvedPath;
use hexward_core::sandbox::{Exposure, FsPolicy, Origin};
use hexward_env::facts::HostFacts;
use hexward_env::program::HostProgram;
use hexward_env::{Places, Sha256};
use hexward_protocol::wasm::{Ending, Limits, file_holding};
use hexward_settings::Settings;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::SealFlags;

use super::files::{Files, Note};
use super::runner::{self, Launch, Runner, Update};
use crate::hooks::{HookModule, MAX_ANSWER_BYTES};
use crate::plan::survey::{Repository, Survey, SurveyContext};

/// Runs the module to its end. At the time limit the error is `TimedOut`.
pub fn run(
    hook: &HookModule,
    input: &[u8],
    places: &Places,
    extra_settings: &[PathBuf],
    limit: Duration,
) -> io::Result<Output> {
    let (began, path) = (Instant::now(), &hook.path);
    let cannot_use = |why: &dyn std::fmt::Display| io::Error::other(format!("{}: {why}", path.display()));
    let module = open_regular(path).map_err(|error| cannot_use(&error))?;
    runner::vet(&module).map_err(|why| cannot_use(&why))?;
    let (input, output, errors) = (file_holding(input)?, collector()?, collector()?);
    let runner = Runner::spawn(&HostProgram::own(runner::PROGRAM, places)?, errors.as_fd(), false)?;
    let launch = Launch {
        module,
        arguments: &hook.arguments,
        environment: &mut hook.environment.iter().map(|(name, value)| (&**name, &**value)),
        limits: Limits { fuel: hook.fuel, memory_mb: Some(hook.memory_mb), cpu_seconds: None },
        streams: [input.as_fd(), output.as_fd(), errors.as_fd()],
        places,
    };
    let runner = launch.start(runner, files(hook, places, extra_settings)?)?;
    let (status, remarks) = follow(runner, &|| limit.checked_sub(began.elapsed()))?;
    let (stdout, mut stderr) = (collected(output)?, collected(errors)?);
    // Standard error is the reason of a deny, and otherwise says why the hook failed.
    if status != 2 {
        stderr.extend(remarks.bytes());
    }
    Ok(Output { status: ExitStatus::from_raw(i32::from(status) << 8), stdout, stderr })
}

/// The exit status, and a remark on the first thing that the module was refused.
fn follow(mut runner: Runner, time_left: &dyn Fn() -> Option<Duration>) -> io::Result<(u8, String)> {
    let mut remark = None;
    loop {
        let left = Timespec::try_from(time_left().ok_or(ErrorKind::TimedOut)?).ok();
        let _ = rustix::event::poll(&mut [PollFd::new(&runner, PollFlags::IN)], left.as_ref());
        let update = runner.serve(&mut |note| {
            if let (Note::Refused(path, access, obstacle), None) = (note, &remark) {
                let grounds = match obstacle.rule.as_str() {
                    "sandbox:allow-list" => "its `allowRead` and `allowWrite`",
                    _ => &obstacle.grounds,
                };
                remark = Some(format!(" (it was refused {access} {}, by {grounds})", path.display()));
            }
        });
        match update {
            Update::Nothing => {}
            Update::MemoryRefused => remark = Some(" (it ran into its `memoryMB`)".into()),
            Update::Ended(Ending::Exited(status)) => return Ok((status, remark.unwrap_or_default())),
            Update::Ended(ending) => {
                return Err(io::Error::other(format!("{ending}{}", remark.unwrap_or_default())));
            }
            Update::Died(status) => {
                return Err(io::Error::other(format!("its runner ended with {}", status?)));
            }
        }
    }
}

/// Anything else, such as a named pipe, could hold the call up.
fn open_regular(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() { File::open(path) } else { Err(io::Error::other("it is not a file")) }
}

/// The walls are those of the settings as they are now. Few hooks have folders, so no other call reads them.
fn files(hook: &HookModule, places: &Places, settings: &[PathBuf]) -> io::Result<Option<Files>> {
    let folders = hook.folders.clone();
    if folders.is_empty() {
        return Ok(None);
    }
    let permissions = Settings::load(places, settings).and_then(|settings| settings.policy(None));
    let walls = permissions.map_err(io::Error::other)?.0.walls();
    let fingerprint = Sha256::digest(format!("{} {walls:?}", env!("CARGO_PKG_VERSION"))).to_vec();
    let (mut policy, facts) = (FsPolicy::new(walls), HostFacts::new(places));
    for (path, is_writable) in folders {
        let resolved = ResolvedPath::new(&path, &facts);
        // The agent could have made a link in the worktree, to have the hook work wherever it likes.
        if resolved.written() != resolved.real() {
            if path.starts_with(places.worktree()) {
                return Err(io::Error::other(format!(
                    "{} leads through a link; name its target",
                    path.display()
                )));
            }
            policy.grant(resolved.written(), Exposure::Link(resolved.real().into()), Origin::Caller);
        }
        policy.grant(
            resolved.real(),
            if is_writable { Exposure::Write } else { Exposure::Read },
            Origin::Caller,
        );
    }
    let around = SurveyContext {
        facts: &facts,
        memory: places.state_dir().join("sandbox/hooks"),
        fingerprint,
        places,
        hides_sockets: false,
        defers_packages: false,
    };
    let survey = Survey::take(&mut policy, Repository::of(places), &around);
    Ok(Some(Files::new(policy, survey, places.worktree(), places)?))
}

/// A file in memory that takes a stream. It cannot grow, and only what is written to it takes room.
fn collector() -> io::Result<File> {
    let file = file_holding(b"")?;
    file.set_len(2 * MAX_ANSWER_BYTES)?;
    rustix::fs::fcntl_add_seals(&file, SealFlags::GROW | SealFlags::SHRINK)?;
    Ok(file)
}

fn collected(mut file: File) -> io::Result<Vec<u8>> {
    let length = file.stream_position()?;
    if length > MAX_ANSWER_BYTES {
        return Err(io::Error::other(format!("it wrote more than {} MB", MAX_ANSWER_BYTES >> 20)));
    }
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}
