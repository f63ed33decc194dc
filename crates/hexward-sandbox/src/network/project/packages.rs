//! Package hosts, learnt from lock files and from the package managers' configuration.

use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use hexward_core::net::Endpoint;
use hexward_env::{Places, files};

use super::{ProjectHost, ask, distinct};

/// A file, and the words that mark its lines that name a source. Other lines hold home pages and the like.
type Place = (&'static str, &'static [&'static str]);

struct Manager {
    /// The first is its own name; the rest share its hosts.
    names: &'static [&'static str],
    /// Files that show that a project uses it.
    manifests: &'static [&'static str],
    project_files: &'static [Place],
    /// Absolute, or below the home folder.
    user_files: &'static [Place],
    variables: &'static [&'static str],
    /// Prints the default, for when nothing names a host.
    question: &'static [&'static str],
}

const PIP_LINES: &[&str] = &["index-url", "find-links", "-i "];
const TOML_LINES: &[&str] = &["url ="];
const CARGO_LINES: &[&str] = &["registry", "index"];
/// Yarn shares npm's settings but has a default of its own, which its newer lock files do not name.
const YARN_QUESTION: &[&str] = &["yarn", "config", "get", "registry"];

const MANAGERS: &[Manager] = &[
    Manager {
        names: &["npm", "npx", "yarn", "pnpm", "bun", "deno"],
        manifests: &["package.json"],
        project_files: &[
            (".npmrc", &["registry"]),
            (".yarnrc", &["registry"]),
            (".yarnrc.yml", &["npmRegistryServer"]),
            ("bunfig.toml", &["registry"]),
            ("package-lock.json", &["\"resolved\""]),
            ("npm-shrinkwrap.json", &["\"resolved\""]),
            ("yarn.lock", &["resolved "]),
            ("pnpm-lock.yaml", &["tarball:"]),
        ],
        user_files: &[
            (".npmrc", &["registry"]),
            (".yarnrc", &["registry"]),
            (".yarnrc.yml", &["npmRegistryServer"]),
        ],
        variables: &["npm_config_registry", "NPM_CONFIG_REGISTRY", "YARN_NPM_REGISTRY_SERVER"],
        question: &["npm", "config", "get", "registry"],
    },
    Manager {
        names: &["pip", "pip3", "pipx", "uv", "uvx", "poetry", "pipenv", "pdm"],
        manifests: &["pyproject.toml", "requirements.txt", "setup.py", "Pipfile"],
        project_files: &[
            ("requirements.txt", PIP_LINES),
            ("uv.toml", TOML_LINES),
            ("uv.lock", &["url =", "registry =", "git ="]),
            ("pylock.toml", &["url =", "index ="]),
            ("poetry.lock", TOML_LINES),
            ("pdm.lock", TOML_LINES),
            ("Pipfile.lock", &["\"url\""]),
        ],
        user_files: &[
            (".config/pip/pip.conf", PIP_LINES),
            (".pip/pip.conf", PIP_LINES),
            ("/etc/pip.conf", PIP_LINES),
            (".config/uv/uv.toml", TOML_LINES),
            ("/etc/uv/uv.toml", TOML_LINES),
        ],
        variables: &["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL"],
        question: &[
            "python3",
            "-I",
            "-c",
            "from pip._internal.models.index import PyPI as p; print(p.url); print('https://' + p.file_storage_domain)",
        ],
    },
    Manager {
        names: &["cargo"],
        manifests: &["Cargo.toml"],
        // A `registry+` source in the lock file is a name; cargo's cache tells where that is fetched from.
        project_files: &[(".cargo/config.toml", CARGO_LINES), ("Cargo.lock", &["\"sparse+", "\"git+"])],
        user_files: &[(".cargo/config.toml", CARGO_LINES)],
        variables: &[],
        question: &[],
    },
    Manager {
        names: &["go"],
        manifests: &["go.mod"],
        project_files: &[],
        user_files: &[],
        variables: &["GOPROXY"],
        question: &["go", "env", "GOPROXY"],
    },
    Manager {
        names: &["gem", "bundle", "bundler"],
        manifests: &["Gemfile"],
        project_files: &[("Gemfile", &["source "]), ("Gemfile.lock", &["remote:"])],
        user_files: &[],
        variables: &[],
        question: &["gem", "sources"],
    },
    Manager {
        names: &["maven", "mvn", "gradle"],
        manifests: &["pom.xml", "build.gradle", "build.gradle.kts"],
        project_files: &[
            (".mvn/wrapper/maven-wrapper.properties", &["distributionUrl"]),
            ("gradle/wrapper/gradle-wrapper.properties", &["distributionUrl"]),
        ],
        user_files: &[(".m2/settings.xml", &["<url>"])],
        variables: &[],
        question: &[],
    },
];

