//! Fetches from an SSH remote for a command.
//!
//! Nobody can look into SSH, so a command that could log in could also push. Therefore the user's own `ssh` runs out
//! here, with arguments that the command has no say in, and the command only talks to the `git-upload-pack` behind it.

use std::io;
use std::process::Stdio;

use hexward_core::text::shortened;
use hexward_protocol::proxy::{CredentialOutcome, Report, SshFetch};
use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{Body, Rejection};
use crate::call::Caller;
use crate::client::full_body;
use crate::credentials::host_command;

const NAME: &str = "SSH login";
/// Whatever the user's configuration says, it asks nothing and opens no way back.
const OPTIONS: [&str; 11] = [
    "-Tax",
    "-oBatchMode=yes",
    "-oClearAllForwardings=yes",
    "-oPermitLocalCommand=no",
    "-oControlMaster=no",
    "-oRemoteCommand=none",
    "-oTunnel=no",
    "-oEscapeChar=none",
    "-oLogLevel=ERROR",
    "-oConnectTimeout=30",
    "-oSendEnv=GIT_PROTOCOL",
];
const MAX_COMPLAINT: u64 = 2048;

/// Answers the `CONNECT` of the script that stands in for `ssh`.
pub(super) async fn serve(caller: Caller, request: Request<Incoming>) -> Result<Response<Body>, Rejection> {
    let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (login, command) = (header("ssh-login"), header("ssh-command"));
    let mut lent = caller.call.terms.ssh_fetches.iter().filter(|_| caller.is_owner);
    let Some(fetch) = lent.find(|fetch| fetch.login == login && fetch.command == command).cloned() else {
        let (destination, outcome) = (shortened(login, 200).to_string(), CredentialOutcome::OutOfScope);
        let reason = outcome.explain(NAME, &destination).unwrap_or_default();
        caller.call.report_credential(NAME, destination, outcome).await;
        return Err(Rejection { status: StatusCode::FORBIDDEN, reason });
    };
    let speaks_version_2 = header("git-protocol") == "version=2";
    caller.call.report_credential(NAME, fetch.endpoint.to_string(), CredentialOutcome::Used).await;
    let client = hyper::upgrade::on(request);
    caller.call.clone().spawn(async move {
        let (from_git, mut to_git) = tokio::io::split(TokioIo::new(client.await.map_err(io::Error::other)?));
        let relayed = relay(&caller, &fetch, speaks_version_2, from_git, &mut to_git).await;
        let complaint = relayed.unwrap_or_else(|error| error.to_string());
        // First, since the command ends as soon as git notices.
        if !complaint.is_empty() {
            caller.call.report(Report::Trouble(format!("ssh to {} says: {complaint}", fetch.endpoint))).await;
        }
        to_git.shutdown().await
    });
    Ok(Response::new(full_body("")))
}

/// Returns what `ssh` wrote to its standard error.
async fn relay(
    caller: &Caller,
    fetch: &SshFetch,
    speaks_version_2: bool,
    mut from_git: impl AsyncRead + Unpin + Send + 'static,
    to_git: &mut (impl AsyncWrite + Unpin),
) -> io::Result<String> {
    let mut ssh = host_command(&caller.call.terms, "ssh")?;
    ssh.args(OPTIONS).args(&fetch.options).args(["--", &fetch.login, &fetch.command]);
    ssh.envs(speaks_version_2.then_some(("GIT_PROTOCOL", "version=2")));
    let mut child = ssh.stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
    let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
    let ((mut output, mut input), errors) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    // ssh learns that git has ended only when its input is closed.
    caller.call.spawn(async move { tokio::io::copy(&mut from_git, &mut input).await });
    let (mut errors, mut complaint) = (errors.take(MAX_COMPLAINT), Vec::new());
    let reading_errors = async {
        errors.read_to_end(&mut complaint).await?;
        tokio::io::copy(&mut errors.into_inner(), &mut tokio::io::sink()).await
    };
    let (copied, _) = tokio::join!(tokio::io::copy(&mut output, to_git), reading_errors);
    copied.map(|_| String::from_utf8_lossy(&complaint).trim().replace(['\r', '\n'], " "))
}
