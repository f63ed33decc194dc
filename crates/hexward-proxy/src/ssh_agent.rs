//! The user's SSH agent, lent to one command: it may list keys and sign, but not change the agent.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use hexward_protocol::proxy::{AgentRelay, CredentialOutcome};
use hexward_protocol::unix;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use crate::call::Call;
use crate::stream::accept_next;

const FAILURE: u8 = 5;
const LIST_KEYS: u8 = 11;
const SIGN: u8 = 13;
/// An extension request by which ssh names the server, so that the agent can apply a key's own limits.
const SESSION_BIND: &[u8] = b"\x1b\0\0\0\x18session-bind@openssh.com";
/// What a login's data holds after the session id and the user. Other signatures, as of commits, lack it.
const LOGIN: &[u8] = b"\0\0\0\x0essh-connection";
const USERAUTH_REQUEST: u8 = 50;
const MAX_MESSAGE: u32 = 256 * 1024;

struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

pub(crate) fn offer(call: &Arc<Call>, relay: &AgentRelay) -> io::Result<()> {
    let (_folder, path) = unix::short_path(&relay.listen)?;
    let listener = UnixListener::bind(path)?;
    let (file, owner, agent) = (SocketFile(relay.listen.clone()), call.clone(), relay.agent.clone());
    call.spawn(async move {
        let _file = file;
        loop {
            let (client, _) = accept_next(|| listener.accept()).await;
            owner.spawn(serve(owner.clone(), client, agent.clone()));
        }
    });
    Ok(())
}

async fn serve(call: Arc<Call>, mut client: UnixStream, agent: PathBuf) -> io::Result<()> {
    let mut agent = UnixStream::connect(agent).await?;
    loop {
        let request = read(&mut client).await?;
        let signs = is_login(&request) == Some(true);
        if signs {
            call.report_credential("SSH agent", "an SSH login".into(), CredentialOutcome::Used).await;
        }
        if signs || request == [LIST_KEYS] || request.starts_with(SESSION_BIND) {
            write(&mut agent, &request).await?;
            write(&mut client, &read(&mut agent).await?).await?;
        } else {
            write(&mut client, &[FAILURE]).await?;
        }
    }
}

/// Whether this asks to sign a login (RFC 4252, section 7).
fn is_login(request: &[u8]) -> Option<bool> {
    let (_key, rest) = field(request.strip_prefix(&[SIGN])?)?;
    let (_session, data) = field(field(rest)?.0)?;
    let (_user, data) = field(data.strip_prefix(&[USERAUTH_REQUEST])?)?;
    Some(data.starts_with(LOGIN))
}

/// Splits off a string that its length precedes.
fn field(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*length).try_into().ok()?)
}

async fn read(stream: &mut UnixStream) -> io::Result<Vec<u8>> {
    let length = stream.read_u32().await?;
    if length > MAX_MESSAGE {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut message = vec![0; length as usize];
    stream.read_exact(&mut message).await?;
    Ok(message)
}

async fn write(stream: &mut UnixStream, message: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(message.len() as u32).to_be_bytes(), message].concat()).await
}