/// The managers whose manifests the project has.
pub(super) fn in_use(places: &Places) -> impl Iterator<Item = &'static str> {
    let has = |name: &&str| folders(places, places.cwd()).any(|folder| folder.join(name).exists());
    MANAGERS.iter().filter(move |manager| manager.manifests.iter().any(has)).map(Manager::name)
}

/// The managers whose hosts a starter policy lists. A project that has no manifest yet may come to use any.
pub(super) fn for_starter(places: &Places) -> Vec<&'static str> {
    let used: Vec<_> = in_use(places).collect();
    if used.is_empty() { MANAGERS.iter().map(Manager::name).collect() } else { used }
}

/// Every host that the project's own files name.
pub(super) fn in_project(places: &Places) -> impl Iterator<Item = ProjectHost> {
    MANAGERS.iter().flat_map(|manager| manager.in_project(places, places.cwd()))
}

/// The manager whose hosts this one shares.
pub(crate) fn family(name: &str) -> Option<&'static str> {
    MANAGERS.iter().find(|manager| manager.names.contains(&name)).map(Manager::name)
}

/// The hosts that a manager uses when it is started in `cwd`. With `may_ask`, it may be run to tell its default.
pub(crate) fn hosts(places: &Places, cwd: &Path, name: &str, may_ask: bool) -> Vec<ProjectHost> {
    let Some(manager) = MANAGERS.iter().find(|manager| manager.names.contains(&name)) else {
        return Vec::new();
    };
    let mut hosts = manager.of_user(places);
    let in_project = manager.in_project(places, cwd);
    let default_of = |whose: &str, question: &[&str]| {
        let answer = question.split_first().and_then(|(program, arguments)| ask(places, program, arguments));
        manager.found(&answer.unwrap_or_default(), &format!("{whose}'s default"), false)
    };
    if may_ask && hosts.is_empty() {
        hosts.extend(default_of(manager.name(), manager.question));
    }
    // Also beside the user's hosts, which may be those of one scope.
    if may_ask && name == "yarn" {
        hosts.extend(default_of(name, YARN_QUESTION));
    }
    distinct(hosts.into_iter().chain(in_project))
}

fn folders<'a>(places: &'a Places, cwd: &'a Path) -> impl Iterator<Item = &'a Path> {
    cwd.ancestors().take_while(|folder| folder.starts_with(places.worktree()))
}

