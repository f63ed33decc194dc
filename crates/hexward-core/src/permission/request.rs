//! A call, together with what it does.

use std::sync::Arc;

use url::Url;

use super::{PermissionManager, other_shells};
use crate::analysis::{
    Analysis, Effect, FileUse, Filter, Finding, Nature, Reach, Scene, Step, Target, analyze,
    find_named_secret, find_reached_secrets,
};
use crate::builtin::Checkouts;
use crate::call::tool::{ToolKind, main_field};
use crate::call::transfer::Transfer;
use crate::call::{SessionContext, ToolCall};
use crate::classifier::Confinement;
use crate::facts::{Entry, Facts};
use crate::path::{Access, ResolvedPath};

/// A call that has been analysed, ready to be matched against rules.
pub struct Request<'a> {
    pub(crate) call: &'a ToolCall,
    pub(crate) kind: ToolKind,
    pub(crate) cwd: ResolvedPath,
    pub(crate) analysis: Analysis,
    pub(crate) policy: &'a PermissionManager,
    /// The policy's built-in denies, with those of the nested repositories in which the call changes files.
    pub(crate) checkouts: Checkouts<'a>,
    pub(crate) facts: &'a dyn Facts,
    /// Only shell commands run in the sandbox.
    pub(crate) sandboxed: bool,
    /// Whether it runs a command that is neither understood nor confined.
    pub(crate) is_opaque: bool,
    /// What it names in the machine's `/tmp`, rather than in the session's.
    pub(crate) hosts_tmp: Vec<std::path::PathBuf>,
}

impl<'a> Request<'a> {
    pub(crate) fn new(
        call: &'a ToolCall,
        session: &SessionContext,
        policy: &'a PermissionManager,
        facts: &'a dyn Facts,
        confinement: Option<&dyn Confinement>,
    ) -> Self {
        let mut kind = ToolKind::of_call(call);
        let sandboxed = session.sandboxed() && call.is_shell();
        let cwd = ResolvedPath::already_real(policy.folders().worktree().real()).join(session.cwd(), facts);
        let scene = &Scene {
            cwd: &cwd,
            folders: policy.folders(),
            facts,
            tools: policy.tools(),
            sandboxed,
            has_undo: sandboxed && confinement.is_some_and(Confinement::saves_changes),
            is_restricted: &|program| policy.denies.names(program) || policy.asks.names(program),
        };
        let other_command = other_shells::command_of(call, kind);
        let mut analysis = match (kind, call.field("command"), &other_command) {
            (ToolKind::Shell, Some(command), _) => analyze(command, scene),
            // Where Bash is confined, even a plain command would be a way round the sandbox.
            (ToolKind::PowerShell, _, Some(command)) if !session.sandboxed() => {
                let understood = other_shells::as_bash(command, scene).inspect(|_| kind = ToolKind::Shell);
                understood.unwrap_or_else(|| other_shells::approximate(call, command, scene, policy))
            }
            (.., Some(command)) => other_shells::approximate(call, command, scene, policy),
            _ => match tool_step(call, kind, scene) {
                Ok(step) => Analysis { steps: vec![step], ..Analysis::default() },
                Err(why) => Analysis { unreadable: Some(why), ..Analysis::default() },
            },
        };
        // The author's code runs even if the command is only a comment.
        if call.is_own() && analysis.steps.is_empty() {
            analysis.steps.push(Step {
                text: call.tool_name().to_owned(),
                nature: Nature::Runs,
                ..Step::default()
            });
        }
        let is_opaque = other_command.is_some() && kind != ToolKind::Shell;
        if kind != ToolKind::Shell {
            analysis.steps.iter_mut().for_each(|step| find_named_secret(step, scene));
        }
        if !sandboxed {
            find_reached_secrets(&mut analysis.steps, scene);
        }
        let shown = session.tmp_shown.as_deref().filter(|_| sandboxed);
        let hosts_tmp =
            shown.map(|shown| super::hosts_tmp::named(&analysis.steps, shown, policy.folders(), facts));
        Self {
            call,
            kind,
            cwd,
            checkouts: checkouts_changed(&analysis, policy, facts, sandboxed),
            analysis,
            policy,
            facts,
            sandboxed,
            is_opaque,
            hosts_tmp: hosts_tmp.unwrap_or_default(),
        }
    }

    /// What the call does.
    pub fn analysis(&self) -> &Analysis {
        &self.analysis
    }

    /// Whether only a rule with the tool's very name can allow it. An MCP tool has no namesake, and is opted in as any other.
    pub(crate) fn needs_own_rule(&self) -> bool {
        self.call.is_own() && self.kind != ToolKind::Mcp
    }

