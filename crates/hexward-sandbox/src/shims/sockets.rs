//! `lsof -i` and its kin, for the session's other commands.
//!
//! They read `/proc/PID/fd`, which Landlock closes between commands, since it leads to each one's granted files. So
//! the first process runs them, outside Landlock, and only with arguments that name no path.

use std::ffi::OsStr;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use hexward_core::path::Access;
use hexward_core::sandbox::{Exposure, Origin, Plan};
use hexward_protocol::shim::{self, Answer, ORIGINALS};

use crate::execution::Control;
use crate::plan::survey::Survey;

const PROGRAMS: [&str; 4] = ["lsof", "ss", "fuser", "netstat"];
const FOLDERS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

/// Those of [`PROGRAMS`] that have a shim.
#[derive(Default)]
pub(super) struct SocketFinders(Vec<&'static str>);

impl SocketFinders {
    /// Covers the programs themselves, because a shell's start-up may set `PATH` anew.
    pub(super) fn provide(plan: &mut Plan, survey: &mut Survey) -> Self {
        let mut covered = Vec::new();
        for name in PROGRAMS {
            let file = FOLDERS.iter().find_map(|folder| Path::new(folder).join(name).canonicalize().ok());
            // A file of another name, such as busybox, is other programs too.
            let Some(file) = file.filter(|file| file.file_name() == Some(OsStr::new(name))) else { continue };
            if plan.fs_policy.judge(&file, Access::Read).is_ok_and(|grant| grant.exposure == Exposure::Read) {
                let original = Path::new(ORIGINALS).join(name);
                plan.fs_policy.grant(original, Exposure::Borrowed(file.clone()), Origin::Session);
                super::place(survey, file, name);
                covered.push(name);
            }
        }
        Self(covered)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn run(
        &self,
        program: &str,
        arguments: Vec<String>,
        control: &dyn Control,
    ) -> io::Result<Answer> {
        if !self.0.contains(&program) || !asks_about_sockets(program, &arguments) {
            return Ok(Answer::Declined(None));
        }
        let (ours, theirs) = UnixStream::pair()?;
        control.run_beside(format!("{ORIGINALS}/{program}"), arguments, theirs.as_fd());
        drop(theirs);
        let mut answer = shim::receive(&ours)?;
        if let Answer::Ran { stderr, .. } = &mut answer {
            // For root, fuser complains of each descriptor of hexward's own processes.
            let lines = stderr.split_inclusive(|byte| *byte == b'\n');
            *stderr = lines
                .filter(|line| !line.starts_with(b"Cannot stat file /proc/"))
                .flatten()
                .copied()
                .collect();
        }
        Ok(answer)
    }
}

/// It starts in `/`, so without a slash it can name no file of another command's.
fn asks_about_sockets(program: &str, arguments: &[String]) -> bool {
    let is_protocol = |word: &str| matches!(word, "tcp" | "udp");
    let is_port = |word: &str| {
        word.split_once('/')
            .is_some_and(|(port, protocol)| port.parse::<u16>().is_ok() && is_protocol(protocol))
    };
    let has = |test: &dyn Fn(&str) -> bool| arguments.iter().any(|word| test(word));
    let is_meant = match program {
        "lsof" => has(&|word| word.starts_with('-') && word.contains('i')),
        "fuser" => has(&|word| is_port(word) || is_protocol(word)),
        _ => true,
    };
    is_meant && !has(&|word| word.contains('/') && !is_port(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_questions_about_sockets_leave_the_command() {
        let leaves = |line: &str| {
            let (program, rest) = line.split_once(' ').unwrap();
            asks_about_sockets(program, &rest.split(' ').map(String::from).collect::<Vec<_>>())
        };
        let asked = [
            "lsof -ti:3000",
            "lsof -nP -iTCP -sTCP:LISTEN",
            "ss -ltnp",
            "fuser -k 3000/tcp",
            "fuser -n tcp 80",
        ];
        assert_eq!(asked.map(leaves), [true; 5]);
        assert_eq!(
            ["lsof app.log", "fuser app.log", "ss -F proc/7/environ", "lsof -i +D /proc"].map(leaves),
            [false; 4]
        );
    }
}
