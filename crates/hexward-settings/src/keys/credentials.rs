//! The keys under `sandbox.credentials`.
//!
//! An entry always withholds; only a trusted one also lends. Claude Code's files may have fields that hexward has not,
//! so only the schema, which is for hexward's own files, refuses them.

use hexward_core::net::HostPattern;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::key::{Key, Role, keys};

keys! {
    /// Variables whose values stay outside the sandbox.
    VARIABLES: Vec<Variable> = Key::new("sandbox.credentials.envVars", Role::Ranked).also_claude();
    /// Files whose secrets stay outside the sandbox.
    FILES: Vec<File> = Key::new("sandbox.credentials.files", Role::Ranked).also_claude();
    /// Put values into plain HTTP requests too.
    PLAINTEXT: bool = Key::new("sandbox.credentials.allowPlaintextInject", Role::Grant).also_claude();
}

/// A credential in a variable.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[schemars(rename = "CredentialVariable")]
pub struct Variable {
    /// The variable that the command reads.
    #[schemars(required)]
    pub name: Option<String>,
    /// Where the value comes from; by default the host's variable of that name.
    pub source: Option<Source>,
    /// Whether the command gets a stand-in.
    #[serde(default)]
    pub mode: Treatment,
    /// The hosts that get the value in place of the stand-in.
    pub inject_hosts: Option<Vec<HostPattern>>,
    /// Also swap in text bodies.
    #[serde(default)]
    pub inject_body: bool,
    /// Give it only to a command that brings a handle from `credentials_request`.
    #[serde(default)]
    pub on_request: bool,
}

/// A credential in a file.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[schemars(rename = "CredentialFile")]
pub struct File {
    /// The file that the command reads.
    #[schemars(required)]
    pub path: Option<String>,
    /// A regular expression whose first group is the value; by default the whole file.
    pub extract: Option<String>,
    /// Whether the command gets a stand-in.
    #[serde(default)]
    pub mode: Treatment,
    /// The hosts that get the value in place of the stand-in.
    pub inject_hosts: Option<Vec<HostPattern>>,
    /// Also swap in text bodies.
    #[serde(default)]
    pub inject_body: bool,
    /// Give it only to a command that brings a handle from `credentials_request`.
    #[serde(default)]
    pub on_request: bool,
}

/// What a command gets in a credential's place.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Treatment {
    /// Nothing.
    #[default]
    Deny,
    /// A stand-in.
    Mask,
}

/// Where a credential's value comes from.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "CredentialSource")]
pub enum Source {
    /// Another variable.
    Env(String),
    /// A file's content.
    File(String),
    /// What this command prints on the host.
    Command(String),
    /// A field in Vault's KV v2 engine.
    Vault(Vault),
}

/// A field of a secret in Vault.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Vault {
    /// The server; by default `VAULT_AGENT_ADDR`, or else `VAULT_ADDR`.
    pub address: Option<String>,
    /// Where the engine is mounted; by default `secret`.
    pub mount: Option<String>,
    /// The secret's path in the engine.
    pub path: String,
    /// The field that holds the value.
    pub field: String,
    /// How to get a token; by default `VAULT_TOKEN` or `~/.vault-token`, or else none.
    pub auth: Option<VaultAuth>,
}

/// How to get a token for Vault.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum VaultAuth {
    /// A file that holds one, such as Vault Agent's sink.
    TokenFile(String),
    /// Log in with an AppRole.
    #[serde(rename_all = "camelCase")]
    AppRole {
        /// The role's id.
        role_id: String,
        /// A file that holds the secret id.
        secret_id_file: String,
        /// Where the method is mounted; by default `approle`.
        mount: Option<String>,
    },
    /// Log in with a Kubernetes service account.
    #[serde(rename_all = "camelCase")]
    Kubernetes {
        /// The role in Vault.
        role: String,
        /// A file that holds the account's token; by default the pod's.
        token_file: Option<String>,
        /// Where the method is mounted; by default `kubernetes`.
        mount: Option<String>,
    },
}
