//! Commands that a tool other than `Bash` and `Monitor` runs: in another language, and never in the sandbox.

use serde_json::Value;

use super::PermissionManager;
use crate::analysis::{Analysis, FileUse, Nature, Program, Scene, Step, Target, analyze};
use crate::builtin::Checkouts;
use crate::call::ToolCall;
use crate::call::tool::ToolKind;
use crate::path::Access;

const MAX_BYTES: usize = 256 << 10;

/// Names under which PowerShell runs a cmdlet of its own, whatever bash would run.
const POWERSHELL_ALIASES: &str = "ac cat cd chdir clc cli copy cp cpi curl del dir erase gc gci gi icm iex ii ipmo \
    irm iwr kill md mi move mv ni popd pushd r rd ren ri rm rmdir rni saps sc set si sl sp start tee type wget";

/// The command or program text of such a tool. One that is not known is taken at the word of its fields' names.
pub(super) fn command_of(call: &ToolCall, kind: ToolKind) -> Option<String> {
    let fields: &[&str] = match kind {
        ToolKind::PowerShell => return Some(call.field("command").unwrap_or_default().to_owned()),
        // These two start prompts and subagents, whose calls are decided one by one.
        ToolKind::Other if !call.is_own() && matches!(call.tool_name(), "SlashCommand" | "Workflow") => {
            return None;
        }
        ToolKind::Other => &["command", "cmd", "script", "code"],
        ToolKind::Mcp => &["command", "cmd"],
        _ => return None,
    };
    let texts = fields.iter().filter_map(|field| match call.tool_input().get(field)? {
        Value::String(text) => Some(text.clone()),
        Value::Array(words) => Some(hexward_shell::join(words.iter().filter_map(Value::as_str))),
        _ => None,
    });
    texts.reduce(|all, text| all + "\n" + &text)
}

/// What a PowerShell command does, if it is one known program with words that bash reads alike.
pub(super) fn as_bash(command: &str, scene: &Scene<'_>) -> Option<Analysis> {
    let is_plain = command.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" -_./".contains(&byte));
    let program = command.split_whitespace().next().filter(|_| is_plain)?;
    // PowerShell splits `-a.b` in two.
    let is_split = |word: &str| word.starts_with('-') && word.contains('.');
    if POWERSHELL_ALIASES.split_whitespace().any(|alias| alias.eq_ignore_ascii_case(program))
        || command.split_whitespace().any(is_split)
    {
        return None;
    }
    let analysis = analyze(command, scene);
    matches!(analysis.steps.as_slice(), [step] if step.is_described).then_some(analysis)
}

/// What can be told of text that is not understood. It serves to deny, and never to approve: the call itself is
/// the first step, and a file that a deny guards counts as changed if any word names it.
pub(super) fn approximate(
    call: &ToolCall,
    command: &str,
    scene: &Scene<'_>,
    policy: &PermissionManager,
) -> Analysis {
    if command.len() > MAX_BYTES {
        let why = format!("its command is longer than {} KB", MAX_BYTES >> 10);
        return Analysis { unreadable: Some(why), ..Analysis::default() };
    }
    let text = format!("{} {command}", call.tool_name());
    let whole =
        Step { text, nature: Nature::Runs, files: guarded_files(command, scene, policy), ..Step::default() };
    let commands = analyze(command, scene).steps.into_iter();
    let commands = commands.filter(|step| matches!(step.program, Program::Named(_)));
    // Each keeps what a deny can match, and nothing that would need an approval of its own.
    let commands = commands.map(
        |Step { text, program, program_word, other_names, args, flags, findings, forbidden, .. }| {
            let named = Step { text, program, program_word, other_names, args, flags, ..Step::default() };
            Step { nature: Nature::Reads, findings, forbidden, ..named }
        },
    );
    Analysis { steps: std::iter::once(whole).chain(commands).collect(), ..Analysis::default() }
}

fn guarded_files(command: &str, scene: &Scene<'_>, policy: &PermissionManager) -> Vec<FileUse> {
    let mut text = command.replace('\\', "/").replace('`', "");
    for home in ["${env:HOME}", "$env:HOME", "$env:USERPROFILE", "${HOME}", "$HOME", "$home"] {
        text = text.replace(home, "~");
    }
    let is_separator = |c: char| c.is_whitespace() || "\0'\"‘’“”;,:=|&<>(){}[]".contains(c);
    let mut words: Vec<&str> = text.split(is_separator).filter(|word| !word.is_empty()).collect();
    words.sort_unstable();
    words.dedup();
    let mut checkouts = Checkouts::new(&policy.protection, scene.facts);
    let guarded = |word: &str| {
        let path = scene.cwd.join_with_home(word, scene.folders.home(), scene.facts);
        checkouts.look_around(&path);
        let is_denied = path.spellings().any(|it| checkouts.protection().judge(it, Access::Write).is_some())
            || policy.denies.restricting(&path, Access::Write).is_some();
        is_denied.then(|| FileUse::new(Access::Write, Target::Path(path)))
    };
    words.into_iter().filter_map(guarded).collect()
}
