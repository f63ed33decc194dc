//! Credentials as settings describe them, and the stand-ins that are issued for them.

use std::fmt;
use std::path::PathBuf;

use hexward_core::net::HostPattern;
use hexward_env::{Places, files};
use hexward_protocol::proxy::{Binding, Source, VaultAuth, VaultMethod, VaultSecret};
use hexward_settings::keys::credentials::{
    self, FILES, File, PLAINTEXT, Treatment, VARIABLES, Variable, Vault,
};
use hexward_settings::{Section, Settings, SettingsError};
use regex_lite::Regex;

use super::NetworkError;
use super::config::Config;

/// Leave for one command to use a credential. It never gives the value.
pub struct CredentialHandle {
    pub(super) binding: Binding,
    pub(super) delivery: Delivery,
}

/// How a command is given its stand-in.
pub(super) enum Delivery {
    Variable,
    /// This content, in the file's place.
    File(PathBuf, String),
}

impl CredentialHandle {
    /// The credential's name: the variable or file that will hold the stand-in.
    pub fn name(&self) -> &str {
        &self.binding.name
    }

    /// What the command will hold. It is worthless outside that command, and on any other host.
    pub fn stand_in(&self) -> &str {
        &self.binding.stand_in
    }

    /// The hosts that it is bound to.
    pub fn hosts(&self) -> Vec<String> {
        self.binding.hosts.iter().map(ToString::to_string).collect()
    }
}

impl fmt::Debug for CredentialHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CredentialHandle").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// A credential that may be lent.
pub(super) struct Entry {
    pub name: String,
    /// Given only to a command that brings a handle for it.
    pub on_request: bool,
    hosts: Vec<HostPattern>,
    plaintext: bool,
    body: bool,
    origin: Origin,
}

enum Origin {
    Variable(String),
    /// Fetched by the host process, when it is first used.
    Outside(Source),
    /// A file that the command sees with the stand-in in it: all of it, or the pattern's first group.
    Masked(PathBuf, Option<String>),
}

/// An entry of either list, with what it names checked.
struct Declared {
    name: String,
    origin: Origin,
    treatment: Treatment,
    hosts: Option<Vec<HostPattern>>,
    body: bool,
    on_request: bool,
    may_lend: bool,
}

pub(super) fn read(settings: &Settings, config: &mut Config) -> Result<(), SettingsError> {
    let plaintext = settings.values(PLAINTEXT)?.next_back().unwrap_or_default();
    let listed = config.policy.allowed().iter().map(|rule| rule.pattern());
    let listed: Vec<_> = listed.filter(|pattern| !pattern.to_string().starts_with('*')).cloned().collect();
    let mut denied = Vec::new();

    for Declared { name, origin, treatment, hosts, body, on_request, may_lend } in declared(settings)? {
        if treatment == Treatment::Deny {
            denied.push(name.clone());
        }
        match &origin {
            Origin::Masked(path, _) => config.denied_files.push(path.clone()),
            Origin::Variable(variable) => config.withheld.extend([name.clone(), variable.clone()]),
            Origin::Outside(_) => config.withheld.push(name.clone()),
        }
        if may_lend {
            let hosts = hosts.unwrap_or_else(|| listed.clone());
            config.credentials.retain(|earlier| earlier.name != name);
            config.credentials.push(Entry { name, on_request, hosts, plaintext, body, origin });
        }
    }
    config.credentials.retain(|entry| !denied.contains(&entry.name));
    // A file whose stand-in is always mounted over it needs no hiding.
    config.denied_files.retain(|path| !config.credentials.iter().any(|entry| entry.masks() == Some(path)));
    Ok(())
}

fn declared(settings: &Settings) -> Result<Vec<Declared>, SettingsError> {
    let mut all = Vec::new();
    for section in settings.sections(VARIABLES)? {
        for variable in &section.value {
            all.push(Declared::variable(variable, settings.places(), &section)?);
        }
    }
    for section in settings.sections(FILES)? {
        for file in &section.value {
            all.push(Declared::file(file, settings.places(), &section)?);
        }
    }
    Ok(all)
}

impl Declared {
    fn variable<T>(
        entry: &Variable,
        places: &Places,
        section: &Section<'_, T>,
    ) -> Result<Self, SettingsError> {
        let name = entry.name.clone().filter(|name| !name.is_empty() && !name.contains(['=', '\0']));
        let name =
            name.ok_or_else(|| section.error("", "each entry needs the `name` of a variable; add it"))?;
        let origin = match entry.source.clone() {
            None => Origin::Variable(name.clone()),
            Some(credentials::Source::Env(variable)) => Origin::Variable(variable),
            Some(credentials::Source::File(file)) => {
                Origin::Outside(Source::File(locate(&file, places, section)))
            }
            Some(credentials::Source::Command(script)) => Origin::Outside(Source::Command(script)),
            Some(credentials::Source::Vault(Vault { address, mount, path, field, auth })) => {
                let auth = auth.map(|auth| vault_auth(auth, |file| locate(file, places, section)));
                Origin::Outside(Source::Vault(VaultSecret { address, mount, path, field, auth }))
            }
        };
        Ok(Self {
            name,
            origin,
            treatment: entry.mode,
            hosts: entry.inject_hosts.clone(),
            body: entry.inject_body,
            on_request: entry.on_request,
            may_lend: section.is_trusted() && !section.is_superseded(),
        })
    }

