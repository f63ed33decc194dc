//! The hosts that a command reaches, and whether it sends them anything.

use super::Call;
use crate::analysis::programs::{Invocation, Role, Trait};
use crate::analysis::shell::{HOLE, Stream, Value, Walker};
use crate::analysis::{Effect, Nature, Reach, RemoteRead};
use crate::net::Endpoint;
use crate::path::Access;

const SSH_PORT: u16 = 22;
const DEFAULT_PORTS: &[(&str, u16)] = &[
    ("psql", 5432),
    ("pg_dump", 5432),
    ("mysql", 3306),
    ("mysqldump", 3306),
    ("redis-cli", 6379),
    ("mongosh", 27017),
    ("ftp", 21),
    ("telnet", 23),
];

impl Walker<'_> {
    pub(super) fn network(&mut self, call: &mut Call<'_>) {
        let mut sends = call.read.has(Trait::Sends);
        let uses = std::mem::take(&mut call.read.uses);
        let port =
            uses.iter().find(|each| each.role == Role::Port).and_then(|each| each.value.text().parse().ok());
        for each in &uses {
            let (value, text) = (&*each.value, each.value.text());
            match each.role {
                Role::Url => self.url(call, value),
                Role::Host => {
                    let usual = DEFAULT_PORTS
                        .iter()
                        .find(|(name, _)| *name == call.read.name)
                        .map_or(443, |(_, port)| *port);
                    call.step.reaches.push(
                        Endpoint::parse(text).map_or_else(
                            |_| Reach::to(text, port.unwrap_or(usual)),
                            |found| reach_of(&found),
                        ),
                    );
                }
                Role::Login => call
                    .step
                    .reaches
                    .push(Reach::to(text.rsplit('@').next().unwrap_or(text), port.unwrap_or(SSH_PORT))),
                Role::Remote => self.git_remote(call, value),
                Role::Source if text.contains("://") => {
                    call.step.reaches.push(address(text.trim_start_matches("git+")));
                    call.step.find(Effect::RunsDownloadedCode, "installs code from an address");
                }
                Role::Source if call.read.name.starts_with("go ") && text.contains('@') => {
                    call.step.reaches.push(Reach::Packages("go".to_owned()));
                    call.step.find(Effect::RunsDownloadedCode, "downloads a module and builds it");
                }
                Role::Method => {
                    sends |=
                        !["GET", "HEAD", "OPTIONS"].iter().any(|method| method.eq_ignore_ascii_case(text))
                }
                Role::Data | Role::Field => {
                    let file = text.find(['@', '<']).filter(|at| {
                        text.get(..*at).is_some_and(|name| {
                            name.is_empty() || name.ends_with('=') && !name.contains([' ', '{', '&'])
                        })
                    });
                    if let Some(file) = file.map(|at| value.after(at + 1)).filter(|file| file.text() != "-") {
                        self.use_file(
                            call.step,
                            &file.with_text(file.text().split(';').next().unwrap_or_default()),
                            Access::Read,
                        );
                    }
                }
                Role::SshOption if text.to_ascii_lowercase().contains("command") || value.is_hidden() => {
                    call.steer_by(each.at);
                    self.new_shell(call, &value.after(text.find(['=', ' ']).map_or(0, |at| at + 1)), None);
                }
                _ => {}
            }
        }
        call.read.uses = uses;

        let (read, reaches) = (&call.read, &mut call.step.reaches);
        reaches.extend(read.hosts.iter().map(|host| {
            Endpoint::parse(host).map_or_else(|_| Reach::to(host, 443), |found| reach_of(&found))
        }));
        reaches.extend(read.has(Trait::Forge).then_some(Reach::Forge));
        if read.has(Trait::Packages) {
            let program = read.name.split(' ').next().unwrap_or_default();
            reaches.push(Reach::Packages(read.package_manager.unwrap_or(program).to_owned()));
        }
        if read.has(Trait::GitRemote) && read.values(Role::Remote).next().is_none() {
            reaches.push(Reach::GitRemote(None));
        }
        if read.has(Trait::Network)
            && reaches.is_empty()
            && !read.values(Role::Url).any(|url| url.text().starts_with("file:"))
        {
            reaches.push(Reach::Unknown);
        }
        if sends {
            call.step.nature = Nature::Runs;
            if !reaches.iter().all(Reach::is_loopback) {
                call.step.find(Effect::Publishes, "sends data to another machine");
            }
        }
        if read.has(Trait::Downloads) {
            read.values(Role::Write).for_each(|file| self.note_written(file, Stream::Download));
        }
        if !call.step.reaches.is_empty() && !sends {
            call.step.remote_read = self.remote_read(call);
        }
    }

    fn remote_read(&self, call: &Call<'_>) -> Option<RemoteRead> {
        let read = &call.read;
        match read.name.as_str() {
            "git fetch" | "git pull" | "git clone" | "git ls-remote" | "git remote show"
            | "git remote update" | "git remote prune" => {
                let mut named = read.values(Role::Remote);
                let from = match (named.next(), named.next()) {
                    (Some(only), None) if !read.has_flag(&["--multiple"]) => Some(only.known()?.to_owned()),
                    _ => None,
                };
                let writes_tree = matches!(read.name.as_str(), "git pull" | "git clone");
                Some(RemoteRead::Fetch { from, does_more: writes_tree || read.has_unknown_flag })
            }
            "curl" | "wget"
                if !read.has_unknown_flag && read.values(Role::Method).all(|it| it.text() == "GET") =>
            {
                let urls =
                    read.values(Role::Url).map(|url| (!url.is_hidden()).then(|| url.text().to_owned()));
                urls.collect::<Option<Vec<_>>>().filter(|urls| !urls.is_empty()).map(RemoteRead::Get)
            }
            _ => self.forge_read(call).map(|read| RemoteRead::Forge(read.into())),
        }
    }

    fn url(&mut self, call: &mut Call<'_>, url: &Value) {
        let text = url.text();
        if text.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:")) {
            let path = text.get(5..).unwrap_or_default().trim_start_matches("//localhost");
            let file = if path.contains(['%', '{', '[']) { Value::unknown() } else { url.with_text(path) };
            return self.use_file(call.step, &file, Access::Read);
        }
        call.step.reaches.push(address(text));
        if call.read.has(Trait::SavesDownload) {
            let name = text
                .split(['?', '#'])
                .next()
                .and_then(|path| path.rsplit('/').next())
                .filter(|name| !name.is_empty());
            let file = url.with_text(name.unwrap_or("index.html"));
            self.use_file(call.step, &file, Access::Write);
            self.note_written(&file, Stream::Download);
        }
    }

    fn git_remote(&mut self, call: &mut Call<'_>, remote: &Value) {
        let text = remote.text();
        let reach = match Endpoint::from_git_url(text) {
            _ if text.starts_with("ext::") => return call.step.steer(text),
            _ if remote.is_hidden() => Reach::Unknown,
            Some(endpoint) => reach_of(&endpoint),
            None if text.starts_with(['/', '.']) || text.starts_with("file:") => {
                let access = if call.read.has(Trait::Publishes) { Access::Write } else { Access::List };
                return self.use_file(
                    call.step,
                    &remote.with_text(text.trim_start_matches("file://")),
                    access,
                );
            }
            None => Reach::GitRemote(Some(text.to_owned())),
        };
        call.step.reaches.push(reach);
    }
}

