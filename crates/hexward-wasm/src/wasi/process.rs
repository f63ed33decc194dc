//! Arguments, the environment, clocks and random bytes.

use hexward_protocol::wasm::Text;
use rustix::io::Errno;
use rustix::time::{ClockId, Timespec};

use super::Wasi;
use super::abi::{Args, Memory, Outcome};

pub(super) fn arguments(wasi: &mut Wasi, memory: &mut Memory, arguments: Args) -> Outcome {
    put_strings(&wasi.arguments, memory, arguments)
}

pub(super) fn argument_sizes(wasi: &mut Wasi, memory: &mut Memory, arguments: Args) -> Outcome {
    put_sizes(&wasi.arguments, memory, arguments)
}

pub(super) fn environment(wasi: &mut Wasi, memory: &mut Memory, arguments: Args) -> Outcome {
    put_strings(&wasi.environment, memory, arguments)
}

pub(super) fn environment_sizes(wasi: &mut Wasi, memory: &mut Memory, arguments: Args) -> Outcome {
    put_sizes(&wasi.environment, memory, arguments)
}

fn put_sizes(strings: &[Text], memory: &mut Memory, [count, bytes, ..]: Args) -> Outcome {
    memory.put_size(count, strings.len())?;
    memory.put_size(bytes, strings.iter().map(|string| string.as_bytes().len() + 1).sum())
}

fn put_strings(strings: &[Text], memory: &mut Memory, [pointers, mut at, ..]: Args) -> Outcome {
    for (pointer, string) in (pointers..).step_by(4).zip(strings) {
        let terminated = [string.as_bytes(), b"\0"].concat();
        memory.put(at, &terminated)?;
        memory.put_size(pointer, at as usize)?;
        at += terminated.len() as u64;
    }
    Ok(())
}

fn clock(number: u64) -> Result<ClockId, Errno> {
    let clocks = [ClockId::Realtime, ClockId::Monotonic, ClockId::ProcessCPUTime, ClockId::ThreadCPUTime];
    clocks.get(number as usize).copied().ok_or(Errno::INVAL)
}

fn nanoseconds(time: Timespec) -> u64 {
    std::time::Duration::try_from(time).map_or(0, |time| time.as_nanos() as u64)
}

pub(super) fn now(number: u64) -> Result<u64, Errno> {
    clock(number).map(rustix::time::clock_gettime).map(nanoseconds)
}

pub(super) fn clock_time(_: &mut Wasi, memory: &mut Memory, [number, _, out, ..]: Args) -> Outcome {
    memory.put_words(out, &[now(number)?])
}

pub(super) fn clock_resolution(_: &mut Wasi, memory: &mut Memory, [number, out, ..]: Args) -> Outcome {
    memory.put_words(out, &[nanoseconds(rustix::time::clock_getres(clock(number)?))])
}

pub(super) fn random(_: &mut Wasi, memory: &mut Memory, [at, length, ..]: Args) -> Outcome {
    Ok(getrandom::fill(memory.bytes_mut(at, length)?).map_err(|_| Errno::IO)?)
}
