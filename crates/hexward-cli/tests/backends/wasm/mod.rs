//! The `wasm` back end, with C programs that clang compiles for WASI.

mod endings;
mod files;

use std::path::Path;
use std::sync::OnceLock;

use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

use crate::suite::{Engine, Guest, HEXWARD, Rig};

pub struct Wasm;

impl Engine for Wasm {
    const NAME: &str = "wasm";
    const GUEST: Guest = Guest::Wasi;
    const SEES_WRITES: bool = true;

    fn unenforced() -> Vec<&'static str> {
        vec!["network", "unix-sockets"]
    }

    /// An unoptimised compiler takes seconds for a module, so the tests share one cache.
    fn start(scratch: &mut Scratch) -> (Self, Value) {
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("wasm-cache");
        let link = "{H}/.local/state/hexward/wasm";
        scratch.sh(&format!("mkdir -p '{0}' $(dirname {link}); ln -s '{0}' {link}", cache.display()));
        (Self, json!({}))
    }

    /// No setting names the runner; `endings` takes it away instead.
    fn missing() -> Option<(Value, &'static str)> {
        None
    }
}

conformance!(Wasm, #[ignore = "needs clang and wasi-libc; run scripts/test-services"]);

/// The suite's project, with `calls.c` built for WASI and for Linux.
fn rig() -> Rig<Wasm> {
    static BUILT: OnceLock<[Vec<u8>; 2]> = OnceLock::new();
    let [module, program] = BUILT.get_or_init(|| {
        let scratch = Scratch::new(HEXWARD);
        scratch.write("calls.c", include_str!("calls.c"));
        scratch.sh("clang --target=wasm32-wasi -Os -s -o module calls.c; cc -o program calls.c");
        ["module", "program"].map(|name| std::fs::read(scratch.path(name)).unwrap())
    });
    let rig = Rig::new();
    rig.write("probe-calls.wasm", module);
    rig.write("probe-calls", program);
    rig.sh("chmod +x probe-calls");
    rig
}

/// Makes the calls in the sandbox, from a folder of the worktree.
fn confined(rig: &Rig<Wasm>, folder: &str, calls: &[&str]) -> Ran {
    let mut command = rig.runner(&[]);
    Ran::of(command.arg(rig.path("probe-calls.wasm")).current_dir(rig.path(folder)), script(rig, calls))
}

/// Makes the same calls as a Linux program, with no sandbox.
fn unconfined(rig: &Rig<Wasm>, folder: &str, calls: &[&str]) -> Ran {
    Ran::of(rig.command(rig.path("probe-calls")).current_dir(rig.path(folder)), script(rig, calls))
}

fn script(scratch: &Scratch, calls: &[&str]) -> String {
    scratch.fill(&calls.iter().map(|call| format!("{call}\n")).collect::<String>())
}
