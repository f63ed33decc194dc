//! From a module's file to the way in which it ended.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use hexward_core::text::shortened;
use hexward_protocol::wasm::{Ending, Order};
use wasmtime::{Cache, CacheConfig, Config, Engine, Extern, Module, Store, Trap, WasmBacktrace};

use crate::limits::{self, Budget};
use crate::wasi::{self, Halt, Link, Wasi};

const LARGEST_MODULE: u64 = 1 << 30;
const FRAMES_NAMED: usize = 4;

/// What wasmtime keeps for the module's calls.
struct State {
    wasi: Wasi,
    budget: Budget,
}

impl AsMut<Wasi> for State {
    fn as_mut(&mut self) -> &mut Wasi {
        &mut self.wasi
    }
}

/// `link` hears of the limits that the module runs into and survives.
pub(crate) fn run(order: &Order, module: File, wasi: Wasi, link: Link) -> Ending {
    let state = State { wasi, budget: Budget::new(order.limits, link) };
    match compile(order, module).and_then(|module| start(order, &module, state)) {
        Ok(()) => Ending::Exited(0),
        Err(ending) => ending,
    }
}

fn compile(order: &Order, module: File) -> Result<Module, Ending> {
    limits::bind_process(order.limits).map_err(failed)?;
    let mut config = Config::new();
    config.consume_fuel(order.limits.fuel.is_some()).native_unwind_info(false);
    config.cache(order.cache.as_ref().and_then(|folder| cache_in(folder.as_ref())));
    let engine = Engine::new(&config).map_err(failed)?;
    if module.metadata().map_err(failed)?.len() > LARGEST_MODULE {
        return Err(Ending::Unfit(format!("it is larger than {} MB", LARGEST_MODULE >> 20)));
    }
    let mut bytes = Vec::new();
    module.take(LARGEST_MODULE).read_to_end(&mut bytes).map_err(failed)?;
    Module::from_binary(&engine, &bytes)
        .map_err(|error| Ending::Unfit(format!("it is not valid: {}", cause(&error))))
}

/// Without a cache a module only starts more slowly.
fn cache_in(folder: &Path) -> Option<Cache> {
    let mut config = CacheConfig::new();
    // Compressing a much-used entry again would take longer than most modules run.
    config.with_directory(folder).with_optimized_compression_usage_counter_threshold(u64::MAX);
    Cache::new(config).ok()
}

fn start(order: &Order, module: &Module, state: State) -> Result<(), Ending> {
    let mut store = Store::new(module.engine(), state);
    store.limiter(|state| &mut state.budget);
    if let Some(fuel) = order.limits.fuel {
        store.set_fuel(fuel.get()).map_err(failed)?;
    }
    let imports = module.imports().map(|import| wasi::provide(&mut store, &import).map(Extern::Func));
    let imports = imports.collect::<Result<Vec<_>, _>>()?;
    let no_command = || Ending::Unfit("it is a library and not a command: it has no `_start` to call".into());
    module.get_export("_start").ok_or_else(no_command)?;
    crate::landlock::close_files_but(None).map_err(failed)?;
    let instance = wasmtime::Instance::new(&mut store, module, &imports).map_err(|error| {
        let is_too_large = store.data().budget.has_refused() && !error.is::<Trap>() && !error.is::<Halt>();
        if is_too_large { Ending::OutOfMemory } else { ending_of(&error) }
    })?;
    let entry = instance.get_typed_func::<(), ()>(&mut store, "_start").map_err(|_| no_command())?;
    entry.call(&mut store, ()).map_err(|error| ending_of(&error))
}

fn ending_of(error: &wasmtime::Error) -> Ending {
    match (error.downcast_ref::<Halt>(), error.downcast_ref::<Trap>()) {
        (Some(Halt(ending)), _) => ending.clone(),
        (_, Some(Trap::OutOfFuel)) => Ending::OutOfFuel,
        (_, Some(trap)) => {
            let frames = error.downcast_ref::<WasmBacktrace>().into_iter().flat_map(WasmBacktrace::frames);
            let names: Vec<&str> = frames.filter_map(|frame| frame.func_name()).take(FRAMES_NAMED).collect();
            let place = if names.is_empty() { String::new() } else { format!(", in {}", names.join(" < ")) };
            let what = trap.to_string();
            Ending::Trapped(format!("{}{}", what.trim_start_matches("wasm trap: "), shortened(&place, 300)))
        }
        _ => Ending::Unfit(format!("it cannot start: {}", cause(error))),
    }
}

fn cause(error: &wasmtime::Error) -> String {
    shortened(&error.root_cause().to_string(), 300).into_owned()
}

fn failed(error: impl std::fmt::Display) -> Ending {
    Ending::Failed(error.to_string())
}
