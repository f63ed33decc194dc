//! Attaching to a detached command.

use std::thread;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::model::{Channel, Run};
use crate::problem::Problem;
use crate::service::{Piece, Request, Shutdown, read_kept};

const POLL: Duration = Duration::from_millis(100);
/// How long a stopping replica waits for the end of a command that it may just have killed.
const LAST_CHANCE: Duration = Duration::from_secs(2);

#[derive(Deserialize, JsonSchema)]
pub(super) struct OutputQuery {
    /// The last `next_offset` that you got; 0 by default.
    #[serde(default)]
    offset: u64,
    /// Answer with lines of JSON until the command has ended.
    #[serde(default)]
    stream: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Attached {
    Output(Output),
    /// The last line of a stream.
    #[schemars(skip)]
    Ended(Run),
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    /// With secrets redacted.
    stdout: String,
    stderr: String,
    /// Where this output starts. Above the one asked for if older output was dropped.
    offset: u64,
    next_offset: u64,
    run: Run,
}

/// One line of a detached command's output.
#[derive(JsonSchema)]
#[schemars(tag = "event", rename_all = "lowercase")]
#[expect(dead_code, reason = "it describes the lines; they are written one field at a time")]
pub(super) enum OutputEvent {
    Stdout {
        data: String,
        next_offset: u64,
    },
    Stderr {
        data: String,
        next_offset: u64,
    },
    /// Output up to here was dropped.
    Gap {
        next_offset: u64,
    },
    /// The last line.
    Exit(Box<Run>),
    /// The last line, if this replica cannot go on. The command does; attach again.
    Error(Problem),
}

pub(super) fn attach(
    request: &Request,
    OutputQuery { offset, stream }: OutputQuery,
) -> Result<Attached, Problem> {
    let run = request.service.run(&request.caller, &request.id)?;
    if !run.detached {
        return Err(Problem::conflict(
            "only a detached command's output is kept; start one with POST /v1/runs",
        ));
    }
    if offset > run.output_bytes {
        return Err(Problem::bad_request(format!(
            "the output ends at offset {}; ask for no more",
            run.output_bytes
        )));
    }
    if stream {
        return follow(request, run, offset).map(Attached::Ended);
    }
    let mut pieces = kept(request, &run, offset)?;
    // What is returned has no gap in it.
    let gap = pieces.windows(2).rposition(|pair| matches!(pair, [one, next] if end_of(one) != next.offset));
    pieces.drain(..gap.map_or(0, |before| before + 1));
    let text = |channel| {
        pieces.iter().filter(|piece| piece.channel == channel).map(|piece| piece.text.as_str()).collect()
    };
    Ok(Attached::Output(Output {
        stdout: text(Channel::Stdout),
        stderr: text(Channel::Stderr),
        offset: pieces.first().map_or(run.output_bytes, |piece| piece.offset),
        next_offset: pieces.last().map_or(run.output_bytes, end_of),
        run,
    }))
}

fn follow(request: &Request, mut run: Run, mut offset: u64) -> Result<Run, Problem> {
    let (Request { service, caller, .. }, stream, mut stopping_since) = (request, request.stream(), None);
    let skip = |from: u64, to: u64| {
        if to > from {
            stream.send("gap", json!({ "next_offset": to }));
        }
    };
    loop {
        for piece in kept(request, &run, offset)? {
            skip(offset, piece.offset);
            offset = end_of(&piece);
            stream.send(piece.channel.name(), json!({ "data": piece.text, "next_offset": offset }));
        }
        skip(offset, run.output_bytes);
        offset = run.output_bytes;
        if run.end.is_some() || request.is_disconnected() {
            return Ok(run);
        }
        if service.has_reached(Shutdown::Killing)
            && stopping_since.get_or_insert_with(Instant::now).elapsed() > LAST_CHANCE
        {
            let error = "this replica is stopping, and the command goes on; attach again";
            return Err(Problem::new(StatusCode::CONFLICT, "attach_again", error));
        }
        thread::sleep(POLL);
        if !service.registry.is_live(&caller.tenant, &caller.token.id)? {
            return Err(Problem::unauthorized());
        }
        run = service.run(caller, &run.id)?;
    }
}

fn kept(Request { service, caller, .. }: &Request, run: &Run, offset: u64) -> Result<Vec<Piece>, Problem> {
    Ok(read_kept(&service.registry.store, &caller.tenant.name, run, offset)?)
}

fn end_of(piece: &Piece) -> u64 {
    piece.offset + piece.text.len() as u64
}
