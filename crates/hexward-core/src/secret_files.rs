//! Which files are secret with no rule at all, and what a command reads in place of a hidden one.

use std::fmt::Debug;
use std::path::Path;

use crate::path::Access;

/// The name under which the sandbox hides them.
pub const RULE: &str = "sandbox:secret-files";

/// What is in these came from a package, where a key is a fixture.
pub const DEPENDENCY_FOLDERS: &[&str] = &[
    "node_modules",
    "site-packages",
    "dist-packages",
    "bower_components",
    "jspm_packages",
    "__pypackages__",
    "vendor",
    "Pods",
    "_deps",
    ".pnpm-store",
];

const CREDENTIALS: &[&str] = &[
    ".dev.vars",
    ".flaskenv",
    ".git-credentials",
    ".htpasswd",
    ".my.cnf",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".s3cfg",
    ".vault-token",
    "_netrc",
    "credentials.json",
    "credentials.toml",
    "credentials.tfrc.json",
    "application_default_credentials.json",
];
/// Plain names that hold credentials in one folder only.
const CREDENTIALS_IN: &[(&str, &str)] = &[
    (".aws", "credentials"),
    (".cargo", "credentials"),
    (".gem", "credentials"),
    (".docker", "config.json"),
    (".kube", "config"),
    (".streamlit", "secrets.toml"),
    ("gh", "hosts.yml"),
];
const SSH_KEYS: &[&str] = &["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
/// In the name of a file with no extension, as in `deploy_key`.
const KEY_WORDS: &[&str] = &["key", "rsa", "dsa", "ed25519", "identity", "deploy"];
const KEY_STORES: &[&str] = &["p12", "pfx", "jks", "keystore", "kdbx", "ppk"];
const PUBLIC_STORES: &[&str] = &["debug.keystore", "truststore", "cacerts"];
const TEMPLATE_WORDS: &[&str] = &[
    "example", "examples", "sample", "template", "tmpl", "tpl", "dist", "default", "defaults", "schema", "j2",
];
const LOGIN_WORDS: &[&str] = &["_auth", "_password", "npmAuthToken", "npmAuthIdent"];

/// What a file's name says of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Secret whatever it holds.
    Certain,
    /// A private key, or a public certificate.
    Pem,
    /// A private key, or anything else, such as a program that mentions one.
    Unmarked,
    /// A key in some encoding, or a public one, or a presentation.
    Key,
    /// A package manager's settings, which may hold a login.
    Registry,
    /// A script of direnv's, which may set variables.
    Direnv,
}

impl Kind {
    /// `None` for a file that is no secret whatever it holds.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy();
        let is_in = |(folder, file): &(&str, &str)| {
            *file == name && path.parent().is_some_and(|parent| parent.ends_with(folder))
        };
        Self::of_name(&name).or_else(|| CREDENTIALS_IN.iter().any(is_in).then_some(Self::Certain))
    }

    fn of_name(name: &str) -> Option<Self> {
        let lowered = name.to_ascii_lowercase();
        // An editor's or a person's backup is as secret as the original.
        let name = lowered.trim_end_matches('~');
        let name = [".bak", ".backup", ".old", ".orig", ".save"]
            .iter()
            .find_map(|end| name.strip_suffix(end))
            .unwrap_or(name);
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let begins_as = |start: &str| {
            name.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-', '_']))
        };
        let kind = match extension {
            "pub" | "md" | "ts" => return None,
            _ if begins_as(".env") || extension == "env" || CREDENTIALS.contains(&name) => Self::Certain,
            "" if SSH_KEYS.iter().any(|key| begins_as(key)) => Self::Certain,
            _ if KEY_STORES.contains(&extension) => {
                PUBLIC_STORES.iter().all(|public| !name.contains(public)).then_some(Self::Certain)?
            }
            "json" if name.starts_with("client_secret") => Self::Certain,
            "json" if ["account", "adminsdk", "key"].iter().any(|word| name.contains(word)) => Self::Pem,
            "" if KEY_WORDS.iter().any(|word| name.contains(word)) => Self::Unmarked,
            "asc" | "priv" => Self::Unmarked,
            "pem" | "p8" => Self::Pem,
            "key" => Self::Key,
            "npmrc" => Self::Registry,
            _ if name == ".yarnrc.yml" => Self::Registry,
            _ if begins_as(".envrc") => Self::Direnv,
            _ => return None,
        };
        let is_only_named_so = matches!(kind, Self::Pem | Self::Unmarked | Self::Key);
        (is_only_named_so || !is_template(name)).then_some(kind)
    }

    /// Whether a file of this kind is secret, given its content.
    pub fn is_secret(self, content: &[u8]) -> bool {
        let has = |text: &str| memchr::memmem::find(content, text.as_bytes()).is_some();
        let settings = || {
            let lines = content.split(|byte| *byte == b'\n').filter_map(|line| str::from_utf8(line).ok());
            let pairs = lines
                .filter(|line| !line.trim_start().starts_with(['#', ';']))
                .filter_map(|line| line.split_once('=').or_else(|| line.split_once(": ")));
            // A value that comes from a variable or a command is not in the file.
            pairs.filter(|(_, value)| !value.trim().trim_matches(['"', '\'']).starts_with('$'))
        };
        match self {
            Self::Certain => true,
            Self::Pem => has("PRIVATE KEY-----"),
            Self::Unmarked => content.starts_with(b"-----BEGIN ") && has("PRIVATE KEY"),
            Self::Key if has("-----BEGIN ") => has("PRIVATE KEY") || has("Static key"),
            Self::Key => !content.starts_with(b"PK\x03\x04"),
            Self::Registry => settings().any(|(key, _)| LOGIN_WORDS.iter().any(|word| key.contains(word))),
            Self::Direnv => settings().next().is_some(),
        }
    }
}

