//! `hexward check --batch`: one line out for each line in, whatever that line holds.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use hexward::permission::Level;
use hexward::{Builder, Checker, Mode, SessionContext, ToolCall};
use serde::Deserialize;
use serde_json::{Value, json};

use super::projects::Projects;
use crate::failure::{FAILED, Failure};

const LONGEST_LINE: u64 = 64 << 20;
/// How many lines a thread takes at a time.
const SHARE: usize = 16;
const MOST_AT_ONCE: usize = 1024;
const MOST_THREADS: usize = 4;

#[derive(Deserialize)]
struct Line {
    tool_name: String,
    tool_input: Value,
    #[serde(default)]
    cwd: PathBuf,
    mode: Option<Mode>,
    sandboxed: Option<bool>,
    own: Option<bool>,
}

/// A line that has been understood, or why it has not.
type Question = Result<(Arc<Checker>, ToolCall, SessionContext), String>;

pub fn run(builder: Builder) -> Result<ExitCode, Failure> {
    let mut projects = Projects::new(builder)?;
    let mut input = BufReader::with_capacity(1 << 18, io::stdin().lock());
    let mut output = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let (mut line, mut questions) = (Vec::new(), Vec::new());
    while read_line(&mut input, &mut line)? {
        questions.push(caught(|| understand(&line, &mut projects)));
        // A caller may wait for these answers before it sends the next line.
        if questions.len() >= MOST_AT_ONCE || !input.buffer().contains(&b'\n') {
            answer_all(&questions, threads, &mut output)?;
            output.flush()?;
            questions.clear();
        }
    }
    Ok(if projects.has_broken_settings() { ExitCode::from(FAILED) } else { ExitCode::SUCCESS })
}

fn understand(line: &[u8], projects: &mut Projects) -> Question {
    if line.len() as u64 >= LONGEST_LINE {
        return Err("the line is longer than 64 MB".to_owned());
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let line: Line = serde_json::from_slice(line)
        .map_err(|error| format!("{error}; a line is one JSON object with tool_name, tool_input and cwd"))?;
    let (checker, cwd) = projects.around(&line.cwd)?;
    let session = checker.session().clone();
    let mode = line.mode.unwrap_or(session.mode());
    let session = session.with_cwd(cwd).with_mode(mode).with_sandbox(line.sandboxed == Some(true));
    Ok((checker, ToolCall::new(line.tool_name, line.tool_input).with_own(line.own == Some(true)), session))
}

/// Answers in order. Lines are decided side by side unless a hook or a second opinion could notice that.
fn answer_all(questions: &[Question], threads: usize, output: &mut impl Write) -> io::Result<()> {
    let is_alone = questions.iter().flatten().all(|(checker, ..)| checker.decides_alone());
    if !is_alone || questions.len() <= SHARE {
        return questions.iter().try_for_each(|question| answer(question, output));
    }
    let shares: Vec<_> = questions.chunks(SHARE).map(|share| (share, OnceLock::new())).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some((share, answers)) = shares.get(next.fetch_add(1, Ordering::Relaxed)) {
            let mut text = Vec::with_capacity(SHARE << 10);
            let written = share.iter().try_for_each(|question| answer(question, &mut text));
            answers.get_or_init(|| written.map(|()| text));
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads.min(shares.len()) {
            // Deciding recurses within bounds that assume a main thread's stack. Without a thread it is only slower.
            let _ = thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, work);
        }
        work();
    });
    shares.into_iter().try_for_each(|(_, answers)| {
        output.write_all(&answers.into_inner().ok_or_else(|| io::Error::other("a line was not decided"))??)
    })
}

fn answer(question: &Question, output: &mut impl Write) -> io::Result<()> {
    let decide = || {
        let (checker, call, session) = question.as_ref()?;
        checker.check(call, session).map_err(|error| error.to_string())
    };
    match caught(decide) {
        Ok(ruling) => serde_json::to_writer(&mut *output, &ruling.decision),
        Err(why) => serde_json::to_writer(&mut *output, &refusal(&why)),
    }?;
    output.write_all(b"\n")
}

fn caught<T>(step: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(step))
        .unwrap_or_else(|_| Err("hexward failed on this call; please report it".to_owned()))
}

/// Keeps only the start of a line that is too long, which then does not parse.
fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    if input.take(LONGEST_LINE).read_until(b'\n', line)? as u64 == LONGEST_LINE && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
    }
    Ok(!line.is_empty())
}

fn refusal(why: &str) -> Value {
    let (rule, reason) =
        ("built-in:unreadable", format!("This call cannot be decided, so it is denied: {why}"));
    let first = json!({ "level": Level::Builtin, "action": "deny", "matched_rule": rule, "reason": reason });
    let rest = (1..7).map(|level| json!({ "level": level, "action": null, "matched_rule": null }));
    let chain: Vec<Value> = std::iter::once(first).chain(rest).collect();
    json!({ "action": "deny", "level": Level::Builtin, "matched_rule": rule, "reason": reason, "chain": chain })
}
