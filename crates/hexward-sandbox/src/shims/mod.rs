//! Shims: programs in the sandbox that have their work done by the supervisor, since it needs what the command lacks.
//!
//! Each is a script that starts `hexward-init`, which asks over a socket that only this command has.

mod signing;
mod sockets;

use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::{fs, io};

use hexward_audit::Permit;
use hexward_core::sandbox::{Exposure, Origin, Plan};
use hexward_env::files::make_private_folder;
use hexward_protocol::shim::{self, Answer, Request};
use hexward_protocol::unix;
use rustix::net::Shutdown;

use self::signing::Signing;
use self::sockets::SocketFinders;
use crate::SandboxError;
use crate::execution::Control;
use crate::host_env::HostEnv;
use crate::plan::survey::{Finding, Survey};
use crate::report::Reporter;

const FOLDER: &str = "/run/hexward/shims";

/// A command's shims, before it starts.
pub(crate) struct Offer {
    listener: UnixListener,
    _name: SocketName,
    signing: Option<Signing>,
    finders: SocketFinders,
}

/// Needed only until the sandbox has mounted the socket.
struct SocketName(PathBuf);

impl Drop for SocketName {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Offer {
    /// Adds the shims that the call may need to its plan. `has_siblings`: it sees other commands' processes.
    pub(crate) fn make(
        host_env: HostEnv,
        permit: &Permit,
        has_siblings: bool,
        plan: &mut Plan,
        survey: &mut Survey,
    ) -> Result<Option<Self>, SandboxError> {
        let signing = Signing::provide(host_env.context, permit, plan, survey)?;
        let finders =
            if has_siblings { SocketFinders::provide(plan, survey) } else { SocketFinders::default() };
        if signing.is_none() && finders.is_empty() {
            return Ok(None);
        }
        let init = host_env.sibling("hexward-init")?;
        let mut offer = || {
            let folder = host_env.places().state_dir().join("shims");
            make_private_folder(&folder)?;
            let name =
                folder.canonicalize()?.join(format!("{:016x}", getrandom::u64().map_err(io::Error::other)?));
            let (_folder, short) = unix::short_path(&name)?;
            let listener = UnixListener::bind(short)?;
            let shown = [(shim::SOCKET.into(), name.clone()), (program(), init.path().canonicalize()?)];
            for (inside, outside) in shown {
                plan.fs_policy.grant(inside, Exposure::Borrowed(outside), Origin::Session);
            }
            Ok::<_, io::Error>((listener, SocketName(name)))
        };
        let (listener, _name) = offer().map_err(SandboxError::at("prepare the sandbox's shims"))?;
        Ok(Some(Self { listener, _name, signing, finders }))
    }

    /// Answers one request at a time, so that a command cannot multiply what runs outside its limits.
    pub(crate) fn serve(
        self,
        reporter: Arc<Reporter>,
        control: Arc<dyn Control>,
    ) -> Result<Shims, SandboxError> {
        let Self { listener, signing, finders, .. } = self;
        let (listener, current) = (Arc::new(listener), Arc::new(Mutex::new(Current::Idle)));
        let answer = move |client: &UnixStream| match (shim::receive(client)?, &signing) {
            (Request::FindSockets { program, arguments }, _) => finders.run(&program, arguments, &*control),
            (request, Some(signing)) => Ok(signing.answer(request, client).unwrap_or_else(|why| {
                reporter.warn(why);
                Answer::Refused
            })),
            (_, None) => Ok(Answer::Declined(None)),
        };
        let (accepting, serving) = (listener.clone(), current.clone());
        let thread = thread::Builder::new().name("shims".into()).spawn(move || {
            while let Ok((client, _)) = accepting.accept() {
                let client = Arc::new(client);
                if matches!(replace(&serving, Current::Serving(client.clone())), Current::Closed) {
                    return;
                }
                let _ = answer(&client).and_then(|answer| shim::send(&client, &answer));
                let _ = client.shutdown(std::net::Shutdown::Both);
            }
        });
        Ok(Shims { listener, current, thread: Some(thread.map_err(SandboxError::at("start a thread"))?) })
    }
}

/// A running command's shims. Dropping this ends whatever still runs for one.
pub(crate) struct Shims {
    listener: Arc<UnixListener>,
    current: Arc<Mutex<Current>>,
    thread: Option<JoinHandle<()>>,
}

enum Current {
    Idle,
    Serving(Arc<UnixStream>),
    Closed,
}

fn replace(current: &Mutex<Current>, next: Current) -> Current {
    std::mem::replace(&mut current.lock().unwrap_or_else(PoisonError::into_inner), next)
}

impl Drop for Shims {
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&*self.listener, Shutdown::Both);
        if let Current::Serving(client) = replace(&self.current, Current::Closed) {
            let _ = client.shutdown(std::net::Shutdown::Both);
        }
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn program() -> PathBuf {
    Path::new(FOLDER).join("hexward-init")
}

/// Shows the shim of the program `name` at `path`.
fn place(survey: &mut Survey, path: PathBuf, name: &str) {
    let script = format!("#!/bin/sh\nexec {} {} {name} \"$@\"\n", program().display(), shim::FLAG);
    survey.findings.insert(path, Finding::Script(script.into()));
}
