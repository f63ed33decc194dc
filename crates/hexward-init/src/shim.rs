//! The program as a shim: a confined process like any other, which asks the supervisor to do a program's work.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, ExitCode};

use hexward_protocol::shim::{self, Answer, Format, ORIGINALS, Request, SOCKET};
use hexward_sys::privileges;
use hexward_sys::signal::Signals;
use rustix::fs::MemfdFlags;

/// Git hands a key that is written out in its configuration over in a file of this name.
const KEY_FILE_PREFIX: &str = ".git_signing_key_tmp";

pub(crate) fn run(program: &OsStr, arguments: &[OsString]) -> io::Result<ExitCode> {
    let words: Option<Vec<&str>> = arguments.iter().map(|word| word.to_str()).collect();
    match (Format::ALL.into_iter().find(|format| program == format.program()), words) {
        (Some(Format::Ssh), Some(words)) => ssh_keygen(&words),
        (Some(format), Some(words)) => gnupg(format, &words),
        (Some(_), None) => run_here(program, arguments, None, None),
        (None, words) => {
            let request = |words: Vec<&str>| Request::FindSockets {
                program: program.to_string_lossy().into(),
                arguments: words.into_iter().map(Into::into).collect(),
            };
            let answer = words.map_or(Ok(Answer::Declined(None)), |words| ask(&request(words)))?;
            conclude(answer, Path::new(ORIGINALS).join(program), arguments, None)
        }
    }
}

/// The other end of [`Request::FindSockets`], in a copy of the first process. Returns its exit status.
pub(crate) fn run_beside(program: &str, arguments: &[String], answers: &OwnedFd) -> i32 {
    let running = || {
        // The supervisor must see its channel close if the first process is killed.
        rustix::stdio::dup2_stdin(answers)?;
        hexward_sys::process::close_inherited()?;
        privileges::lock_out_root().and_then(|()| privileges::drop_all(None))?;
        Signals::NONE.become_mask();
        #[expect(
            clippy::disallowed_methods,
            reason = "it runs in the sandbox, and the supervisor has vetted it"
        )]
        let output = Command::new(program).args(arguments).env_clear().current_dir("/").output()?;
        shim::send(&io::stdin().as_fd().try_clone_to_owned()?.into(), &Answer::from(output))
    };
    running().is_err().into()
}

fn gnupg(format: Format, words: &[&str]) -> io::Result<ExitCode> {
    let keyring = std::env::var("GNUPGHOME").ok();
    let mut input = Vec::new();
    let mut object = || io::stdin().read_to_end(&mut input).map(|_| input.clone());
    let request = match words {
        ["--status-fd=2", "-bsau", key] => {
            Request::Sign { format, key: (*key).into(), keyring, object: object()? }
        }
        [.., "--status-fd=1", "--verify", signature, "-"] => {
            Request::Verify { format, keyring, signature: fs::read(signature)?, object: object()? }
        }
        _ => return run_here(format.program(), words, None, None),
    };
    conclude(ask(&request)?, format.program(), words, Some(&input))
}

fn ssh_keygen(words: &[&str]) -> io::Result<ExitCode> {
    let (format, program) = (Format::Ssh, Format::Ssh.program());
    let is_shown = |file: &str| fs::metadata(file).is_ok_and(|found| found.len() > 0);
    match words {
        ["-Y", "sign", "-n", "git", "-f", key, .., file] => {
            let is_written_out = key.rsplit('/').next().is_some_and(|name| name.starts_with(KEY_FILE_PREFIX));
            let key = if is_written_out { fs::read_to_string(key)? } else { (*key).into() };
            let mut answer = ask(&Request::Sign { format, key, keyring: None, object: fs::read(file)? })?;
            if let Answer::Ran { status: 0, stdout, .. } = &mut answer {
                fs::write(format!("{file}.sig"), std::mem::take(stdout))?;
            }
            conclude(answer, program, words, None)
        }
        ["-Y", verb @ "find-principals", "-f", signers, rest @ ..]
        | ["-Y", verb @ "verify", "-n", "git", "-f", signers, rest @ ..] => {
            let Answer::Signers { allowed, revoked } = ask(&Request::Signers)? else {
                return run_here(program, words, None, None);
            };
            let (allowed, revoked) = (in_memory(&allowed)?, revoked.as_deref().map(in_memory).transpose()?);
            let name = |file: &File| format!("/proc/self/fd/{}", file.as_raw_fd());
            let mut given = ["-Y", verb, "-n", "git", "-f"].map(String::from).to_vec();
            given.push(if is_shown(signers) { (*signers).into() } else { name(&allowed) });
            // Git leaves out a list that it cannot see.
            if let Some(revoked) = revoked.as_ref().filter(|_| *verb == "verify" && !rest.contains(&"-r")) {
                given.extend(["-r".into(), name(revoked)]);
            }
            given.extend(rest.iter().map(ToString::to_string));
            run_here(program, &given, None, None)
        }
        _ => run_here(program, words, None, None),
    }
}

fn ask(request: &Request) -> io::Result<Answer> {
    let supervisor = UnixStream::connect(SOCKET)?;
    shim::send(&supervisor, request)?;
    shim::receive(&supervisor)
}

/// `input` is what has been read of standard input already.
fn conclude(
    answer: Answer,
    program: impl AsRef<OsStr>,
    arguments: &[impl AsRef<OsStr>],
    input: Option<&[u8]>,
) -> io::Result<ExitCode> {
    match answer {
        Answer::Ran { status, stdout, stderr } => {
            io::stderr().write_all(&stderr)?;
            io::stdout().write_all(&stdout).and_then(|()| io::stdout().flush())?;
            Ok(status.into())
        }
        Answer::Declined(why) => run_here(program, arguments, input, why),
        Answer::Refused | Answer::Signers { .. } => Ok(ExitCode::FAILURE),
    }
}

fn run_here(
    program: impl AsRef<OsStr>,
    arguments: &[impl AsRef<OsStr>],
    input: Option<&[u8]>,
    why: Option<String>,
) -> io::Result<ExitCode> {
    #[expect(clippy::disallowed_methods, reason = "a shim is confined, and so is what it starts")]
    let mut command = Command::new(program);
    if let Some(input) = input {
        command.stdin(in_memory(input)?);
    }
    let status = command.args(arguments).status();
    if let Some(why) = why.filter(|_| !status.as_ref().is_ok_and(|status| status.success())) {
        writeln!(io::stderr(), "hexward: {why}")?;
    }
    Ok(status?.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1).into())
}

/// A file that a child inherits.
fn in_memory(content: &[u8]) -> io::Result<File> {
    let mut file = File::from(rustix::fs::memfd_create(c"shim", MemfdFlags::empty())?);
    file.write_all(content).and_then(|()| file.rewind()).map(|()| file)
}
