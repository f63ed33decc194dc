//! One record on the page: a row that opens to its details and its chain.

use std::io::{self, Write};

use hexward_core::permission::Level;
use hexward_core::text::shortened;
use serde_json::Value;

use super::answers::Answer;
use super::group::Group;
use super::html::{Text, tone};
use crate::Record;

const LONGEST_VALUE: usize = 4000;

pub(super) fn level_title(level: Option<i64>) -> &'static str {
    use Level::{Ask, Automatic, Builtin, Deny, Fallback, HookAllow, HookDeny};
    let mut levels = [Builtin, Deny, Ask, HookAllow, HookDeny, Automatic, Fallback].into_iter();
    levels.find(|known| Some(i64::from(u8::from(*known))) == level).map_or("unknown", Level::title)
}

/// An ask has its `answer`.
pub(super) fn write(
    record: &Record,
    group: Group,
    answer: Option<&Answer>,
    out: &mut impl Write,
) -> io::Result<()> {
    let word =
        if matches!(group, Group::Notable | Group::Routine) { record.decision() } else { group.name() };
    let grounds = answer.map_or_else(|| record.grounds(), |answer| answer.words().to_owned());
    let what = match (record.kind(), record.tool()) {
        ("decision", Some(tool)) => tool,
        ("", _) => record.layer(),
        (kind, _) => kind,
    };
    write!(
        out,
        r#"<details class="record is-{} {tone}"><summary><time>{}</time><span class="pill {tone}">{}</span><span class="what">{}</span><code>{}</code><span class="grounds">{}</span></summary><div class="body"><dl>"#,
        group.name(),
        record.time.strftime("%H:%M:%S"),
        Text(word),
        Text(shortened(what, 60)),
        // A line break must not pass for a space.
        Text(shortened(&record.subject(), 300).replace('\n', " ⏎ ")),
        Text(shortened(&grounds, 160)),
        tone = group.tone(),
    )?;
    if let Some(answer) = answer {
        let comment = answer.comment.as_ref().map(|comment| format!(": {comment}")).unwrap_or_default();
        write!(out, "<dt>answer</dt><dd>{}{}</dd>", Text(answer.words()), Text(comment))?;
    }
    let has_chain = record.context().get("chain").is_some_and(Value::is_array);
    let changed = record.changed_files();
    if !changed.is_empty() {
        let lines: Vec<String> =
            changed.iter().map(|line| Text(line.replace('\n', "\\n")).to_string()).collect();
        write!(out, r#"<dt>changed</dt><dd class="code">{}</dd>"#, lines.join("<br>"))?;
    }
    for (name, value) in record.context().as_object().into_iter().flatten() {
        let is_in_chain = has_chain && matches!(name.as_str(), "chain" | "level" | "matched_rule" | "source");
        let is_listed = !changed.is_empty() && matches!(name.as_str(), "files" | "more_files");
        if name != "kind" && !is_listed && !is_in_chain && !value.is_null() {
            write_field(name, value, out)?;
        }
    }
    let actor = record.actor();
    let parts = [
        ("", Some(actor.user())),
        ("agent ", actor.agent()),
        ("token ", actor.token()),
        ("tenant ", actor.tenant()),
    ];
    let who: Vec<String> =
        parts.iter().filter_map(|(label, name)| name.map(|name| format!("{label}{name}"))).collect();
    write!(out, "<dt>on behalf of</dt><dd>{}</dd>", Text(who.join(", ")))?;
    let (time, session, hash) = (Text(record.timestamp()), Text(record.session_id()), Text(record.hash()));
    write!(
        out,
        r#"<dt>record</dt><dd class="faint">{session} #{}, {time}, hash {hash}</dd></dl>"#,
        record.seq()
    )?;
    if let Some(Value::Array(chain)) = record.context().get("chain") {
        write_chain(chain, record.number("level"), out)?;
    }
    writeln!(out, "</div></details>")
}

fn write_field(name: &str, value: &Value, out: &mut impl Write) -> io::Result<()> {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let text = match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| format!("{name}: {}", plain(field)))
            .collect::<Vec<_>>()
            .join("\n"),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join("\n"),
        other => plain(other),
    };
    let style = if value.is_object() || name == "command" { r#" class="code""# } else { "" };
    write!(
        out,
        "<dt>{}</dt><dd{style}>{}</dd>",
        Text(name.replace('_', " ")),
        Text(shortened(&text, LONGEST_VALUE))
    )
}

fn write_chain(chain: &[Value], winner: Option<i64>, out: &mut impl Write) -> io::Result<()> {
    write!(
        out,
        r#"<table class="chain"><tr><th colspan="2">Level</th><th>Said</th><th>Rule and reason</th></tr>"#
    )?;
    for step in chain {
        let (level, text) =
            (step.get("level").and_then(Value::as_i64), |name| step.get(name).and_then(Value::as_str));
        let style = if level == winner {
            "won"
        } else if text("action").is_some() {
            "spoke"
        } else {
            "silent"
        };
        write!(
            out,
            r#"<tr class="{style}"><td>{}</td><td>{}</td><td>"#,
            level.unwrap_or_default(),
            level_title(level)
        )?;
        match text("action") {
            Some(action) => {
                write!(out, r#"<span class="pill {}">{}</span></td><td>"#, tone(action), Text(action))?
            }
            None => write!(out, "nothing</td><td>")?,
        }
        if let Some(rule) = text("matched_rule") {
            write!(out, "<code>{}</code> ", Text(shortened(rule, LONGEST_VALUE)))?;
        }
        if let Some(source) = text("source") {
            write!(out, r#"<span class="faint">in {}</span> "#, Text(source))?;
        }
        write!(
            out,
            "<div>{}</div></td></tr>",
            Text(shortened(text("reason").unwrap_or_default(), LONGEST_VALUE))
        )?;
    }
    write!(out, "</table>")
}