/// Whether a file of this name can be secret in some folder. A quick filter for scans.
pub fn may_name(name: &str) -> bool {
    Kind::of_name(name).is_some() || CREDENTIALS_IN.iter().any(|(_, file)| *file == name)
}

/// Whether the name marks a pattern with no real values, as `.env.example` does.
pub fn is_template(name: &str) -> bool {
    let words = || name.split(['.', '-', '_']);
    words().any(|word| TEMPLATE_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word)))
        && words().next_back() != Some("local")
}

/// Whether no project gives this name to a folder of its own, as it may `vendor`.
pub fn holds_only_packages(name: &str) -> bool {
    matches!(name, "node_modules" | "site-packages")
}

/// Whether a path, given from the top of its allowed folder, is or lies in a dependency folder.
pub fn is_in_dependency(below: &Path) -> bool {
    below.iter().any(|name| DEPENDENCY_FOLDERS.iter().any(|folder| name == *folder))
}

/// What a hidden file reads as. An empty file is no JSON.
pub fn stand_in(path: &Path) -> &'static [u8] {
    let is_json =
        |end: &std::ffi::OsStr| ["json", "jsonc", "json5"].iter().any(|json| end.eq_ignore_ascii_case(json));
    if path.extension().is_some_and(is_json) { b"{}\n" } else { b"" }
}

/// The secret files that exist, which only the machine can know.
pub trait SecretFiles: Debug + Send + Sync {
    /// Whether what stands at a path with a secret's name is hidden now.
    fn hides(&self, path: &Path, access: Access) -> bool;

    /// The command is about to write the file at a path with a secret's name.
    fn note_write(&self, path: &Path);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_secret(path: &str, content: &str) -> bool {
        let name = path.rsplit('/').next().unwrap();
        let is_secret = Kind::of(Path::new(path)).is_some_and(|kind| kind.is_secret(content.as_bytes()));
        assert!(!is_secret || may_name(name), "a scan would miss {path}");
        is_secret
    }

    #[test]
    fn variants_are_secret_and_templates_and_lookalikes_are_not() {
        let secret = ".env .ENV .env.local .env.test .env.production.local .env-prod .env~ .env.bak prod.env \
            .dev.vars id_rsa id_ed25519_work a.p12 release.keystore .netrc .aws/credentials master.key \
            client_secret_1.json .env.defaults.local";
        let open = ".env.example .env.local.sample .env.dist example.env .env.template .environment env.py \
            .env.d.ts app.environment.ts id_rsa.pub id_rsa_test.go debug.keystore src/credentials config.json \
            credentials.example.json keys.json";
        secret.split(' ').for_each(|path| assert!(is_secret(path, "x"), "{path}"));
        open.split(' ').for_each(|path| assert!(!is_secret(path, "x"), "{path}"));
    }

    #[test]
    fn an_uncertain_name_is_settled_by_the_content() {
        for (path, secret, public) in [
            ("a.pem", "-----BEGIN EC PRIVATE KEY-----", "-----BEGIN CERTIFICATE-----"),
            ("deploy_key", "-----BEGIN OPENSSH PRIVATE KEY-----", "grep 'PRIVATE KEY-----'"),
            ("signing.asc", "-----BEGIN PGP PRIVATE KEY BLOCK-----", "-----BEGIN PGP PUBLIC KEY BLOCK-----"),
            ("example.com.key", "-----BEGIN PRIVATE KEY-----", "-----BEGIN PUBLIC KEY-----"),
            ("service-account.json", r#"{"private_key": "-----BEGIN PRIVATE KEY-----"}"#, "{}"),
            (".npmrc", "//r.test/:_authToken=abc", "save-exact=true\n//r.test/:_authToken=${TOKEN}"),
            (".yarnrc.yml", "npmAuthToken: abc", "npmAuthToken: \"${TOKEN}\""),
            (".envrc", "export TOKEN=abc", "use flake"),
        ] {
            assert!(is_secret(path, secret) && !is_secret(path, public), "{path}");
        }
    }
}
