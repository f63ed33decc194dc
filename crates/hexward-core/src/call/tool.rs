//! What is known of the hosts' tools, by Claude Code's names.

use super::ToolCall;

/// The family of a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ToolKind {
    /// Runs bash text, in the sandbox if there is one.
    Shell,
    PowerShell,
    Read,
    Grep,
    List,
    Edit,
    WebFetch,
    WebSearch,
    /// Plans, lists tasks or starts a subagent, whose own calls are decided one by one.
    Planning,
    Mcp,
    Other,
}

impl ToolKind {
    pub(crate) fn of(tool: &str) -> Self {
        match tool {
            "Bash" | "Monitor" => Self::Shell,
            "PowerShell" => Self::PowerShell,
            "Read" | "NotebookRead" | "LSP" => Self::Read,
            "Grep" => Self::Grep,
            "Glob" | "LS" => Self::List,
            "Write" | "Edit" | "MultiEdit" | "NotebookEdit" => Self::Edit,
            "WebFetch" => Self::WebFetch,
            "WebSearch" => Self::WebSearch,
            "EnterPlanMode" | "ExitPlanMode" | "AskUserQuestion" | "ToolSearch" | "TodoRead"
            | "TodoWrite" | "TaskCreate" | "TaskGet" | "TaskList" | "TaskUpdate" | "TaskOutput"
            | "BashOutput" | "Agent" | "Task" | "ListAgents" => Self::Planning,
            _ if tool.starts_with("mcp__") => Self::Mcp,
            _ if touches_nothing(tool) => Self::Planning,
            _ => Self::Other,
        }
    }

    /// An author's own tool is analysed as its namesake only if it names a command, a file or a URL in the same way.
    pub(crate) fn of_call(call: &ToolCall) -> Self {
        let has_subject = || {
            let subject = main_field(call.tool_name()).and_then(|field| call.tool_input().get(field));
            subject.is_some_and(|subject| !subject.is_null() && subject != "")
        };
        match Self::of(call.tool_name()) {
            kind if !call.is_own() => kind,
            Self::Planning | Self::PowerShell => Self::Other,
            Self::Shell | Self::Read | Self::Edit | Self::WebFetch if !has_subject() => Self::Other,
            kind => kind,
        }
    }
}

/// The hosts' further tools that only plan, look something up, wait, or talk to a subagent.
fn touches_nothing(tool: &str) -> bool {
    // Codex puts a namespace in front for newer models.
    let name = tool.strip_prefix("collaboration").unwrap_or(tool);
    matches!(
        name,
        "CronList"
            | "ListMcpResourcesTool"
            | "update_plan"
            | "tool_search"
            | "request_user_input"
            | "list_mcp_resources"
            | "list_mcp_resource_templates"
            | "wait_agent"
            | "list_agents"
            | "close_agent"
            | "interrupt_agent"
            | "followup_task"
            | "report_intent"
            | "list_bash"
            | "read_agent"
    ) || matches!(tool, "collaborationsend_message" | "clocksleep")
}

/// The other name under which rules reach a tool. A bare `Edit` does not cover `Write`.
pub(crate) fn family(tool: &str) -> Option<&'static str> {
    match tool {
        "Monitor" => Some("Bash"),
        "Grep" | "Glob" | "LS" | "LSP" | "NotebookRead" => Some("Read"),
        "MultiEdit" | "NotebookEdit" => Some("Edit"),
        "Task" => Some("Agent"),
        "Agent" => Some("Task"),
        _ => None,
    }
}

/// The field of a tool's input that a rule's specifier is about.
pub(crate) fn main_field(tool: &str) -> Option<&'static str> {
    match tool {
        "Bash" | "Monitor" | "PowerShell" | "SlashCommand" => Some("command"),
        "Read" | "Write" | "Edit" | "MultiEdit" => Some("file_path"),
        "NotebookEdit" | "NotebookRead" => Some("notebook_path"),
        "LSP" => Some("filePath"),
        "Grep" | "Glob" | "LS" | "Cd" => Some("path"),
        "WebFetch" => Some("url"),
        "Agent" | "Task" => Some("subagent_type"),
        "Skill" => Some("skill"),
        _ => None,
    }
}
