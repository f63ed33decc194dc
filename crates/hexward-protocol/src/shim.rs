//! What a shim in the sandbox asks of its command's supervisor.
//!
//! A shim stands in for a program that needs something which the command may not have, such as a signing key.
//! Each connection carries one [`Request`] and one [`Answer`]. The request comes from the command, and is untrusted.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Makes `hexward-init` the shim of the program that is named next.
pub const FLAG: &str = "--shim";
/// Where the sandbox shows the supervisor's socket.
pub const SOCKET: &str = "/run/hexward/shims/socket";
/// Where it shows the programs that a shim covers.
pub const ORIGINALS: &str = "/run/hexward/shims/original";
/// What git is told in the sandbox if `gpg.ssh.defaultKeyCommand` chooses the key.
pub const DEFAULT_KEY: &str = "ssh-default";

const MAX_MESSAGE: u64 = 16 << 20;

/// A value of git's `gpg.format`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    /// `openpgp`.
    OpenPgp,
    /// `x509`.
    X509,
    /// `ssh`.
    Ssh,
}

impl Format {
    /// Every one.
    pub const ALL: [Self; 3] = [Self::OpenPgp, Self::X509, Self::Ssh];

    /// The key of git's configuration that names its program.
    pub fn key(self) -> &'static str {
        match self {
            Self::OpenPgp => "gpg.openpgp.program",
            Self::X509 => "gpg.x509.program",
            Self::Ssh => "gpg.ssh.program",
        }
    }

    /// The program that git uses unless it is told another.
    pub fn program(self) -> &'static str {
        match self {
            Self::OpenPgp => "gpg",
            Self::X509 => "gpgsm",
            Self::Ssh => "ssh-keygen",
        }
    }
}

/// From the shim.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Sign a commit or a tag.
    Sign {
        /// How.
        format: Format,
        /// The key as git names it: a user id, a path, or a public key.
        key: String,
        /// The command's `GNUPGHOME`.
        keyring: Option<String>,
        /// What to sign.
        object: Vec<u8>,
    },
    /// Check a signature against the user's keyring.
    Verify {
        /// Not [`Format::Ssh`], which needs only [`Request::Signers`].
        format: Format,
        /// The command's `GNUPGHOME`.
        keyring: Option<String>,
        /// The detached signature.
        signature: Vec<u8>,
        /// What was signed.
        object: Vec<u8>,
    },
    /// Answer with [`Answer::Signers`].
    Signers,
    /// Run a program that finds the processes behind sockets, so that it sees the session's other commands too.
    FindSockets {
        /// Its name.
        program: String,
        /// Its arguments.
        arguments: Vec<String>,
    },
}

/// From the supervisor.
#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// What the program did in the shim's place.
    Ran {
        /// Its exit status.
        status: u8,
        /// What it printed, or the signature that it made.
        stdout: Vec<u8>,
        /// Its messages.
        stderr: Vec<u8>,
    },
    /// The public keys that the user accepts, and those that are revoked.
    Signers {
        /// As in `gpg.ssh.allowedSignersFile`.
        allowed: Vec<u8>,
        /// As in `gpg.ssh.revocationFile`.
        revoked: Option<Vec<u8>>,
    },
    /// The program is to run in the sandbox after all. If it fails there, this may be why.
    Declined(Option<String>),
    /// It is refused, and the command has been told why.
    Refused,
}

impl From<std::process::Output> for Answer {
    fn from(output: std::process::Output) -> Self {
        let status = output.status.code().and_then(|code| code.try_into().ok()).unwrap_or(1);
        Self::Ran { status, stdout: output.stdout, stderr: output.stderr }
    }
}

/// Sends this end's one message.
pub fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&postcard::to_stdvec(message).map_err(io::Error::other)?)?;
    stream.shutdown(Shutdown::Write)
}

/// Waits for the other end's.
pub fn receive<T: DeserializeOwned>(stream: &UnixStream) -> io::Result<T> {
    let mut bytes = Vec::new();
    stream.take(MAX_MESSAGE).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
