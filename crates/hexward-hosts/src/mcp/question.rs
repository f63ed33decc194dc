//! The form that asks a person about a call, and what their answer means.

use hexward::{Answer, Decision};
use hexward_core::redact::Redactor;
use hexward_core::text::{printable, shortened};
use serde_json::{Value, json};

pub const METHOD: &str = "elicitation/create";

const MOST_ARGUMENTS: usize = 30;
const LONGEST_TEXT: usize = 2000;

/// Whether a client with these capabilities shows forms. One that names no mode does.
pub fn can_be_asked(capabilities: Option<&Value>) -> bool {
    let modes = capabilities.and_then(|capabilities| capabilities.get("elicitation")?.as_object());
    modes.is_some_and(|modes| modes.contains_key("form") || !modes.contains_key("url"))
}

/// The params of the request. `changed` is a definition that the answer approves as well.
pub fn form(decision: &Decision, changed: Option<&Value>) -> Value {
    let call = decision.call();
    let mut lines = vec![format!("hexward: allow this call of {}?", call.tool_name()), String::new()];
    lines.extend(listed(call.tool_input()));
    lines.extend([String::new(), decision.to_string()]);
    if let Some(definition) = changed {
        lines.extend([String::new(), "The server now defines it so:".to_owned()]);
        lines.extend(listed(definition));
    }
    let (choices, help) = match decision.suggested_rules() {
        [] => (vec!["once", "no"], "once: run this call. no: refuse it.".to_owned()),
        rules => (
            vec!["once", "always", "no"],
            format!(
                "once: run this call. always: also save the rule {}. no: refuse it.",
                rules.join(" and ")
            ),
        ),
    };
    // Some clients accept a form without fields unseen, so there is always one.
    let answer = json!({ "type": "string", "title": "Allow", "description": help, "enum": choices, "default": "once" });
    json!({
        "message": lines.join("\n"),
        "requestedSchema": { "type": "object", "properties": { "answer": answer } },
    })
}

/// One line for each field, so that a long one cannot push another out of sight.
fn listed(object: &Value) -> Vec<String> {
    let mut object = object.clone();
    Redactor::new().value(&mut object);
    let fields = object.as_object().into_iter().flatten();
    let mut lines: Vec<String> = fields
        .map(|(name, field)| {
            let line = format!("  {}: {field}", shortened(name, 80));
            let unseen = line.chars().count().saturating_sub(LONGEST_TEXT);
            let rest = if unseen > 0 { format!(" [{unseen} more characters]") } else { String::new() };
            format!("{}{rest}", printable(&shortened(&line, LONGEST_TEXT)))
        })
        .collect();
    if lines.len() > MOST_ARGUMENTS {
        let unseen = lines.split_off(MOST_ARGUMENTS).len();
        lines.push(format!("  [{unseen} more fields]"));
    }
    lines
}

/// Anything but a clear yes is a no. A form that was dismissed, or never shown, was answered by nobody.
pub fn answer(result: Option<&Value>) -> Answer {
    let field = |path| result.and_then(|result| result.pointer(path)).filter(|value| !value.is_null());
    match (field("/action").and_then(Value::as_str), field("/content/answer").map(Value::as_str)) {
        (Some("accept"), None | Some(Some("once"))) => Answer::Once,
        (Some("accept"), Some(Some("always"))) => Answer::Always,
        (Some("accept" | "decline"), _) => Answer::No,
        _ => Answer::Nobody,
    }
}