    fn file<T>(entry: &File, places: &Places, section: &Section<'_, T>) -> Result<Self, SettingsError> {
        let name =
            entry.path.clone().ok_or_else(|| section.error("", "each entry needs a `path`; add it"))?;
        if let Some(Err(error)) = entry.extract.as_deref().map(Regex::new) {
            return Err(section.error("", format!("`extract` of {name} cannot be used: {error}; correct it")));
        }
        Ok(Self {
            origin: Origin::Masked(locate(&name, places, section), entry.extract.clone()),
            name,
            treatment: entry.mode,
            hosts: entry.inject_hosts.clone(),
            body: entry.inject_body,
            on_request: entry.on_request,
            may_lend: section.is_trusted() && !section.is_superseded(),
        })
    }
}

fn vault_auth(auth: credentials::VaultAuth, locate: impl Fn(&str) -> PathBuf) -> VaultAuth {
    let (file, method) = match auth {
        credentials::VaultAuth::TokenFile(file) => (file, VaultMethod::Token),
        credentials::VaultAuth::AppRole { role_id, secret_id_file, mount } => {
            (secret_id_file, VaultMethod::AppRole { mount: mount.unwrap_or("approle".into()), role_id })
        }
        credentials::VaultAuth::Kubernetes { role, token_file, mount } => (
            token_file.unwrap_or("/var/run/secrets/kubernetes.io/serviceaccount/token".into()),
            VaultMethod::Kubernetes { mount: mount.unwrap_or("kubernetes".into()), role },
        ),
    };
    VaultAuth { file: locate(&file), method }
}

fn locate<T>(path: &str, places: &Places, section: &Section<'_, T>) -> PathBuf {
    match path.strip_prefix("~/") {
        Some(rest) => places.home().join(rest),
        None => section.source().anchor().real().join(path),
    }
}

impl Entry {
    pub fn source_file(&self) -> Option<PathBuf> {
        match &self.origin {
            Origin::Outside(Source::File(path)) => Some(path.clone()),
            Origin::Outside(Source::Vault(secret)) => secret.auth.as_ref().map(|auth| auth.file.clone()),
            _ => None,
        }
    }

    /// The file in whose place the command sees another.
    pub fn masks(&self) -> Option<&PathBuf> {
        match &self.origin {
            Origin::Masked(path, _) => Some(path),
            _ => None,
        }
    }

    /// A fresh stand-in, unless the variable or file is known to hold no value.
    pub fn issue(&self, places: &Places) -> Result<Option<CredentialHandle>, NetworkError> {
        let stand_in = stand_in()?;
        let found = match &self.origin {
            Origin::Outside(source) => Some((source.clone(), Delivery::Variable)),
            Origin::Variable(name) => places
                .var(name)
                .and_then(|value| Some((Source::Value(value.to_str()?.into()), Delivery::Variable))),
            Origin::Masked(path, extract) => files::read_text(path).and_then(|text| {
                let (value, masked) = mask(&text, extract.as_deref(), &stand_in)?;
                Some((Source::Value(value), Delivery::File(path.clone(), masked)))
            }),
        };
        let (name, hosts, plaintext, body) =
            (self.name.clone(), self.hosts.clone(), self.plaintext, self.body);
        Ok(found.map(|(source, delivery)| CredentialHandle {
            binding: Binding { name, stand_in, hosts, plaintext, body, for_reads: None, source },
            delivery,
        }))
    }
}

/// The value, and the text with the stand-in in its place. Any further value is merely blanked.
fn mask(text: &str, extract: Option<&str>, stand_in: &str) -> Option<(String, String)> {
    let values: Vec<&str> = match extract {
        None => vec![text.trim()],
        Some(pattern) => Regex::new(pattern)
            .ok()?
            .captures_iter(text)
            .filter_map(|found| Some(found.get(1)?.as_str()))
            .collect(),
    };
    let mut values = values.into_iter().filter(|value| !value.is_empty());
    let value = values.next()?;
    let masked = values.fold(text.replace(value, stand_in), |text, other| text.replace(other, "withheld"));
    Some((value.into(), masked))
}

/// Letters and digits only, so that no client escapes or rejects it.
pub(super) fn stand_in() -> Result<String, NetworkError> {
    Ok(format!("hexwardstandin{}", hex::encode(random::<16>()?)))
}

pub(super) fn random<const N: usize>() -> Result<[u8; N], NetworkError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(std::io::Error::other)
        .map_err(NetworkError::at("get random bytes"))?;
    Ok(bytes)
}
