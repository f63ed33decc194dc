//! Git's signatures, made and checked outside with the user's own program and keys.
//!
//! The command supplies only the object. The program, its arguments and the key come from the user's configuration.

mod config;
mod program;

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use hexward_audit::{AuditLog, Event, Layer, Permit};
use hexward_core::analysis::Step;
use hexward_core::sandbox::signing::{object_kind, public_keys};
use hexward_core::sandbox::{Exposure, Origin, Plan};
use hexward_core::text::shortened;
use hexward_env::Places;
use hexward_env::files::{read_if_present, read_text};
use hexward_protocol::shim::{Answer, DEFAULT_KEY, Format, Request};
use serde_json::json;

use self::config::Config;
use self::program::Run;
use super::FOLDER;
use crate::SandboxError;
use crate::context::Context;
use crate::network::Network;
use crate::plan::survey::Survey;

/// The key's name for hooks and in the log.
const CREDENTIAL: &str = "git signing key";
/// Git's configuration holds one of these if it has to do with signatures.
const KEY_WORDS: [&str; 3] = ["gpg", "signingkey", "signature"];

pub(super) struct Signing {
    places: Places,
    network: Network,
    log: AuditLog,
    /// Whether the call, as it was approved, makes commits or tags.
    may_sign: bool,
}

impl Signing {
    /// Points git at the shims, if the user or the call has to do with signatures.
    pub(super) fn provide(
        context: &Context,
        permit: &Permit,
        plan: &mut Plan,
        survey: &mut Survey,
    ) -> Result<Option<Self>, SandboxError> {
        let (places, steps) = (context.places(), &permit.analysis().steps);
        if places.is_hosted() || !is_wanted(steps, plan, survey) {
            return Ok(None);
        }
        let mut settings =
            plan.environment.remove(std::ffi::OsStr::new("GIT_CONFIG_PARAMETERS")).unwrap_or_default();
        let mut set = |key: &str, value: &str| {
            settings.push(format!("{}'{key}={value}'", if settings.is_empty() { "" } else { " " }));
        };
        for format in Format::ALL {
            let path = format!("{FOLDER}/{}", format.program());
            set(format.key(), &path);
            super::place(survey, path.into(), format.program());
        }
        set("gpg.ssh.defaultkeycommand", &format!("echo {DEFAULT_KEY}"));
        plan.environment.insert("GIT_CONFIG_PARAMETERS".into(), settings);
        let may_sign = steps.iter().any(|step| step.signs);
        if !may_sign && !places.worktree().starts_with("/tmp") {
            spare_scratch_repositories(plan);
        }
        Ok(Some(Self {
            places: places.clone(),
            network: context.network()?,
            log: context.log()?.clone(),
            may_sign,
        }))
    }

    /// An error is a refusal, with what to do. Work stops when `client` hangs up.
    pub(super) fn answer(&self, request: Request, client: &UnixStream) -> Result<Answer, String> {
        let config = Config::read(&self.places)?;
        match request {
            Request::Sign { keyring, .. } | Request::Verify { keyring, .. }
                if !self.is_users(keyring.as_deref()) =>
            {
                Ok(Answer::Declined(None))
            }
            Request::Sign { format, key, object, .. } if config.is_users_key(format, &key) => self
                .sign(&config, format, &key, &object, client)
                .map_err(|why| format!("the sandbox refused to sign with the user's key: {why}")),
            Request::Sign { key, .. } => Ok(Answer::Declined(Some(format!(
                "the key {} is not the one in the user's user.signingKey, and only that signs outside the sandbox. \
                 Use that key, or ask a person to change the setting.",
                shortened(key.trim(), 100)
            )))),
            Request::Verify { format, signature, object, .. } if format != Format::Ssh => self
                .verify(&config, format, &signature, &object, client)
                .map_err(|why| format!("the sandbox cannot check a signature: {why}")),
            Request::Signers => {
                let keys = |key| Some(public_keys(&read_if_present(&config.path(key)?).ok()??));
                let allowed = keys("gpg.ssh.allowedsignersfile").unwrap_or_default();
                Ok(Answer::Signers { allowed, revoked: keys("gpg.ssh.revocationfile") })
            }
            Request::Verify { .. } | Request::FindSockets { .. } => Ok(Answer::Declined(None)),
        }
    }

    /// A keyring that a command can write is the command's own: its `gpg.conf` could name any program.
    fn is_users(&self, keyring: Option<&str>) -> bool {
        let users = self.places.var("GNUPGHOME").map(PathBuf::from);
        let is_writable = |folder: &Path| self.places.writable_folders().holder_of(folder).is_some();
        keyring
            .is_none_or(|named| Some(Path::new(named)) == users.as_deref() && !is_writable(Path::new(named)))
    }

