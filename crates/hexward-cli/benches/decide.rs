//! How the cost of a decision grows with the command: `cargo bench --bench decide`.
//!
//! Each figure comes from `hexward check --batch`, less what the same batch costs with a trivial command.

use std::error::Error;
use std::io::{BufRead, BufReader, Write, stdout};
use std::process::Stdio;
use std::time::Instant;

use hexward_testkit::Scratch;
use serde_json::json;

/// Microseconds for each decision, and the process's peak memory in KB.
#[derive(Clone, Copy)]
struct Cost {
    time: f64,
    memory: f64,
}

fn main() -> Result<(), Box<dyn Error>> {
    let scratch = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
    scratch.write("src/main.rs", "fn main() {}\n");
    let out = &mut stdout();
    let idle = cost(&scratch, &["true"], 2000)?;

    let heredoc = |bytes: usize| {
        format!("cat > notes.txt <<END\n{}END", "a line of text with $HOME\n".repeat(bytes / 26))
    };
    let chain =
        |count: usize| (0..count).map(|n| format!("grep -c x src/{n}.rs")).collect::<Vec<_>>().join(" && ");
    for (name, small, large) in [
        ("heredoc, 100 KB to 1 MB", heredoc(100_000), heredoc(1_000_000)),
        ("chain, 1,000 to 10,000 commands", chain(1000), chain(10_000)),
    ] {
        let (small, large) = (cost(&scratch, &[&small], 50)?, cost(&scratch, &[&large], 5)?);
        let time = (large.time - idle.time) / (small.time - idle.time);
        let memory = (large.memory - idle.memory) / (small.memory - idle.memory).max(1.0);
        writeln!(
            out,
            "{name}: time x{time:.1} (to {:.1} ms), memory x{memory:.1} (to {:.0} MB)",
            large.time / 1e3,
            large.memory / 1024.0
        )?;
    }

    Ok(())
}

/// The best of five rounds, in one process that has already loaded its settings.
fn cost(scratch: &Scratch, commands: &[&str], repeats: usize) -> Result<Cost, Box<dyn Error>> {
    let line = |command: &&str| {
        format!(
            "{}\n",
            json!({"tool_name": "Bash", "tool_input": {"command": command}, "cwd": scratch.work, "sandboxed": true})
        )
    };
    let (lines, count) = (commands.iter().map(line).collect::<String>(), commands.len() * repeats);
    let mut child =
        scratch.hexward().args(["check", "--batch"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).ok_or("no pipes")?;
    let mut answers = BufReader::new(output).split(b'\n');
    let mut time = f64::MAX;
    for _ in 0..5 {
        let start = Instant::now();
        let answered = std::thread::scope(|scope| {
            scope.spawn(|| (0..repeats).try_for_each(|_| input.write_all(lines.as_bytes())));
            answers.by_ref().take(count).count()
        });
        if answered < count {
            return Err("hexward stopped answering".into());
        }
        time = time.min(start.elapsed().as_secs_f64() * 1e6 / count as f64);
    }
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id()))?;
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
    drop(input);
    child.wait()?;
    Ok(Cost { time, memory: peak.ok_or("no peak memory")? })
}
