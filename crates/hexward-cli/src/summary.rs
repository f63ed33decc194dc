//! Words about audit logs, whether they are in files or in a database.

use std::io::{self, Write};

use hexward_audit::{KeyHistory, Pruning};

/// Such as "1 record" or "2 records".
pub fn counted(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// Says what was pruned and what was kept. The commands that it advises work only on a trail `in_files`.
pub fn print_pruning(
    pruning: &Pruning,
    dry_run: bool,
    in_files: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    let (forward, until) = match in_files {
        true => ("run `hexward audit forward`", ", until `hexward audit prune --damaged SESSION`"),
        false => ("the replicas' standard error says why", ""),
    };
    let (prune, end) = if dry_run { ("would prune", "would end") } else { ("pruned", "ended") };
    pruning.pruned.iter().try_for_each(|session| writeln!(out, "{prune} {session}"))?;
    pruning
        .abandoned
        .iter()
        .try_for_each(|session| writeln!(out, "{end} {session}, which has long been silent"))?;
    for session in &pruning.unforwarded {
        writeln!(out, "kept {session}, which a destination has not had yet; {forward}")?;
    }
    for finding in &pruning.damaged {
        writeln!(out, "kept as evidence{until}: {finding}")?;
    }
    let (sessions, days) =
        (counted(pruning.pruned.len() as u64, "session"), counted(pruning.retention_days.into(), "day"));
    writeln!(out, "{prune} {sessions}; an ended session is kept for {days}")
}

/// The present public key, and with `all` a line for each retired one.
pub fn print_keys(keys: &KeyHistory, all: bool, out: &mut impl Write) -> io::Result<()> {
    if all { writeln!(out, "{keys}") } else { writeln!(out, "{}", keys.current) }
}
