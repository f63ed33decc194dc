//! Docker's or Podman's program, and what its complaints mean.

use std::ffi::{OsStr, OsString};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;

use hexward_env::program::HostProgram;
use hexward_settings::keys::docker::{IMAGE, PROGRAM};

use crate::SandboxError;
use crate::backends::guest::{container, quoted};
use crate::host_env::HostEnv;

/// Variables that say which daemon is meant.
const ADDRESSES: [&str; 3] = ["DOCKER_HOST", "CONTAINER_HOST", "DOCKER_CONTEXT"];

pub(super) struct Client {
    program: HostProgram,
    pub is_podman: bool,
    pub environment: Vec<(OsString, OsString)>,
}

const REMOTE: &str = "the container engine is not on a Unix socket of this machine, so it cannot mount the worktree. \
                      Choose a local one with DOCKER_HOST, CONTAINER_HOST or `docker context use`.";

impl Client {
    pub fn find(host_env: HostEnv) -> Result<Self, SandboxError> {
        let program = match host_env.path_setting(PROGRAM)? {
            Some(path) => host_env.program(&path).ok_or_else(|| {
                SandboxError::failed(format_args!(
                    "{} does not exist. Install Docker or Podman, or correct {PROGRAM}.",
                    path.display()
                ))
            })?,
            None => host_env.program("docker").or_else(|| host_env.program("podman")).ok_or_else(|| {
                SandboxError::failed(format_args!(
                    "neither docker nor podman is on PATH. Install Docker or Podman, or name one in {PROGRAM}."
                ))
            })?,
        };
        let client = Self {
            is_podman: is_podman(program.path()),
            program,
            environment: container::engine_environment(host_env),
        };
        match client.variable(if client.is_podman { "CONTAINER_HOST" } else { "DOCKER_HOST" }) {
            Some(host) if !host.starts_with("unix://") => Err(SandboxError::failed(REMOTE)),
            _ => Ok(client),
        }
    }

    /// Tells one engine from another.
    pub fn identity(&self) -> (&Path, [Option<&str>; 3]) {
        (self.program.path(), ADDRESSES.map(|name| self.variable(name)))
    }

    /// A rootless Docker daemon shows its user as root. Its socket is the user's, where the system's is root's.
    pub fn is_rootless_docker(&self) -> bool {
        let user = rustix::process::geteuid();
        if self.is_podman || user.is_root() {
            return false;
        }
        let of_context = || {
            let beside = Path::new(self.variable("XDG_RUNTIME_DIR")?).join("docker.sock");
            beside.exists().then(|| self.host_of_context())?
        };
        let host = self.variable("DOCKER_HOST").map(str::to_owned).or_else(of_context).unwrap_or_default();
        let socket = host.strip_prefix("unix://").and_then(|socket| std::fs::metadata(socket).ok());
        socket.is_some_and(|found| found.uid() == user.as_raw())
    }

    /// Asking takes as long as a warm start, so it is done only by `doctor`, and after a start has failed.
    pub fn require_local_context(&self) -> Result<(), SandboxError> {
        match (!self.is_podman).then(|| self.host_of_context()).flatten() {
            Some(host) if host.contains("://") && !host.starts_with("unix://") => {
                Err(SandboxError::failed(REMOTE))
            }
            _ => Ok(()),
        }
    }

    fn host_of_context(&self) -> Option<String> {
        self.run(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"], &[]).ok()
    }

    pub fn words(&self, arguments: &[impl AsRef<OsStr>]) -> Vec<OsString> {
        [self.program.path().as_os_str()]
            .into_iter()
            .chain(arguments.iter().map(AsRef::as_ref))
            .map(Into::into)
            .collect()
    }

    /// Its output, or its complaint. `input` must fit in a pipe.
    pub fn run(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<String, String> {
        let mut command = self.program.command();
        command.args(arguments).envs(self.environment.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let output = command.spawn().and_then(|mut child| {
            let _ = child.stdin.take().map(|mut pipe| pipe.write_all(input));
            child.wait_with_output()
        });
        let output = output.map_err(|error| error.to_string())?;
        let text = |bytes| quoted(&String::from_utf8_lossy(bytes));
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// The engine and its version, as its daemon tells.
    pub fn describe(&self) -> Result<String, SandboxError> {
        let format = if self.is_podman { "{{.Client.Version}}" } else { "{{.Server.Version}}" };
        let version = self.run(&["version", "--format", format], &[]).map_err(|said| self.explain(&said))?;
        Ok(format!("{} {version}, by {}", self.name(), self.program.path().display()))
    }

    pub fn explain(&self, said: &str) -> SandboxError {
        let lower = said.to_lowercase();
        let is_about_daemon =
            lower.contains("connect") && (lower.contains("daemon") || lower.contains("docker api"));
        let remedy = match is_about_daemon {
            true if lower.contains("permission denied") => {
                "Use rootless Docker or Podman, or join the group `docker`."
            }
            true => "Start the Docker daemon, or set DOCKER_HOST to its socket.",
            false => "Check that it can run a container, or choose another back end.",
        };
        SandboxError::failed(format_args!(
            "{} cannot start the container: {}. {remedy}",
            self.name(),
            said.trim_end_matches('.')
        ))
    }

    pub fn missing_image(&self, image: &str) -> SandboxError {
        let (image, name) = (quoted(image), self.name());
        SandboxError::failed(format_args!(
            "the image {image} is not on this machine, and hexward pulls none. A person can run \
             `{name} pull {image}`, or change {IMAGE}."
        ))
    }

    fn name(&self) -> &'static str {
        if self.is_podman { "podman" } else { "docker" }
    }

    fn variable(&self, wanted: &str) -> Option<&str> {
        self.environment.iter().find(|(name, _)| name == wanted)?.1.to_str().filter(|value| !value.is_empty())
    }
}

/// Distributions also install Podman as a link or a script named `docker`.
fn is_podman(program: &Path) -> bool {
    let is_named =
        |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("podman"));
    let mut start = Vec::new();
    let _ = std::fs::File::open(program).and_then(|file| file.take(1024).read_to_end(&mut start));
    is_named(program)
        || program.canonicalize().is_ok_and(|real| is_named(&real))
        || (start.starts_with(b"#!") && memchr::memmem::find(&start, b"podman").is_some())
}
