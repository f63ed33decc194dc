//! Reaching the real server, and serving in front of it.

use std::ffi::OsString;
use std::fmt::Display;
use std::io;
use std::sync::{Arc, mpsc};

use hexward::Guard;
use hexward::sandbox::RunOptions;
use hexward_core::text::printable;

use super::gateway::Gateway;
use super::name::ServerName;
use super::relay;
use super::server::Server;
use super::server::http::HttpServer;
use super::server::stdio::StdioServer;
use crate::error::{Error, NOT_FOUND, REFUSED, tell};

/// The server behind the gateway.
#[non_exhaustive]
pub enum Upstream<'a> {
    /// A program and its arguments, started on the host.
    Program(&'a [OsString]),
    /// A program and its arguments, started in the sandbox.
    Sandboxed {
        /// The program and its arguments.
        command: &'a [OsString],
        /// What this one server gets beyond the sandbox's policy.
        options: Box<RunOptions>,
        /// Whether the sandbox's session ends with the gateway.
        ends_session: bool,
    },
    /// A Streamable HTTP server.
    Http {
        /// Its address.
        url: &'a str,
        /// Each as `Name: value`, where `${VARIABLE}` is taken from the environment.
        headers: &'a [String],
    },
}

/// Serves on the standard streams until either side ends, and returns the exit status: the server's own, 125 if
/// hexward failed, 126 if the server may not start, or 127 if it is not found.
pub fn serve(name: &ServerName, guard: Guard, upstream: Upstream<'_>) -> Result<u8, Error> {
    let not_started = |status, reason: &dyn Display| {
        tell(format!("the server {name} was not started: {reason}"));
        Ok(status)
    };
    let ends_session = matches!(upstream, Upstream::Sandboxed { ends_session: true, .. });
    let (inbox, events) = mpsc::sync_channel(8);
    let server: Box<dyn Server> = match upstream {
        Upstream::Http { url, headers } => Box::new(HttpServer::new(url, headers, guard.places(), inbox)?),
        Upstream::Sandboxed { command, options, .. } => {
            match StdioServer::start_sandboxed(command, *options, &guard, inbox) {
                Ok(server) => Box::new(server),
                Err(hexward::Error::Refused(decision)) => return not_started(REFUSED, &decision),
                Err(hexward::Error::Sandbox(error)) => return not_started(error.exit_code(), &error),
                Err(error) => return Err(error.into()),
            }
        }
        Upstream::Program(command) => match StdioServer::start(command, guard.places(), inbox) {
            Ok(server) => Box::new(server),
            Err(error) => {
                let program = command.first().map(|program| program.to_string_lossy()).unwrap_or_default();
                let status = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { REFUSED };
                let reason = format!("{}: {error}; check the command after `--`", printable(&program));
                return not_started(status, &reason);
            }
        },
    };
    let gateway = Arc::new(Gateway::new(name.clone(), guard, server)?);
    let status = relay::run(&gateway, events)?;
    if ends_session {
        gateway.guard().sandbox()?.end_session().map_err(hexward::Error::from)?;
    }
    Ok(status)
}