    fn sign(
        &self,
        config: &Config,
        format: Format,
        key: &str,
        object: &[u8],
        client: &UnixStream,
    ) -> Result<Answer, String> {
        let kind = object_kind(object);
        let refusal = match kind {
            None => Some("only commits and tags are signed, and this is neither. Ask a person to sign it."),
            Some(_) if !self.may_sign => Some(
                "only a call that is seen to commit or tag may use it. Run `git commit` or `git tag` in the call \
                 itself, or ask a person to describe the program with `signs` in the setting `tools`.",
            ),
            Some(_) => None,
        };
        if refusal.is_none() {
            self.network.clear(CREDENTIAL, &[]).map_err(|error| error.to_string())?;
        }
        let context = json!({
            "kind": "credential",
            "name": CREDENTIAL,
            "outcome": if refusal.is_none() { "used" } else { "refused" },
            "object": kind,
            "sha256": hexward_env::sha256(object),
            "reason": refusal,
        });
        let event = Event::new(Layer::Credential, if refusal.is_none() { "allow" } else { "deny" }, context);
        self.log.append(event).map_err(|error| error.to_string())?;
        if let Some(refusal) = refusal {
            return Err(refusal.into());
        }
        let run = Run::new(&self.places, client)?;
        if format != Format::Ssh {
            return run
                .gnupg(&config.program(format), &["--status-fd=2", "-bsau", key], object)
                .map(Into::into);
        }
        let key = match config.ssh_key() {
            Some(config::SshKey::File(path)) => path,
            Some(config::SshKey::Public(key)) => run.file("key", key.as_bytes())?,
            None => run.file("key", &self.default_key(config, &run)?)?,
        };
        let object = run.file("object", object)?;
        let words = ["-Y", "sign", "-n", "git", "-f"].map(Path::new);
        let mut output =
            run.program(config.program(format), &[&words[..], &[&key, &object]].concat(), b"")?;
        output.stdout = fs::read(object.with_extension("sig")).unwrap_or_default();
        if !output.status.success() {
            output.stderr.extend(
                b"hexward: no passphrase can be typed here. A person can add the key with `ssh-add`.\n",
            );
        }
        Ok(output.into())
    }

    /// As git finds it: the first line that the user's command prints.
    fn default_key(&self, config: &Config, run: &Run) -> Result<Vec<u8>, String> {
        let words = config.default_key_command().unwrap_or_default();
        let (program, arguments) =
            words.split_first().ok_or("there is none. Ask a person to set user.signingKey.")?;
        let printed = run.program(program, arguments, b"")?.stdout;
        let line = printed.split(|byte| *byte == b'\n').next().unwrap_or_default();
        Ok(line.strip_prefix(b"key::").unwrap_or(line).into())
    }

    fn verify(
        &self,
        config: &Config,
        format: Format,
        signature: &[u8],
        object: &[u8],
        client: &UnixStream,
    ) -> Result<Answer, String> {
        let run = Run::new(&self.places, client)?;
        let signature = run.file("signature", signature)?;
        // A signature must neither send gpg to a server of its choice nor add a key to the keyring.
        let options: &[&str] = match format {
            Format::OpenPgp => &["--keyid-format=long", "--no-auto-key-retrieve", "--no-auto-key-import"],
            _ => &[],
        };
        let file = signature.to_string_lossy();
        let words = [options, &["--status-fd=1", "--verify", &file, "-"]].concat();
        run.gnupg(&config.program(format), &words, object).map(Into::into)
    }
}

/// Most calls have no use for the shims, and this tells without a system call unless the call runs git.
fn is_wanted(steps: &[Step], plan: &Plan, survey: &Survey) -> bool {
    let has_key_word = |text: &str| {
        let text = text.to_ascii_lowercase();
        KEY_WORDS.iter().any(|word| text.contains(word))
    };
    let mut users = plan.fs_policy.grants().filter_map(|(path, grant)| match &grant.exposure {
        Exposure::Text(text) if path.ends_with(".gitconfig") || path.starts_with("/run/hexward/git") => {
            Some(text)
        }
        _ => None,
    });
    let mut gits =
        steps.iter().filter(|step| step.signs || step.program.base_name() == Some("git")).peekable();
    let others = || {
        let own = survey.repository.common().map(|common| common.join("config"));
        let files = own.into_iter().chain(["/etc/gitconfig".into()]);
        files.filter_map(|file| read_text(&file)).any(|text| has_key_word(&text))
    };
    let verifies = |word: &str| has_key_word(word) || word.contains("verify") || word.contains("%G");
    users.any(|text| has_key_word(&String::from_utf8_lossy(text)))
        || (gits.peek().is_some() && others())
        || gits.any(|step| step.signs || step.args.iter().any(|arg| verifies(&arg.text)))
}

/// Test suites commit in `/tmp` under the user's configuration. They get no key, and need no signature.
fn spare_scratch_repositories(plan: &mut Plan) {
    let Some(home) = plan.environment.get(std::ffi::OsStr::new("HOME")) else { return };
    let (users, unsigned) = (Path::new(home).join(".gitconfig"), format!("{FOLDER}/unsigned.gitconfig"));
    let Some((_, grant)) = plan.fs_policy.grant_over(&users) else { return };
    let Exposure::Text(text) = &grant.exposure else { return };
    let include = format!("[includeIf \"gitdir:/tmp/\"]\n\tpath = {unsigned}\n");
    let (text, origin) = ([text, include.as_bytes()].concat(), grant.origin.clone());
    plan.fs_policy.grant(users, Exposure::Text(text), origin);
    let off = "[commit]\n\tgpgSign = false\n[tag]\n\tgpgSign = false\n\tforceSignAnnotated = false\n";
    plan.fs_policy.grant(unsigned, Exposure::Text(off.into()), Origin::Session);
}
