//! CSV for spreadsheets, in which an agent's text must stay text.

use std::io::{self, Write};

use hexward_core::text::printable;

use crate::Record;

const COLUMNS: [&str; 18] = [
    "timestamp",
    "session_id",
    "seq",
    "layer",
    "decision",
    "kind",
    "tool",
    "subject",
    "level",
    "matched_rule",
    "approver",
    "reason",
    "user",
    "token",
    "tenant",
    "agent",
    "hash",
    "context",
];

pub(super) struct Table<W: Write>(csv::Writer<W>);

impl<W: Write> Table<W> {
    pub(super) fn new(out: W) -> io::Result<Self> {
        let mut builder = csv::WriterBuilder::new();
        builder.terminator(csv::Terminator::CRLF).quote_style(csv::QuoteStyle::NonNumeric);
        let mut writer = builder.from_writer(out);
        writer.write_record(COLUMNS).map_err(cause)?;
        Ok(Self(writer))
    }

    pub(super) fn add(&mut self, record: &Record) -> io::Result<()> {
        let (actor, level) = (record.actor(), record.number("level").map(|level| level.to_string()));
        let cells: [Option<&str>; COLUMNS.len()] = [
            Some(record.timestamp()),
            Some(record.session_id()),
            Some(&record.seq().to_string()),
            Some(record.layer()),
            Some(record.decision()),
            Some(record.kind()),
            record.tool(),
            Some(&record.subject()),
            level.as_deref(),
            record.rule(),
            record.approver(),
            record.text("reason"),
            Some(actor.user()),
            actor.token(),
            actor.tenant(),
            actor.agent(),
            Some(record.hash()),
            Some(&record.context().to_string()),
        ];
        self.0.write_record(cells.map(|cell| inert(cell.unwrap_or_default()))).map_err(cause)
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// The crate's own conversion would hide that a pipe was closed.
fn cause(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// One line, with an apostrophe before whatever could start a formula. That holds after a semicolon too, where
/// a spreadsheet in many countries begins a new cell whatever the quotes say.
fn inert(text: &str) -> String {
    let starts_formula = |cell: &str| {
        cell.trim_start_matches([' ', '"', '\u{3000}'])
            .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    let mut safe = String::with_capacity(text.len());
    for cell in printable(text).split_inclusive(';') {
        if starts_formula(cell) {
            safe.push('\'');
        }
        safe.push_str(cell);
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn no_cell_starts_a_formula() {
        assert_eq!(inert("=SUM(A1)"), "'=SUM(A1)");
        assert_eq!(inert("  @x"), "'  @x");
        assert_eq!(inert("\t=1"), "\\t=1");
        assert_eq!(inert("ls;=1+1; pwd"), "ls;'=1+1; pwd");
        assert_eq!(inert("ls -la a=b"), "ls -la a=b");
    }
}
