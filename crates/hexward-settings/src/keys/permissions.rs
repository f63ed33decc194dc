//! The keys under `permissions`.

use std::borrow::Cow;

use hexward_core::permission::Mode;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use super::key::{Key, Role, keys};

keys! {
    /// Calls that need no prompt.
    ALLOW: Vec<Rule> = Key::new("permissions.allow", Role::Grant).also_claude();
    /// Calls that a person decides.
    ASK: Vec<Rule> = Key::new("permissions.ask", Role::Restriction).also_claude();
    /// Calls that are refused in every mode. A path deny also holds in the sandbox.
    DENY: Vec<Rule> = Key::new("permissions.deny", Role::Restriction).also_claude();
    /// More allowed folders: absolute, from `~`, or from the project.
    ADDITIONAL_DIRECTORIES: Vec<String> =
        Key::new("permissions.additionalDirectories", Role::Grant).also_claude();
    /// What happens where no rule or hook has an opinion.
    DEFAULT_MODE: ModeName = Key::new("permissions.defaultMode", Role::Ranked).also_claude();
    /// Makes `bypass_permissions` and `accept_all` count as `default`.
    DISABLE_BYPASS: Disable =
        Key::new("permissions.disableBypassPermissionsMode", Role::Restriction).also_claude();
    /// MCP tools or servers, as `mcp__server__tool`, that plan mode does not refuse.
    READ_ONLY_MCP: Vec<String> = Key::new("permissions.readOnlyMcpTools", Role::Grant);
    /// MCP tools or servers that the classifier may approve.
    CLASSIFIED_MCP: Vec<String> = Key::new("permissions.classifiedMcpTools", Role::Grant);
    /// The folder in the project where Claude Code keeps its plans. Plan mode lets it write them there.
    PLANS_DIRECTORY: String = Key::new("plansDirectory", Role::Grant).also_claude();
    /// In managed settings: only their allow rules count, and the classifier approves nothing.
    MANAGED_RULES_ONLY: bool = Key::new("allowManagedPermissionRulesOnly", Role::Restriction).also_claude();
}

/// Text or a [`RuleObject`]. It is kept as written, so that a faulty rule does not take its list out of force.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Rule(pub Value);

impl JsonSchema for Rule {
    fn schema_name() -> Cow<'static, str> {
        "Rule".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let text =
            "`Tool` or `Tool(specifier)`, as in `Bash(git push:*)`, `Read(.env)` or `Effect(publishes)`.";
        json_schema!({
            "anyOf": [{ "description": text, "type": "string" }, generator.subschema_for::<RuleObject>()]
        })
    }
}

/// A rule written as an object.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleObject {
    /// The rule, or only its tool if there is a `regex`.
    pub rule: String,
    /// A regular expression in place of the specifier.
    pub regex: Option<String>,
    /// What the agent is told.
    pub reason: Option<String>,
    /// Checked when the file is loaded.
    #[serde(default)]
    pub examples: Examples,
}

/// What a rule must match, and must not.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Examples {
    /// Commands, paths, addresses or calls that the rule must match.
    #[schemars(extend("items" = { "type": ["string", "object"] }))]
    pub r#match: Vec<Value>,
    /// Those that it must not match.
    #[schemars(extend("items" = { "type": ["string", "object"] }))]
    pub no_match: Vec<Value>,
}

// Text, since a host may have modes that hexward has not.
/// A mode, in any of its spellings.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct ModeName(#[schemars(with = "Mode")] pub String);

/// A switch that is on unless it is `false`.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(extend("enum" = ["disable", true, false]))]
pub struct Disable(Value);

impl Disable {
    pub fn is_on(&self) -> bool {
        self.0 != false
    }
}
