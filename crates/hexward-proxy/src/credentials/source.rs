//! Fetches a credential's value, on the host.
//!
//! An error says which source failed and never what it printed, since errors reach the sandbox.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use hexward_env::program::HostProgram;
use hexward_protocol::proxy::{Source, Terms};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::vault;
use crate::client::Client;

/// Long enough to unlock a password manager.
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);
pub(super) const MAX_VALUE: usize = 1024 * 1024;

/// What a source may need of its command.
#[derive(Clone, Copy)]
pub(crate) struct SourceContext<'a> {
    pub terms: &'a Terms,
    pub client: &'a Client,
}

/// What a credential's source gave.
pub struct Secret {
    /// The user that it belongs to, where the source knows that too.
    pub user: Option<String>,
    /// The password, token or key.
    pub value: String,
}

pub(super) async fn fetch(context: SourceContext<'_>, source: &Source) -> Result<Secret, String> {
    let fetching = async {
        let value = match source {
            Source::Value(value) => value.clone(),
            Source::File(path) => read(path).await?,
            Source::Command(script) => run(context, &["sh", "-c", script], None, "")
                .await
                .map_err(|error| format!("its command {error}; run that yourself to see why"))?,
            Source::Vault(secret) => {
                vault::read(context, secret).await.map_err(|error| format!("Vault: {error}"))?
            }
            Source::Git { url, git_dir, .. } => return git_login(context, url, git_dir.as_deref()).await,
            // Each client knows which of the user's variables and stored logins is meant for which host.
            Source::Forge(host) => forge_token(context, host, "gh", &["auth", "token", "--hostname"]).await?,
            Source::Gitlab(host) => {
                forge_token(context, host, "glab", &["config", "get", "token", "--host"]).await?
            }
        };
        match value.trim() {
            "" => Err("its source is empty".to_owned()),
            value => Ok(Secret { user: None, value: value.into() }),
        }
    };
    let late = |_| format!("its source did not answer within {} seconds", FETCH_TIMEOUT.as_secs());
    tokio::time::timeout(FETCH_TIMEOUT, fetching).await.map_err(late)?
}

pub(super) async fn read(path: &Path) -> Result<String, String> {
    let owned = path.to_owned();
    let reading = tokio::task::spawn_blocking(move || {
        std::io::read_to_string(std::io::Read::take(std::fs::File::open(owned)?, MAX_VALUE as u64))
    });
    let content = reading.await.unwrap_or_else(|error| Err(error.into()));
    content.map_err(|error| format!("{} cannot be read: {error}", path.display()))
}

async fn git_login(context: SourceContext<'_>, url: &str, git_dir: Option<&Path>) -> Result<Secret, String> {
    let missing = || {
        "git's credential helpers have no login for it; a person can store one by fetching once".to_owned()
    };
    if url.contains(char::is_control) {
        return Err(missing());
    }
    let answer = run(context, &["git", "credential", "fill"], git_dir, &format!("url={url}\n\n")).await;
    let answer = answer.map_err(|_| missing())?;
    let field = |name: &str| answer.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
    Ok(Secret { user: field("username="), value: field("password=").ok_or_else(missing)? })
}

async fn forge_token(
    context: SourceContext<'_>,
    host: &str,
    client: &str,
    asking: &[&str],
) -> Result<String, String> {
    match run(context, &[&[client], asking, &[host]].concat(), None, "").await {
        Ok(token) if !token.trim().is_empty() => Ok(token),
        _ => match git_login(context, &format!("https://{host}"), None).await {
            Ok(login) => Ok(login.value),
            Err(_) => {
                Err(format!("{client} has no token for {host}; a person can run `{client} auth login`"))
            }
        },
    }
}

/// Ends whatever a source has started, also when its command ends first.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// One of the user's programs, with pipes for its input and output. It starts in the home folder: in the worktree,
/// git might take files that the agent wrote for a repository, and run the helper that they name.
pub(crate) fn host_command(terms: &Terms, program: &str) -> std::io::Result<Command> {
    let environment = &terms.environment;
    let hexward_protocol::proxy::WritableFolders { granted, register } = terms.writable.clone();
    let writable = hexward_env::WritableFolders::from_parts(granted, register);
    let program =
        HostProgram::search(program.as_ref(), environment.get("PATH").map(AsRef::as_ref), &writable)?;
    let mut command = Command::from(program.command());
    command.current_dir(environment.get("HOME").map_or("/", String::as_str)).envs(environment);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
    Ok(command)
}

/// What the program prints.
async fn run(
    context: SourceContext<'_>,
    argv: &[&str],
    git_dir: Option<&Path>,
    input: &str,
) -> Result<String, String> {
    let running = async {
        let (program, arguments) = argv.split_first().ok_or(std::io::ErrorKind::InvalidInput)?;
        let mut child = host_command(context.terms, program)?
            .args(arguments)
            .envs(git_dir.map(|folder| ("GIT_DIR", folder)))
            .env("GIT_TERMINAL_PROMPT", "0")
            .stderr(Stdio::null())
            .spawn()?;
        let mut group = ProcessGroup(child.id().and_then(|pid| Pid::from_raw(pid.try_into().ok()?)));
        let mut output = String::new();
        if let Some((mut stdin, stdout)) = child.stdin.take().zip(child.stdout.take()) {
            stdin.write_all(input.as_bytes()).await?;
            drop(stdin);
            stdout.take(MAX_VALUE as u64).read_to_string(&mut output).await?;
        }
        let status = child.wait().await?;
        // A helper that has answered may keep a daemon, as git's credential cache does.
        group.0 = None;
        Ok::<_, std::io::Error>((status, output))
    };
    match running.await {
        Ok((status, output)) if status.success() => Ok(output),
        Ok((status, _)) => Err(format!("failed ({status})")),
        Err(error) => Err(format!("could not be run ({error})")),
    }
}