fn reach_of(endpoint: &Endpoint) -> Reach {
    Reach::to(&endpoint.host().to_string(), endpoint.port())
}

/// Where a URL leads, with or without its scheme.
fn address(url: &str) -> Reach {
    let (scheme, rest) =
        url.split_once("://").filter(|(scheme, _)| !scheme.contains(['/', '?'])).unwrap_or(("http", url));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    // Clients disagree on what a backslash ends, and curl expands braces.
    let endpoint = Some(authority)
        .filter(|text| !text.contains([HOLE, '\\', '{']))
        .and_then(|_| Endpoint::from_url(&format!("{scheme}://{authority}")));
    endpoint.map_or(Reach::Unknown, |endpoint| reach_of(&endpoint))
}

/// The machine that `host:path` or an `rsync://` address names.
pub(super) fn remote_path(file: &Value, read: &Invocation<'_>) -> Option<Reach> {
    let (login, rest) =
        file.text().split_once(':').filter(|(login, _)| !login.contains('/') && !login.is_empty())?;
    let port = read.values(Role::Port).next().and_then(|port| port.text().parse().ok());
    Some(if rest.starts_with("//") {
        address(file.text())
    } else {
        Reach::to(login.rsplit('@').next()?, port.unwrap_or(SSH_PORT))
    })
}
