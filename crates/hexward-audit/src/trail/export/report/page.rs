//! The page, from top to bottom.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::SystemTime;

use hexward_core::text::shortened;
use jiff::Timestamp;

use super::answers::{Answers, Part};
use super::entry;
use super::group::Group::{self, Alert, Allowed, Approved, Blocked, Denied, Refused, Unanswered};
use super::html::{Count, Text};
use super::tally::{Outcomes, Tally};
use crate::trail::forward::host_name;
use crate::{Filter, Finding, PublicKey, Verification};

/// Should some text ever escape its quoting, the browser still runs and fetches nothing.
const HEAD: &str = concat!(
    r#"<!doctype html><html lang="en"><head><meta charset="utf-8">"#,
    r#"<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">"#,
    r#"<meta name="viewport" content="width=device-width, initial-scale=1"><title>hexward audit report</title><style>"#,
    include_str!("style.css"),
    "</style></head><body><main>",
);
const MOMENT: &str = "%Y-%m-%d %H:%M:%S";
const MOST_ROWS: usize = 8;
const MOST_FINDINGS: usize = 50;
const MOST_ALERTS: u64 = 5;
/// The id, the label and the groups of each choice of rows.
const VIEWS: [(&str, &str, &[Group]); 11] = [
    ("main", "Main events", Group::MAIN),
    ("calls", "Calls", Group::CALLS),
    ("allowed", "Allowed", &[Allowed]),
    ("asked", "Asked", Group::ASKED),
    ("approved", "Approved", &[Approved]),
    ("refused", "Refused", &[Refused]),
    ("unanswered", "Unanswered", &[Unanswered]),
    ("denied", "Denied", &[Denied]),
    ("blocked", "Blocked", &[Blocked]),
    ("alerts", "Alerts", &[Alert]),
    ("all", "Every record", Group::ALL),
];

pub(super) struct Page<'a> {
    pub(super) tally: &'a Tally,
    pub(super) answers: &'a Answers,
    pub(super) verification: &'a Verification,
    pub(super) skipped: &'a [Finding],
    pub(super) filter: &'a Filter,
    pub(super) key: Option<PublicKey>,
}

