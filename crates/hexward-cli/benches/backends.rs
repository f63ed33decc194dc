//! What hexward adds to each engine's own start: `cargo bench --bench backends [ENGINE...]`.
//!
//! It needs root and what `scripts/setup` installs. The microVM has a benchmark of its own.

#![allow(clippy::expect_used, reason = "a benchmark that cannot be set up has no result")]

#[allow(dead_code, clippy::disallowed_methods, clippy::unwrap_used, reason = "it is the tests' fixture")]
#[path = "../tests/backends/docker/daemon.rs"]
mod daemon;

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;

use hexward::{Guard, Places};
use hexward_testkit::Scratch;
use hexward_testkit::timing::{medians, seconds};
use serde_json::{Value, json};

const HEXWARD: &str = env!("CARGO_BIN_EXE_hexward");
const BWRAP: &str = "--ro-bind / / --dev /dev --proc /proc --unshare-all --die-with-parent --new-session";
const DOCKER: &str = "run --rm --read-only --cap-drop=ALL --security-opt=no-new-privileges --network=none";
/// Its `_start` returns at once.
const MODULE: &[u8] =
    b"\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x03\x02\x01\0\x07\x0a\x01\x06_start\0\0\x0a\x04\x01\x02\0\x0b";
const SESSION: &str = "warm";

type Measure = fn(Bench) -> io::Result<()>;

fn main() -> io::Result<()> {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let engines: [(&str, Measure); 4] =
        [("bubblewrap", bubblewrap), ("wasm", wasm), ("docker", docker), ("gvisor", gvisor)];
    let is_chosen = |backend: &str| chosen.is_empty() || chosen.iter().any(|name| name == backend);
    for (backend, measure) in engines.into_iter().filter(|(backend, _)| is_chosen(backend)) {
        let bench = Bench { backend, scratch: Scratch::new(HEXWARD), program: "true" };
        bench.configure(json!({}));
        measure(bench)?;
    }
    Ok(())
}

fn bubblewrap(bench: Bench) -> io::Result<()> {
    bench.against_engine(100, "bwrap", &format!("{BWRAP} true"))?;
    // bwrap reads the whole mount table again for each mount, so most of its start depends on what it is asked.
    write!(io::stdout(), "given the same options, ")?;
    bench.against_engine(100, "bwrap", &format!("{} true", bwrap_options(&bench)))
}

/// What hexward asks of bwrap, with paths for descriptors, and without the files that bwrap only writes.
fn bwrap_options(bench: &Bench) -> String {
    let noted = bench.scratch.root.join("noted");
    let script = format!(
        "#!/bin/sh\n[ \"$1\" = --args ] && cat /dev/fd/$2 >{0}/words && cp -P /proc/$$/fd/* {0}\nexec /usr/bin/bwrap \"$@\"",
        noted.display()
    );
    bench.configure(json!({"bubblewrap": {"program": bench.scratch.write("../noted/bwrap", script)}}));
    bench.scratch.sh("chmod +x ../noted/bwrap");
    bench.start(&[]);
    bench.configure(json!({}));
    let given = bench.scratch.read("../noted/words");
    let (mut words, mut options) = (given.split_terminator('\0'), Vec::new());
    while let Some(word) = words.next() {
        if let Some(option) = word.strip_suffix("-fd") {
            let source = words.next().and_then(|number| noted.join(number).read_link().ok());
            options.extend([option.to_owned(), source.expect("it was open").display().to_string()]);
        } else if word == "--file" {
            // Its mode stands before it, and its descriptor and path after.
            options.truncate(options.len().saturating_sub(2));
            words.nth(1);
        } else {
            options.push(word.to_owned());
        }
    }
    options.join(" ")
}

fn wasm(mut bench: Bench) -> io::Result<()> {
    bench.program = "empty.wasm";
    bench.scratch.write(bench.program, MODULE);
    bench.against_engine(
        100,
        Path::new(HEXWARD).with_file_name("hexward-wasm"),
        "--alone ../modules empty.wasm",
    )
}

