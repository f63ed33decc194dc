//! Adds hexward's entries to the text of a host's settings and takes them out, leaving the rest as written.

use hexward_settings::JSON_SYNTAX;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::{Value, json};

use super::entries::{Entries, Setting};

/// A handler and its place in a `hooks` object.
pub(crate) struct LocatedHandler<'a> {
    pub event: &'a str,
    pub group: usize,
    pub index: usize,
    pub matcher: Option<&'a Value>,
    pub handler: &'a Value,
}

/// Every handler in a settings file.
pub(crate) fn handlers(settings: &Value) -> Vec<LocatedHandler<'_>> {
    fn items(list: Option<&Value>) -> impl Iterator<Item = (usize, &Value)> {
        list.and_then(Value::as_array).into_iter().flatten().enumerate()
    }
    let mut found = Vec::new();
    for (event, groups) in settings.get("hooks").and_then(Value::as_object).into_iter().flatten() {
        for (group, entry) in items(Some(groups)) {
            let matcher = entry.get("matcher");
            let place = |(index, handler)| LocatedHandler { event, group, index, matcher, handler };
            found.extend(items(entry.get("hooks")).map(place));
        }
    }
    found
}

/// Reads the text as strictly as its host does.
pub(crate) fn value(text: &str, allows_comments: bool) -> Result<Value, String> {
    Ok(parse(text, allows_comments)?.0.to_serde_value().unwrap_or_default())
}

/// Whether the settings hold each of hexward's handlers once, and as it would be written now.
pub(crate) fn has_handlers(settings: &Value, entries: &Entries) -> bool {
    let mut ours = handlers(settings);
    ours.retain(|located| entries.program_of(located.handler).is_some());
    let is_installed = |event: &str| ours.iter().any(|found| found.event == event);
    let mut expected =
        entries.handlers.iter().filter(|(event, _)| !entries.optional.contains(event) || is_installed(event));
    ours.len() == expected.clone().count()
        && expected.all(|(event, handler)| {
            ours.iter()
                .any(|found| found.event == *event && found.matcher.is_none() && found.handler == handler)
        })
}

/// What stands under the key of hexward's setting.
pub(crate) fn setting<'a>(settings: &'a Value, entries: &Entries) -> Option<&'a Value> {
    let setting = entries.setting.as_ref()?;
    settings.get(setting.section)?.get(setting.key)
}

/// `text`, which holds none of hexward's entries, with them.
pub(crate) fn add(text: &str, entries: &Entries) -> Result<String, String> {
    let (root, top) = parse(text, entries.allows_comments)?;
    let section = |name| top.object_value_or_create(name).ok_or(format!("`{name}` is not an object"));
    let hooks = section("hooks")?;
    for (event, handler) in &entries.handlers {
        let groups = hooks.array_value_or_create(event).ok_or(format!("`hooks.{event}` is not a list"))?;
        groups.append(input(&json!({"hooks": [handler]})));
    }
    if let Some(setting) = &entries.setting {
        let section = section(setting.section)?;
        if section.get(setting.key).is_none() {
            section.append(setting.key, input(&setting.value));
        }
    }
    let text = root.to_string();
    // Of two keys with one name the editor finds the first, and the host the last.
    if !has_handlers(&value(&text, entries.allows_comments)?, entries) {
        return Err("a key occurs twice in it".into());
    }
    Ok(text)
}

/// `text` without hexward's entries, and without the lists and objects that only they filled. What the file
/// held `before` the install stays.
pub(crate) fn remove(text: &str, before: &str, entries: &Entries) -> Result<String, String> {
    let before = value(before, entries.allows_comments)?;
    let (root, top) = parse(text, entries.allows_comments)?;
    let original = root.to_string();
    if let Some(hooks) = top.object_value("hooks") {
        let mut emptied = false;
        for event in hooks.properties() {
            let Some(groups) = event.array_value() else { continue };
            let removed =
                groups.elements().into_iter().filter(|group| remove_handlers(group, entries)).count();
            let was_there = event.decoded_name().and_then(|name| before.get("hooks")?.get(name)).is_some();
            if removed > 0 && groups.elements().is_empty() && !was_there {
                event.remove();
                emptied = true;
            }
        }
        if emptied {
            prune(&top, "hooks", &before);
        }
    }
    if let Some(Setting { section, key, .. }) = &entries.setting
        && let Some(found) = top.object_value(section).and_then(|section| section.get(key))
        && found.to_serde_value().is_some_and(|value| entries.owns_setting(&value))
        && setting(&before, entries).is_none()
    {
        found.remove();
        prune(&top, section, &before);
    }
    let changed = root.to_string();
    Ok(if changed == original { text.to_owned() } else { changed })
}

/// Takes hexward's handlers out of one matcher group, and the group too if it had no others.
fn remove_handlers(group: &CstNode, entries: &Entries) -> bool {
    let Some(handlers) = group.as_object().and_then(|group| group.array_value("hooks")) else { return false };
    let mut ours = handlers.elements();
    ours.retain(|handler| handler.to_serde_value().and_then(|value| entries.program_of(&value)).is_some());
    let found = !ours.is_empty();
    ours.into_iter().for_each(CstNode::remove);
    if found && handlers.elements().is_empty() {
        group.clone().remove();
    }
    found
}

fn prune(top: &CstObject, name: &str, before: &Value) {
    if let Some(section) = top.get(name)
        && section.object_value().is_some_and(|section| section.properties().is_empty())
        && before.get(name).is_none()
    {
        section.remove();
    }
}

fn parse(text: &str, allows_comments: bool) -> Result<(CstRootNode, CstObject), String> {
    let options =
        ParseOptions { allow_comments: allows_comments, allow_trailing_commas: false, ..JSON_SYNTAX };
    parse_with(text, &options)
}

pub(super) fn parse_with(text: &str, options: &ParseOptions) -> Result<(CstRootNode, CstObject), String> {
    let root = CstRootNode::parse(text, options).map_err(|error| format!("it is not valid JSON: {error}"))?;
    let top = root.object_value_or_create().ok_or("it is not a JSON object")?;
    Ok((root, top))
}

pub(super) fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(map) => {
            CstInputValue::Object(map.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}