    pub(crate) fn steps(&self) -> &[Step] {
        &self.analysis.steps
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &FileUse> {
        self.steps().iter().flat_map(|step| &step.files).filter(|file| !file.by_checkout)
    }

    /// Whether the use stays in the allowed folders. A hidden file is the sandbox's business.
    pub(crate) fn is_inside(&self, file: &FileUse) -> bool {
        file.roots().all(|path| self.holds(path))
    }

    pub(crate) fn is_folder(&self, path: &ResolvedPath) -> bool {
        self.facts.entry(path.real()) == Entry::Folder
    }

    pub(crate) fn holds(&self, path: &ResolvedPath) -> bool {
        self.policy.folders().contains(path, self.sandboxed)
            && !self.hosts_tmp.iter().any(|own| own == path.real())
    }
}

fn checkouts_changed<'a>(
    analysis: &Analysis,
    policy: &'a PermissionManager,
    facts: &'a dyn Facts,
    sandboxed: bool,
) -> Checkouts<'a> {
    let (mut checkouts, folders) = (Checkouts::new(&policy.protection, facts), policy.folders());
    let files = analysis.steps.iter().flat_map(|step| &step.files);
    for file in files.filter(|file| file.access.changes() && !(file.by_checkout && sandboxed)) {
        for path in file.roots().filter(|path| !folders.is_scratch(path, sandboxed)) {
            match file.target {
                Target::Found(_) => {
                    checkouts.look_for(&ResolvedPath::already_real(path.real().join("…")), folders)
                }
                _ => checkouts.look_for(path, folders),
            }
        }
    }
    checkouts
}

/// What a tool other than the shell does, as one step.
fn tool_step(call: &ToolCall, kind: ToolKind, scene: &Scene<'_>) -> Result<Step, String> {
    let tool = call.tool_name();
    let field = main_field(tool).unwrap_or_default();
    let subject = call.field(field);
    let required = || {
        subject
            .filter(|text| !text.is_empty())
            .ok_or_else(|| format!("{tool} needs the text field `{field}`"))
    };
    let resolve = |path: &str| match path.contains('\0') {
        true => Err(format!("a path of {tool} holds a NUL character")),
        false => Ok(scene.cwd.join_with_home(path, scene.folders.home(), scene.facts)),
    };
    let mut step = Step {
        text: subject.map_or_else(|| tool.to_owned(), |text| format!("{tool} {text}")),
        ..Step::default()
    };
    match kind {
        ToolKind::Read => step.files.push(FileUse::new(Access::Read, Target::Path(resolve(required()?)?))),
        ToolKind::Edit => {
            step.nature = Nature::Edits;
            step.files.push(FileUse::new(Access::Write, Target::Path(resolve(required()?)?)));
        }
        ToolKind::Grep => {
            let filter = Some(Arc::new(Filter::of_search_tool(call.field("glob"))));
            let tree = Target::Tree(resolve(subject.unwrap_or("."))?);
            step.files.push(FileUse { filter, ..FileUse::new(Access::Read, tree) });
        }
        ToolKind::List => {
            let folder = resolve(subject.unwrap_or("."))?;
            let start = call.field("pattern").map(folder_of_glob).unwrap_or_default();
            let listed = folder.join_with_home(&start, scene.folders.home(), scene.facts);
            step.files.push(FileUse::new(Access::List, Target::Path(listed)));
        }
        ToolKind::WebFetch => fetch(&mut step, required()?, scene)?,
        ToolKind::WebSearch => step.reaches.push(Reach::Unknown),
        // Monitor can watch a WebSocket in place of a command.
        ToolKind::Shell => match call.tool_input().get("ws") {
            Some(ws) if tool == "Monitor" => {
                fetch(&mut step, ws.get("url").unwrap_or(ws).as_str().unwrap_or_default(), scene)?
            }
            _ => return Err(format!("{tool} needs the text field `command`")),
        },
        ToolKind::Planning => {}
        ToolKind::PowerShell | ToolKind::Mcp => step.nature = Nature::Runs,
        ToolKind::Other => {
            step.nature = Nature::Runs;
            if let Some(transfer) = Transfer::of(call)? {
                for path in transfer.paths {
                    step.files.push(FileUse::new(transfer.access, Target::Path(resolve(path)?)));
                }
                if transfer.access == Access::Read {
                    let grounds = "sends files off this machine".into();
                    step.findings.push(Finding { effect: Effect::Publishes, grounds });
                }
            }
        }
    }
    Ok(step)
}

fn fetch(step: &mut Step, address: &str, scene: &Scene<'_>) -> Result<(), String> {
    let url = Url::parse(address).or_else(|_| Url::parse(&format!("https://{address}")));
    let url = url.map_err(|error| format!("{address:?} is not a URL: {error}"))?;
    if url.scheme() == "file" {
        let path = url.to_file_path().map_err(|()| format!("{address:?} names no local file"))?;
        step.files.push(FileUse::new(Access::Read, Target::Path(scene.cwd.join(path, scene.facts))));
    }
    step.reaches.push(match url.host_str() {
        Some(host) => Reach::Host {
            host: host.trim_end_matches('.').to_ascii_lowercase(),
            port: url.port_or_known_default().unwrap_or(443),
        },
        None => Reach::Unknown,
    });
    Ok(())
}

/// The highest folder that a glob lists: its literal start, and every `..` after that.
fn folder_of_glob(pattern: &str) -> String {
    let is_literal = |part: &&str| !part.contains(['*', '?', '[', '{']);
    let literal = pattern.split_inclusive('/').take_while(is_literal);
    let upward = pattern.split_inclusive('/').skip_while(is_literal).filter(|part| part.contains("../"));
    literal.chain(upward.map(|_| "../")).collect()
}
