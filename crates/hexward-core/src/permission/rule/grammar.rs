//! Claude Code's rule grammar: `Tool` or `Tool(specifier)`.

use super::{CommandPattern, DomainPattern, Matcher, PathPattern, PathRule, Source, ToolPattern};
use crate::call::tool::{ToolKind, main_field};

/// The parameters of the built-in tools that `Tool(param:value)` can name. Any other text is a specifier.
const PARAMETERS: &[&str] = &[
    "run_in_background",
    "dangerouslyDisableSandbox",
    "timeout",
    "description",
    "replace_all",
    "output_mode",
    "model",
    "isolation",
];

/// Tool names that people write in the wrong case.
const COMMON_TOOLS: &[&str] = &[
    "Bash",
    "Read",
    "Edit",
    "Write",
    "Grep",
    "Glob",
    "WebFetch",
    "WebSearch",
    "Agent",
    "Skill",
    "Effect",
    "Task",
    "MultiEdit",
    "NotebookEdit",
    "NotebookRead",
    "PowerShell",
    "Monitor",
    "SlashCommand",
];

/// A deny or ask rule is `generous`. The error says what is wrong and what to write.
pub(super) fn parse(pattern: &str, source: &Source, generous: bool) -> Result<Matcher, String> {
    let (name, specifier) = match pattern.split_once(['(']) {
        Some((name, rest)) => (name, Some(rest.strip_suffix(')').ok_or("it does not end with `)`")?.trim())),
        None => (pattern, None),
    };
    // An author's own `grep` needs an allow rule of that name.
    if let Some(known) = in_another_case(name).filter(|_| generous || specifier.is_some()) {
        return Err(format!("the tool is spelled `{known}`"));
    }
    let kind = ToolKind::of(name);
    // Most rules are about commands, which need no pattern for their tool, and all are read for every call.
    let parsed = (kind != ToolKind::Shell).then(|| ToolPattern::parse(name, generous)).transpose()?;
    let tool = || parsed.map_or_else(|| ToolPattern::parse(name, generous), Ok);
    let is_printable = pattern.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    // A file's name may really hold such a character; a command rule with one would silently match nothing.
    if kind == ToolKind::Shell
        && !is_printable
        && let Some(hidden) = pattern.chars().find(|c| is_invisible(*c))
    {
        return Err(format!("it holds the invisible character {}", hidden.escape_unicode()));
    }
    let specifier = match specifier {
        None if name == "Effect" => return Err("name the effect, as in `Effect(publishes)`".to_owned()),
        Some("") => return Err(format!("its parentheses are empty; write `{name}` for the whole tool")),
        Some("*") if name != "Effect" && !is_file_tool(kind) => return tool().map(Matcher::Tool),
        None => return tool().map(Matcher::Tool),
        Some(specifier) => specifier,
    };
    if let Some((_, problem)) = mistyped(name, specifier) {
        return Err(problem.to_owned());
    }
    if let Some((field, value)) = parameter(name, specifier) {
        if !generous {
            return Err("only deny and ask rules can name a parameter".to_owned());
        }
        return Ok(Matcher::Field { tool: tool()?, field: field.to_owned(), value: value.to_owned() });
    }
    match kind {
        _ if name == "Effect" => specifier.parse().map(Matcher::Effect),
        ToolKind::Shell => CommandPattern::parse(specifier, generous).map(Matcher::Command),
        _ if is_file_tool(kind) => path_rule(name, specifier, source, generous),
        ToolKind::WebFetch => {
            let domain = specifier.strip_prefix("domain:").ok_or("write the host as `domain:example.com`")?;
            DomainPattern::parse(domain).map(Matcher::Domain)
        }
        _ => match main_field(name) {
            Some(field) => {
                Ok(Matcher::Field { tool: tool()?, field: field.to_owned(), value: specifier.to_owned() })
            }
            None => Err(format!("`{name}` takes no specifier; write `{name}` alone")),
        },
    }
}

/// The host's tool whose name differs from this one only in case.
pub(super) fn in_another_case(name: &str) -> Option<&'static str> {
    COMMON_TOOLS.iter().copied().find(|known| *known != name && known.eq_ignore_ascii_case(name))
}