fn docker(bench: Bench) -> io::Result<()> {
    let daemon = daemon::Daemon::docker();
    let client = daemon.client();
    bench.configure(json!({"docker": {"program": client}}));
    bench.scratch.sh(&format!(
        "mkdir ../image; cp /bin/busybox ../image/true; tar -C ../image -c . | {} import - bare",
        client.display()
    ));
    bench.against_engine(15, &client, &format!("{DOCKER} bare /true"))?;
    bench.warm_against_cold()?;
    bench.end_session();
    Ok(())
}

fn gvisor(bench: Bench) -> io::Result<()> {
    let root = bench.scratch.root.join("runsc");
    // It gives its streams to the user nobody, so they must not be the machine's /dev/null.
    bench.scratch.write("../runsc.sh", "exec runsc \"$@\" <>../runsc.log >&0 2>&0");
    bench.against_engine(
        15,
        "sh",
        &format!("../runsc.sh --root={} --network=none do true", root.display()),
    )?;
    let small = bench.warm_against_cold()?;
    for number in 0..50_000 {
        bench.scratch.write(&format!("tree/{}/{}/{number}.txt", number / 100, number / 10 % 10), "text\n");
    }
    // A folder's listing is remembered only once it has been still for a while.
    bench.scratch.sh("git -c gc.auto=0 add -A; git -c gc.auto=0 commit -qm tree; sleep 3");
    bench.start(&["--session", SESSION]);
    let status = || seconds(bench.scratch.command("git").args(["status", "--short"]), Stdio::null());
    let [large, status] = medians(9, [&|| bench.start(&["--session", SESSION]), &status]);
    bench.end_session();
    let (scans, status) = ((large - small) * 1e3, status * 1e3);
    let ratio = scans / status;
    writeln!(
        io::stdout(),
        "both scans / git status, 50,000 files: {ratio:.2} ({scans:.1} ms against {status:.1} ms)"
    )
}

struct Bench {
    backend: &'static str,
    scratch: Scratch,
    program: &'static str,
}

impl Bench {
    fn configure(&self, sandbox: Value) {
        self.scratch.user_settings(&json!({"permissions": {"deny": ["Read(**/.env)"]}, "sandbox": sandbox}));
    }

    fn start(&self, options: &[&str]) -> f64 {
        let mut command = self.scratch.hexward();
        command
            .args(["run", "--mode", "accept_all", "--backend", self.backend])
            .args(options)
            .args(["--", self.program]);
        seconds(&mut command, Stdio::null())
    }

    fn against_engine(&self, rounds: usize, engine: impl AsRef<OsStr>, words: &str) -> io::Result<()> {
        let alone = || seconds(self.scratch.command(&engine).args(words.split(' ')), Stdio::null());
        // Whatever is made only once, such as an image, is not counted.
        let _ = (self.start(&[]), alone());
        let [ours, own] = medians(rounds, [&|| self.start(&[]), &alone]).map(|seconds| seconds * 1e3);
        let (added, allowed) = (ours - own, (own * 0.2).max(5.0));
        writeln!(
            io::stdout(),
            "{}: {:.2} of the engine's own start, {added:+.1} ms (at most {allowed:+.1}; {ours:.1} ms against {own:.1} ms)",
            self.backend,
            ours / own
        )
    }

    /// Returns the warm time.
    fn warm_against_cold(&self) -> io::Result<f64> {
        let in_session = || self.start(&["--session", SESSION]);
        in_session();
        let [cold, warm] = medians(9, [&|| self.start(&[]), &in_session]);
        let (backend, ratio, times) = (self.backend, cold / warm, [cold * 1e3, warm * 1e3]);
        writeln!(
            io::stdout(),
            "{backend}: cold / warm: {ratio:.1} (at least 3; {:.1} ms against {:.1} ms)",
            times[0],
            times[1]
        )?;
        Ok(warm)
    }

    fn end_session(&self) {
        let places =
            Places::new(&self.scratch.work, self.scratch.env.clone()).expect("the scratch folders exist");
        let guard =
            Guard::builder().places(places).session(SESSION.parse().expect("it is a session's id")).open();
        guard.and_then(|guard| guard.end_session()).expect("the session ends");
    }
}
