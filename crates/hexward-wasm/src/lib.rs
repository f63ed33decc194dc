//! The runner of hexward's WebAssembly sandbox and hooks. Its interface is hexward's alone, and may change.
//!
//! It runs one WASI preview 1 module under wasmtime. It holds no policy and opens none of the module's files:
//! each path goes to the hexward that started it, which judges it, makes the call and sends back a descriptor.

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

mod engine;
mod landlock;
mod limits;
mod wasi;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;

use hexward_core::text::printable;
use hexward_protocol::wasm::{Channel, Ending, Message, Order, VERSION};
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use self::wasi::{Link, Wasi};

const FAILED: u8 = 125;

const USAGE: &str = "hexward starts this program for you: hexward run --backend wasm -- MODULE [ARG...]
To time the runner alone, with no files and no limits: hexward-wasm --alone CACHE-FOLDER MODULE [ARG...]";

/// The whole of the program `hexward-wasm`.
pub fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let status = match words.as_slice() {
        [verb] if verb == "--serve" => serve(),
        [verb, cache, module, arguments @ ..] if verb == "--alone" => run_alone(cache, module, arguments),
        [verb] if verb == "--version" => {
            writeln!(io::stdout(), "hexward-wasm {}", env!("CARGO_PKG_VERSION")).map(|()| 0)
        }
        _ => Err(io::Error::other(USAGE)),
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "hexward-wasm: {error}");
        FAILED
    }))
}

/// Takes an order from the hexward at the other end of standard input.
fn serve() -> io::Result<u8> {
    let socket = || io::stdin().as_fd().try_clone_to_owned();
    let mut channel = Channel::new(socket()?);
    let understood = channel.receive::<Order>().ok().filter(|(order, _)| order.version == VERSION);
    let (order, descriptors) = understood
        .ok_or_else(|| io::Error::other("hexward is of another version; install the two together"))?;
    let [module, streams @ ..] = <[OwnedFd; 4]>::try_from(descriptors).map_err(|_| Errno::MFILE)?;
    if let Some(cache) = &order.cache {
        crate::landlock::close_files_but(Some(cache.as_ref()))?;
    }
    end_with(socket()?)?;
    let wasi = Wasi::new(&order, streams, Link::to(channel));
    let ending = engine::run(&order, module.into(), wasi, Link::to(Channel::new(socket()?)));
    Channel::new(socket()?).send(&Message::Ended(ending), &[])?;
    Ok(0)
}

/// Ends this process when hexward has gone, however busy the module is.
fn end_with(socket: OwnedFd) -> io::Result<()> {
    let watch = move || {
        while rustix::event::poll(&mut [PollFd::new(&socket, PollFlags::empty())], None) == Err(Errno::INTR) {
        }
        std::process::exit(FAILED.into())
    };
    std::thread::Builder::new().spawn::<_, ()>(watch).map(drop)
}

fn run_alone(cache: &OsString, module: &OsString, arguments: &[OsString]) -> io::Result<u8> {
    let order = Order {
        arguments: [module].into_iter().chain(arguments).map(Into::into).collect(),
        cache: Some(std::path::absolute(cache)?.into()),
        ..Order::default()
    };
    let streams = [
        io::stdin().as_fd().try_clone_to_owned()?,
        io::stdout().as_fd().try_clone_to_owned()?,
        io::stderr().as_fd().try_clone_to_owned()?,
    ];
    let wasi = Wasi::new(&order, streams, Link::default());
    match engine::run(&order, File::open(module)?, wasi, Link::default()) {
        Ending::Exited(status) => Ok(status),
        other => Err(io::Error::other(printable(&other.to_string()).into_owned())),
    }
}