impl Page<'_> {
    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{HEAD}")?;
        self.write_title(out)?;
        self.write_integrity(out)?;
        self.write_counts(out)?;
        self.write_timeline(out)?;
        self.write_alerts(out)?;
        writeln!(out, r#"<div class="pair">"#)?;
        write_breakdown("By tool", &self.tally.by_tool, out)?;
        write_breakdown("By what decided", &self.tally.by_rule, out)?;
        writeln!(out, "</div>")?;
        self.write_records(out)?;
        write!(
            out,
            "<footer>Made {} UTC by hexward {}.",
            Timestamp::now().strftime(MOMENT),
            env!("CARGO_PKG_VERSION")
        )?;
        if let Some(key) = self.key {
            write!(out, " The trail's public key is <code>{key}</code>.")?;
        }
        writeln!(out, " This page is not itself signed; a bundle is.</footer></main></body></html>")
    }

    fn write_title(&self, out: &mut impl Write) -> io::Result<()> {
        let mut facts = vec![host_name()];
        facts.extend(
            self.tally
                .span
                .map(|(first, last)| format!("{} to {} UTC", first.strftime(MOMENT), last.strftime(MOMENT))),
        );
        let Filter { sessions, since, until, tools, decisions, layers } = self.filter;
        for (name, values) in
            [("session", sessions), ("tool", tools), ("decision", decisions), ("layer", layers)]
        {
            facts.extend((!values.is_empty()).then(|| format!("only {name} {}", values.join(", "))));
        }
        let moment = |time: &Option<SystemTime>| {
            Timestamp::try_from((*time)?).ok().map(|time| time.strftime(MOMENT).to_string())
        };
        facts.extend(moment(since).map(|time| format!("only since {time}")));
        facts.extend(moment(until).map(|time| format!("only before {time}")));
        writeln!(
            out,
            r#"<header><h1>Audit report</h1><p class="faint">{}</p></header>"#,
            Text(facts.join(" · "))
        )
    }

    fn write_integrity(&self, out: &mut impl Write) -> io::Result<()> {
        let findings = &self.verification.findings;
        if findings.is_empty() {
            write!(
                out,
                r#"<section id="integrity" class="verdict allow"><strong>The record is whole.</strong> Every chain matches its signed head."#
            )?;
        } else {
            write!(
                out,
                r#"<section id="integrity" class="verdict deny"><strong>The record is not whole.</strong> What this page shows of these logs cannot be relied on."#
            )?;
        }
        let unread =
            self.skipped.iter().filter(|file| !findings.iter().any(|finding| finding.path == file.path));
        let named: Vec<&Finding> = findings.iter().chain(unread).collect();
        for finding in named.iter().take(MOST_FINDINGS) {
            write!(out, "<p>{}</p>", Text(finding.to_string()))?;
        }
        if named.len() > MOST_FINDINGS {
            write!(
                out,
                "<p><code>hexward audit verify</code> names {} more.</p>",
                named.len() - MOST_FINDINGS
            )?;
        }
        writeln!(out, "</section>")
    }

    fn write_counts(&self, out: &mut impl Write) -> io::Result<()> {
        let seen = |groups: &[Group]| self.tally.seen(groups);
        let [approved, refused, unanswered] =
            [Approved, Refused, Unanswered].map(|group| Count(seen(&[group])));
        let answers =
            format!("{approved}&nbsp;approved, {refused}&nbsp;refused, {unanswered}&nbsp;unanswered");
        let sessions = format!(
            "in {} session{}",
            Count(self.tally.sessions),
            if self.tally.sessions == 1 { "" } else { "s" }
        );
        write!(out, r#"<section id="counts">"#)?;
        for (label, tone, count, more) in [
            (
                if seen(Group::CALLS) == 1 { "call" } else { "calls" },
                "plain",
                seen(Group::CALLS),
                sessions.as_str(),
            ),
            ("allowed", "allow", seen(&[Allowed]), "by the policy"),
            ("asked", "ask", seen(Group::ASKED), answers.as_str()),
            ("denied", "deny", seen(&[Denied]), "by the policy"),
            ("blocked", "deny", seen(&[Blocked]), "by the sandbox, inside calls"),
            (if seen(&[Alert]) == 1 { "alert" } else { "alerts" }, "alert", seen(&[Alert]), ""),
        ] {
            let tone = if count == 0 { "plain" } else { tone };
            write!(
                out,
                r#"<div class="card {tone}"><b>{}</b><span>{label}</span><small>{more}</small></div>"#,
                Count(count)
            )?;
        }
        writeln!(out, "</section>")
    }

    fn write_timeline(&self, out: &mut impl Write) -> io::Result<()> {
        let (bars, width) = (self.tally.timeline.bars(), self.tally.timeline.width());
        let Some(tallest) = bars.iter().map(|(_, bar)| bar.total()).max() else { return Ok(()) };
        let unit = match width {
            ..60 => format!("{width} s"),
            60..3600 => format!("{} min", width / 60),
            3600..86_400 => format!("{} h", width / 3600),
            _ => format!("{} d", width / 86_400),
        };
        let moment =
            |second: i64| Timestamp::from_second(second).unwrap_or_default().strftime(MOMENT).to_string();
        write!(
            out,
            r#"<section id="timeline" class="panel"><h2>Timeline <small>calls in each {unit}; the tallest bar is {}</small></h2><div class="bars">"#,
            Count(tallest)
        )?;
        for (start, bar) in &bars {
            let Outcomes { allowed, asked, denied } = bar;
            write!(
                out,
                r#"<div title="{}: {allowed} allowed, {asked} asked, {denied} denied">"#,
                moment(*start)
            )?;
            write_segments(*bar, tallest, "height", out)?;
            write!(out, "</div>")?;
        }
        let (first, last) = (bars.first().map_or(0, |bar| bar.0), bars.last().map_or(0, |bar| bar.0 + width));
        writeln!(
            out,
            r#"</div><div class="axis"><span>{}</span><span>{}</span></div></section>"#,
            moment(first),
            moment(last)
        )
    }

    fn write_alerts(&self, out: &mut impl Write) -> io::Result<()> {
        let (seen, kept) = (self.tally.seen(&[Alert]), self.tally.kept(&[Alert]));
        if seen == 0 {
            return Ok(());
        }
        let more = match seen > MOST_ALERTS {
            true => {
                format!("<small>the latest {MOST_ALERTS} of {}; the list below has more</small>", Count(seen))
            }
            false => String::new(),
        };
        write!(out, r#"<section id="alerts" class="panel"><h2>Alerts {more}</h2>"#)?;
        for (alert, _) in self.tally.rows(&[Alert]).skip(kept.saturating_sub(MOST_ALERTS) as usize) {
            write!(
                out,
                r#"<div class="notice"><time>{}</time><span class="pill alert">{}</span><span>{} <span class="faint">({})</span></span></div>"#,
                alert.time.strftime(MOMENT),
                Text(alert.text("alert").unwrap_or("alert").replace('_', " ")),
                Text(shortened(&alert.subject(), 600)),
                Text(alert.session_id()),
            )?;
        }
        writeln!(out, "</section>")
    }

    fn write_records(&self, out: &mut impl Write) -> io::Result<()> {
        write!(
            out,
            r#"<section id="records" class="panel"><h2>What happened <small>open a row for its details</small></h2>"#
        )?;
        self.write_views(out)?;
        write!(out, "<div>")?;
        let mut heading = String::new();
        for (record, group) in self.tally.rows(Group::ALL) {
            let here = format!("{} · session {}", record.time.strftime("%Y-%m-%d"), record.session_id());
            if here != heading {
                write!(out, r#"</div><div class="group"><h3>{}</h3>"#, Text(&here))?;
                heading = here;
            }
            let answer = match self.answers.part(&record) {
                Some(Part::Ask(answer)) => Some(answer),
                _ => None,
            };
            entry::write(&record, group, answer, out)?;
        }
        writeln!(out, "</div></section>")
    }

    /// One list of groups gives both a choice's count and the style that picks its rows.
    fn write_views(&self, out: &mut impl Write) -> io::Result<()> {
        let first = if self.tally.seen(Group::MAIN) > 0 { "main" } else { "all" };
        write!(out, r#"<nav role="radiogroup" aria-label="Rows to show">"#)?;
        for (view, label, groups) in VIEWS {
            let (checked, count) =
                (if view == first { " checked" } else { "" }, Count(self.tally.seen(groups)));
            write!(
                out,
                r#"<label><input type="radio" name="view" id="view-{view}"{checked}>{label} <b>{count}</b></label>"#
            )?;
        }
        writeln!(out, "</nav>")?;
        for (view, _, groups) in VIEWS {
            let rows: Vec<String> = groups.iter().map(|group| format!(".is-{}", group.name())).collect();
            let (chosen, rows) = (format!("nav:has(#view-{view}:checked)"), rows.join(","));
            write!(
                out,
                "<style>{chosen} ~ .group:not(:has({rows})), {chosen} ~ .group .record:not({rows}) {{ display: none }} \
                 {chosen} ~ #note-{view} {{ display: block }}</style>"
            )?;
            let (kept, seen) = (self.tally.kept(groups), self.tally.seen(groups));
            if seen == 0 {
                write!(out, r#"<p class="note" id="note-{view}">There are none.</p>"#)?;
            } else if kept < seen {
                let (kept, seen) = (Count(kept), Count(seen));
                write!(
                    out,
                    r#"<p class="note" id="note-{view}">Listed are {kept} of {seen}: the latest of each kind. Narrow the report with --since, --until or a session.</p>"#
                )?;
            }
        }
        Ok(())
    }
}

fn write_breakdown(title: &str, counts: &BTreeMap<String, Outcomes>, out: &mut impl Write) -> io::Result<()> {
    let mut rows: Vec<_> = counts.iter().collect();
    rows.sort_by_key(|(_, outcomes)| std::cmp::Reverse(outcomes.total()));
    let Some(widest) = rows.first().map(|(_, outcomes)| outcomes.total()) else { return Ok(()) };
    let more = if rows.len() > MOST_ROWS {
        format!("<small>the first {MOST_ROWS} of {}</small>", rows.len())
    } else {
        String::new()
    };
    write!(out, r#"<section class="panel"><h2>{title} {more}</h2>"#)?;
    for (name, outcomes) in rows.into_iter().take(MOST_ROWS) {
        let Outcomes { allowed, asked, denied } = outcomes;
        write!(
            out,
            r#"<div class="share" title="{allowed} allowed, {asked} asked, {denied} denied"><span>{}</span><div>"#,
            Text(name)
        )?;
        write_segments(*outcomes, widest, "width", out)?;
        write!(out, "</div><b>{}</b></div>", Count(outcomes.total()))?;
    }
    writeln!(out, "</section>")
}

fn write_segments(outcomes: Outcomes, whole: u64, dimension: &str, out: &mut impl Write) -> io::Result<()> {
    let segments = [("allow", outcomes.allowed), ("ask", outcomes.asked), ("deny", outcomes.denied)];
    segments.iter().filter(|(_, count)| *count > 0).try_for_each(|(tone, count)| {
        write!(
            out,
            r#"<i class="{tone}" style="{dimension}:{:.2}%"></i>"#,
            100.0 * *count as f64 / whole as f64
        )
    })
}
