//! WASI preview 1.
//!
//! wasmtime's own implementation opens files itself, below whole folders. This one must ask for each name.

mod abi;
mod descriptors;
mod io;
mod paths;
mod poll;
mod process;

use std::os::fd::OwnedFd;

use hexward_core::text::shortened;
use hexward_protocol::wasm::{Call, Channel, Ending, Message, Order, Reply, Text};
use rustix::io::Errno;
use wasmtime::{Caller, Extern, ExternType, Func, FuncType, ImportType, Store, Val, ValType};

use self::abi::{Args, Memory, Outcome, Stop};
use self::descriptors::Descriptors;

const NAMESPACE: &str = "wasi_snapshot_preview1";

type Handler = fn(&mut Wasi, &mut Memory, Args) -> Outcome;

/// Each function, with its parameters: `i` has 32 bits and `I` 64.
const FUNCTIONS: &[(&str, &str, Handler)] = &[
    ("args_get", "ii", process::arguments),
    ("args_sizes_get", "ii", process::argument_sizes),
    ("clock_res_get", "ii", process::clock_resolution),
    ("clock_time_get", "iIi", process::clock_time),
    ("environ_get", "ii", process::environment),
    ("environ_sizes_get", "ii", process::environment_sizes),
    ("fd_advise", "iIIi", io::advise),
    ("fd_allocate", "iII", io::allocate),
    ("fd_close", "i", descriptors::close),
    ("fd_datasync", "i", io::sync),
    ("fd_fdstat_get", "ii", descriptors::describe),
    ("fd_fdstat_set_flags", "ii", descriptors::set_flags),
    ("fd_fdstat_set_rights", "iII", |_, _, _| Err(Errno::NOTSUP.into())),
    ("fd_filestat_get", "ii", paths::status_of_descriptor),
    ("fd_filestat_set_size", "iI", io::set_size),
    ("fd_filestat_set_times", "iIIi", paths::set_times_of_descriptor),
    ("fd_pread", "iiiIi", io::read_at),
    ("fd_prestat_dir_name", "iii", descriptors::preopened_name),
    ("fd_prestat_get", "ii", descriptors::preopened),
    ("fd_pwrite", "iiiIi", io::write_at),
    ("fd_read", "iiii", io::read),
    ("fd_readdir", "iiiIi", paths::list),
    ("fd_renumber", "ii", descriptors::renumber),
    ("fd_seek", "iIii", io::seek),
    ("fd_sync", "i", io::sync),
    ("fd_tell", "ii", io::tell),
    ("fd_write", "iiii", io::write),
    ("path_create_directory", "iii", paths::make_folder),
    ("path_filestat_get", "iiiii", paths::status),
    ("path_filestat_set_times", "iiiiIIi", paths::set_times),
    ("path_link", "iiiiiii", paths::link),
    ("path_open", "iiiiiIIii", paths::open),
    ("path_readlink", "iiiiii", paths::read_link),
    ("path_remove_directory", "iii", paths::remove_folder),
    ("path_rename", "iiiiii", paths::rename),
    ("path_symlink", "iiiii", paths::symlink),
    ("path_unlink_file", "iii", paths::remove_file),
    ("poll_oneoff", "iiii", poll::wait),
    ("proc_exit", "i", |_, _, [status, ..]| Err(Stop::Halt(Ending::Exited(status as u8)))),
    ("proc_raise", "i", |_, _, _| Err(Errno::NOTSUP.into())),
    ("random_get", "ii", process::random),
    ("sched_yield", "", |_, _, _| Ok(())),
    ("sock_accept", "iii", descriptors::no_socket),
    ("sock_recv", "iiiiii", descriptors::no_socket),
    ("sock_send", "iiiii", descriptors::no_socket),
    ("sock_shutdown", "ii", descriptors::no_socket),
];

/// All that a module has of the world.
pub(crate) struct Wasi {
    arguments: Vec<Text>,
    environment: Vec<Text>,
    descriptors: Descriptors,
    link: Link,
}

impl Wasi {
    pub(crate) fn new(order: &Order, streams: [OwnedFd; 3], link: Link) -> Self {
        Self {
            arguments: order.arguments.clone(),
            environment: order.environment.clone(),
            descriptors: Descriptors::new(streams, &order.folders),
            link,
        }
    }
}

/// The way to hexward. Without one there are no files.
#[derive(Default)]
pub(crate) struct Link(Option<Channel>);

impl Link {
    pub(crate) fn to(channel: Channel) -> Self {
        Self(Some(channel))
    }

    pub(crate) fn tell(&self, message: &Message) {
        // If hexward has gone, this process is about to follow.
        let _ = self.0.as_ref().map(|channel| channel.send(message, &[]));
    }

    /// Fails if this process could not take another descriptor from hexward.
    fn require_room(&self) -> Result<(), Errno> {
        self.0.iter().try_for_each(|channel| rustix::io::fcntl_dupfd_cloexec(channel, 0).map(drop))
    }

    fn ask(&mut self, call: Call) -> Outcome<(Reply, Vec<OwnedFd>)> {
        let channel = self.0.as_mut().ok_or(Errno::NOENT)?;
        channel.send(&Message::Call(call), &[])?;
        match channel.receive()? {
            (Reply::Failed(number), _) => Err(Errno::from_raw_os_error(number).into()),
            answer => Ok(answer),
        }
    }
}

/// Unwinds the module from inside a call.
#[derive(Debug)]
pub(crate) struct Halt(pub(crate) Ending);

impl std::fmt::Display for Halt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Halt {}

/// The function that a module imports, or why the module cannot run.
pub(crate) fn provide<State: AsMut<Wasi> + 'static>(
    store: &mut Store<State>,
    import: &ImportType,
) -> Result<Func, Ending> {
    let found = FUNCTIONS.iter().find(|(name, ..)| import.module() == NAMESPACE && import.name() == *name);
    let provided = found.map(|(name, parameters, handler)| {
        let parameters = parameters.chars().map(|size| if size == 'I' { ValType::I64 } else { ValType::I32 });
        (FuncType::new(store.engine(), parameters, (*name != "proc_exit").then_some(ValType::I32)), *handler)
    });
    match (provided, import.ty()) {
        (Some((kind, handler)), ExternType::Func(wanted)) if kind.matches(&wanted) => {
            Ok(Func::new(store, kind, move |caller, given, results| call(handler, caller, given, results)))
        }
        _ => {
            let name = format!("{}::{}", import.module(), import.name());
            let name = shortened(&name, 200);
            Err(Ending::Unfit(format!("it imports `{name}` in a form that WASI preview 1 does not have")))
        }
    }
}

fn call<State: AsMut<Wasi> + 'static>(
    handler: Handler,
    mut caller: Caller<State>,
    given: &[Val],
    out: &mut [Val],
) -> wasmtime::Result<()> {
    let mut arguments = Args::default();
    for (argument, value) in arguments.iter_mut().zip(given) {
        *argument = value
            .i32()
            .map(|small| u64::from(small as u32))
            .or(value.i64().map(|large| large as u64))
            .unwrap_or(0);
    }
    let (bytes, state) = match caller.get_export("memory") {
        Some(Extern::Memory(memory)) => memory.data_and_store_mut(&mut caller),
        _ => (Default::default(), caller.data_mut()),
    };
    let code = match handler(state.as_mut(), &mut Memory(bytes), arguments) {
        Ok(()) => 0,
        Err(Stop::Fail(error)) => abi::error_code(error),
        Err(Stop::Halt(ending)) => return Err(wasmtime::Error::new(Halt(ending))),
    };
    out.fill(Val::I32(code.into()));
    Ok(())
}
