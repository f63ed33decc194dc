//! `hexward suggest`: proposes the grants that would have spared the prompts which a person kept approving.

mod grants;
mod proposals;
mod widening;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::SystemTime;

use hexward::Places;
use hexward::audit::{Filter, Trail};
use hexward_cli::summary::counted;
use hexward_core::text::{printable, shortened};
use hexward_settings::{Grant, save_grants};
use serde_json::{Value, json};

use self::proposals::{History, Proposal};
use super::audit::calls::Reply;
use super::audit::past::{PastCall, is_in_project};
use super::audit::{for_each_call, moment};
use crate::failure::{Failure, tell};
use crate::terminal::Terminal;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward suggest                    # on a terminal, asks about each proposal
  hexward suggest --since 7d --json
  hexward suggest --accept 3f9a1c2e  # by the name that the list gives it

What you pick goes into .hexward/settings.local.json, and applies at once.")]
pub struct Args {
    /// Count approvals from this time on: 30m, 2h, 7d, 2026-03-01, or RFC 3339. Refusals always count
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<SystemTime>,
    /// Propose only what would have spared this many prompts
    #[arg(long, value_name = "COUNT", default_value_t = 2, value_parser = clap::value_parser!(u64).range(1..))]
    min: u64,
    /// Also count the asks that a host let through, where the log does not show that a person answered
    #[arg(long)]
    with_host_approvals: bool,
    /// Save these proposals without asking
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    accept: Vec<String>,
    /// Save every proposal without asking
    #[arg(long, conflicts_with = "accept")]
    accept_all: bool,
    /// Print one JSON object for each proposal, and ask nothing
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let places = Places::current()?;
    let (history, by_host) = read_history(&args, &places)?;
    let proposals = proposals::of(&history, &places, args.min)?;
    if let Some(id) = args.accept.iter().find(|id| !proposals.iter().any(|proposal| proposal.id() == **id)) {
        let id = printable(id);
        return Err(Failure::new(format!(
            "there is no proposal {id} now, so nothing was saved; `hexward suggest` lists them"
        )));
    }

    let mut out = io::stdout().lock();
    let is_decided = args.json || args.accept_all || !args.accept.is_empty();
    let mut terminal = if is_decided { None } else { Terminal::open() };
    let (mut picked, mut lines) = (Vec::new(), Vec::new());
    for proposal in &proposals {
        let mut is_picked = args.accept_all || args.accept.contains(&proposal.id());
        if let Some(terminal) = &mut terminal {
            is_picked = terminal.confirm(&format!("{}Save this?", described(proposal)))?;
        } else if args.json {
            lines.push(format!("{}", printable(&as_json(proposal, is_picked).to_string())));
        } else if is_picked || !is_decided {
            lines.push(described(proposal));
        }
        picked.extend(proposal.grants.iter().filter(|_| is_picked).cloned());
    }
    let file = (!picked.is_empty()).then(|| save_grants(&places, &picked)).transpose()?;
    lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
    if args.json {
        return Ok(ExitCode::SUCCESS);
    }
    let approved = counted(history.approved.len() as u64, "approved prompt");
    match file {
        Some(file) => writeln!(out, "Saved in {}, and in force.", printable(&file.to_string_lossy()))?,
        None if proposals.is_empty() => {
            writeln!(out, "Nothing to propose, from {approved} in this project.")?
        }
        None if terminal.is_some() => writeln!(out, "Nothing was saved.")?,
        None => writeln!(out, "From {approved} in this project. To save one: hexward suggest --accept ID")?,
    }
    if by_host > 0 {
        let asks = counted(by_host, "ask");
        tell(format_args!(
            "not counted: {asks} that a host let through, perhaps with no person's answer; see --with-host-approvals"
        ));
    }
    Ok(ExitCode::SUCCESS)
}

/// The project's answered asks and denials, and how many asks were left out as the host's own approvals.
fn read_history(args: &Args, places: &Places) -> Result<(History, u64), Failure> {
    let (mut history, mut by_host) = (History::default(), 0);
    let since = args.since.map(jiff::Timestamp::try_from).transpose()?;
    for_each_call(&Trail::new(places), Filter::default(), |call| {
        let (record, reply) = (&call.decision, call.reply());
        let past = (record.decision() != "allow").then(|| PastCall::of(record)).flatten();
        let Some(past) = past.filter(|past| is_in_project(&past.cwd, places)) else { return Ok(()) };
        match reply {
            None => history.denied.push(past),
            Some(Reply::Refused | Reply::Silence) => history.refused.push(past),
            _ if record.timestamp().parse().ok() < since => {}
            Some(Reply::Host) if !args.with_host_approvals => by_host += 1,
            Some(Reply::Person | Reply::Host) => history.approved.push((past, record.subject().into_owned())),
            Some(Reply::Nobody) => {}
        }
        Ok(())
    })?;
    Ok((history, by_host))
}

fn described(proposal: &Proposal) -> String {
    let mut lines =
        vec![format!("{}  would have spared {}", proposal.id(), counted(proposal.spared, "prompt"))];
    for grant in &proposal.grants {
        let note = match grant {
            Grant::Rule(_) | Grant::Commands(_) => "",
            Grant::Request { .. } => "  (every sandboxed command may then send that)",
            Grant::Read(_) => "  (every sandboxed command may then read it)",
            Grant::Write(_) => "  (every sandboxed command may then change it)",
        };
        lines.push(format!("  + {}: {}{note}", grant.key(), grant.value()));
    }
    lines.extend(proposal.examples.iter().map(|example| format!("  for {}", shortened(example, 160))));
    lines.iter().map(|line| format!("{}\n", printable(line))).collect()
}

fn as_json(proposal: &Proposal, is_saved: bool) -> Value {
    let grants = proposal.grants.iter().map(|grant| json!({"key": grant.key(), "value": grant.value()}));
    json!({
        "id": proposal.id(),
        "spared": proposal.spared,
        "grants": grants.collect::<Value>(),
        "examples": proposal.examples,
        "saved": is_saved,
    })
}