impl Manager {
    fn name(&self) -> &'static str {
        self.names.first().copied().unwrap_or_default()
    }

    fn in_project(&self, places: &Places, cwd: &Path) -> Vec<ProjectHost> {
        let read = |folder: &Path| -> Vec<_> {
            self.project_files
                .iter()
                .flat_map(|(file, words)| self.in_file(&folder.join(file), file, words, true))
                .collect()
        };
        folders(places, cwd).flat_map(read).collect()
    }

    fn of_user(&self, places: &Places) -> Vec<ProjectHost> {
        let mut hosts = Vec::new();
        for name in self.variables {
            hosts.extend(self.found(&places.var(name).unwrap_or_default().to_string_lossy(), name, false));
        }
        let cargo_home = places.var("CARGO_HOME").map_or_else(|| places.home().join(".cargo"), PathBuf::from);
        for (file, words) in self.user_files {
            let path = match (file.strip_prefix('/'), file.strip_prefix(".cargo/")) {
                (Some(below), _) => places.system_root().join(below),
                (_, Some(below)) => cargo_home.join(below),
                _ => places.home().join(file),
            };
            hosts.extend(self.in_file(&path, &path.to_string_lossy(), words, false));
        }
        if self.name() == "cargo" {
            hosts.extend(self.found(&cargo_registries(&cargo_home), "cargo's cache", false));
        }
        hosts
    }

    fn in_file(&self, path: &Path, origin: &str, words: &[&str], in_project: bool) -> Vec<ProjectHost> {
        // Gradle's properties escape the colon.
        let text = files::read_text(path).unwrap_or_default().replace("\\:", ":");
        let lines = text.lines().map(str::trim_start).filter(|line| !line.starts_with(['#', ';']));
        let marked =
            lines.filter_map(|line| line.get(words.iter().filter_map(|word| line.find(word)).min()?..));
        self.found(&marked.collect::<Vec<_>>().join("\n"), origin, in_project)
    }

    fn found(&self, text: &str, origin: &str, in_project: bool) -> Vec<ProjectHost> {
        let words =
            text.split(|c: char| c.is_whitespace() || "\"'<>=,|".contains(c)).filter(|word| !word.is_empty());
        let words: Vec<_> = words.collect();
        let mut sources: Vec<_> =
            [""].iter().chain(&words).zip(&words).filter_map(|(key, word)| Source::read(key, word)).collect();
        sources.dedup();
        // No registry is link-local, but a cloud's metadata service is.
        let is_link_local =
            |at: &Endpoint| matches!(at.host().address(), Some(IpAddr::V4(at)) if at.is_link_local());
        let host = |Source { scheme, site, is_git, registry_path }| {
            Some(ProjectHost {
                endpoint: Endpoint::from_url(&format!("{scheme}://{site}"))
                    .filter(|at| !is_link_local(at))?,
                origin: origin.into(),
                manager: Some(self.name()),
                in_project,
                is_http: matches!(scheme.rsplit('+').next(), Some("http" | "https")),
                serves_git: is_git,
                registry_path: registry_path.map(Into::into),
            })
        };
        distinct(sources.into_iter().filter_map(host))
    }
}

/// A URL that packages come from, less what differs from one package to the next.
#[derive(PartialEq)]
struct Source<'a> {
    scheme: &'a str,
    site: &'a str,
    is_git: bool,
    registry_path: Option<&'a str>,
}

impl<'a> Source<'a> {
    /// `key` is the word before it.
    fn read(key: &str, url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let (site, path) = rest.split_at_checked(rest.find('/').unwrap_or(rest.len()))?;
        let path = path.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
        let is_git = key == "git" || scheme.starts_with("git+") || path.ends_with(".git");
        // npm's tarballs are at `REGISTRY/[@SCOPE/]NAME/-/FILE`.
        let registry_path = match path.split_once("/-/") {
            Some((package, _)) => {
                package.split_once("/@").or_else(|| package.rsplit_once('/')).map(|(path, _)| path)
            }
            None => Some(path).filter(|_| key.is_empty() || key.to_lowercase().contains("registry")),
        };
        Some(Self { scheme, site, is_git, registry_path })
    }
}

/// The index and download URLs of the sparse registries that cargo has used. Each has a folder `HOST-HASH`.
fn cargo_registries(cargo_home: &Path) -> String {
    let urls = |folder: fs::DirEntry| {
        let config: serde_json::Value =
            serde_json::from_str(&files::read_text(&folder.path().join("config.json"))?).ok()?;
        let name = folder.file_name();
        Some(format!("https://{}\n{}\n", name.to_str()?.rsplit_once('-')?.0, config.get("dl")?.as_str()?))
    };
    fs::read_dir(cargo_home.join("registry/index")).into_iter().flatten().flatten().filter_map(urls).collect()
}