/// For a specifier that would match nothing as it stands: what it plainly means, and what is wrong.
fn mistyped<'a>(tool: &str, specifier: &'a str) -> Option<(&'a str, &'static str)> {
    let is_path = is_file_tool(ToolKind::of(tool));
    let after_field = main_field(tool).and_then(|field| specifier.strip_prefix(field)?.strip_prefix(':'));
    let quoted = ['"', '\''].into_iter().find_map(|mark| {
        let inside = specifier.strip_prefix(mark)?.strip_suffix(mark)?;
        (!inside.contains(mark) && (is_path || inside.contains(' ') && !inside.starts_with('/')))
            .then_some(inside)
    });
    // `Bash(command:*)` is about the program of that name.
    if let Some(value) = after_field.filter(|value| *value != "*") {
        return Some((value.trim(), "the name of the field does not belong in it"));
    }
    if let Some(path) = specifier.strip_suffix(":*").filter(|_| is_path) {
        return Some((path.trim(), "`:*` ends a command, not a path"));
    }
    quoted.map(|inside| (inside, "the quotes around its specifier would count as part of it"))
}

/// What comes along with text that was copied from a web page or a terminal.
fn is_invisible(character: char) -> bool {
    !character.is_ascii_graphic()
        && !character.is_ascii_whitespace()
        && (character.is_whitespace()
            || character.is_control()
            || matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}'))
}

fn is_file_tool(kind: ToolKind) -> bool {
    matches!(kind, ToolKind::Read | ToolKind::Grep | ToolKind::List | ToolKind::Edit)
}

fn parameter<'a>(tool: &str, specifier: &'a str) -> Option<(&'a str, &'a str)> {
    let (field, value) = specifier.split_once([':'])?;
    let is_parameter = match main_field(tool) {
        // `Bash(timeout:*)` is about the program of that name.
        Some(_) => PARAMETERS.contains(&field) && (field, value) != ("timeout", "*"),
        None => tool != "Effect" && field.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
    };
    is_parameter.then_some((field, value))
}

fn path_rule(tool: &str, specifier: &str, source: &Source, generous: bool) -> Result<Matcher, String> {
    let edits = ToolKind::of(tool) == ToolKind::Edit;
    let governing = if edits { "Edit" } else { "Read" };
    if tool != governing && !generous {
        return Err(format!(
            "a path in an allow rule for `{tool}` has no effect; write `{governing}({specifier})`"
        ));
    }
    let (exempts, specifier) = specifier.strip_prefix('!').map_or((false, specifier), |rest| (true, rest));
    if specifier.is_empty() {
        return Err("name the path that `!` exempts".to_owned());
    }
    // An exemption loosens the list that it stands in, so in a deny list it must not match generously by case.
    let pattern = PathPattern::parse(specifier, source, generous)?;
    Ok(Matcher::Path(PathRule {
        pattern: if exempts && generous { pattern.exact() } else { pattern },
        edits,
        exempts,
    }))
}

/// What the author of a malformed rule most likely meant.
pub(super) fn likely_meaning(pattern: &str) -> String {
    let visible = |c: char| if is_invisible(c) { c.is_whitespace().then_some(' ') } else { Some(c) };
    let pattern: String = pattern.chars().filter_map(visible).collect();
    let pattern = pattern.trim();
    let (name, rest) = pattern.split_once(['(', ':', ' ']).unwrap_or((pattern, ""));
    let Some(name) = COMMON_TOOLS.iter().find(|known| known.eq_ignore_ascii_case(name)) else {
        return pattern.to_owned();
    };
    let rest = rest.trim().trim_start_matches('(');
    let rest = rest.strip_suffix("):*").map_or_else(
        || rest.rsplit_once(')').map_or(rest, |(inside, _)| inside).to_owned(),
        |start| format!("{start}:*"),
    );
    let plain = std::iter::successors(Some(rest.trim()), |text| Some(mistyped(name, text)?.0)).last();
    match (*name, plain.unwrap_or_default()) {
        (_, "" | "*") => (*name).to_owned(),
        ("WebFetch", address) => {
            let address = address.trim_start_matches("domain:").trim();
            let host = address.split_once("://").map_or(address, |(_, rest)| rest).split(['/', ':']).next();
            format!("WebFetch(domain:{})", host.unwrap_or_default())
        }
        (_, specifier) => format!("{name}({specifier})"),
    }
}
