//! Which of the caller's environment variables a command gets.

mod host;
mod secrets;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

pub(super) use self::secrets::{is_named_secret, looks_secret};
use super::scrub;
use crate::glob::{Case, name_matches};
use crate::redact::Redactor;

/// Known to be harmless, whatever their names and values look like.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    // The user, the language and the terminal.
    "PATH", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "TERM", "COLORTERM", "COLUMNS", "LINES",
    "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "EDITOR", "VISUAL", "PAGER", "LESS", "CI",
    "CLAUDECODE", "SOURCE_DATE_EPOCH", "DEBIAN_FRONTEND",
    // Where tools and skills find their files.
    "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR",
    // Git's identity and manners.
    "EMAIL", "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE", "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL", "GIT_COMMITTER_DATE", "GIT_EDITOR", "GIT_PAGER", "GIT_TERMINAL_PROMPT",
    // Compilers and their search paths.
    "CC", "CXX", "AR", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH",
    "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "MAKEFLAGS", "JAVA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX",
    "NODE_ENV", "NODE_OPTIONS", "NODE_PATH", "NVM_DIR", "VOLTA_HOME", "PNPM_HOME", "BUN_INSTALL", "GEM_HOME",
    "GEM_PATH", "GOROOT", "GOPATH", "GOMODCACHE", "GOFLAGS", "GOPROXY", "GOPRIVATE", "GONOSUMDB", "GOSUMDB",
    "GOOS", "GOARCH", "GOTOOLCHAIN",
];

/// The settings of toolchains. A registry's address in one loses its login, and passes.
const FAMILIES: &[&str] = &[
    "LC_",
    "CARGO_",
    "RUST",
    "PYTHON",
    "PYENV_",
    "PIP_",
    "UV_",
    "NPM_CONFIG_",
    "COREPACK_",
    "CGO_",
    "RBENV_",
    "ASDF_",
];

/// Variables that name certificate authorities. The certificates in what they name can be read.
pub(super) const AUTHORITIES: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "COMPOSER_CAFILE",
    "DENO_CERT",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NIX_SSL_CERT_FILE",
    "NPM_CONFIG_CAFILE",
    "npm_config_cafile",
];

/// The variables that pass: those that hold no secret and lead nowhere, and those that match a pattern in `also`.
pub fn allowed<'a>(
    variables: impl IntoIterator<Item = (&'a OsStr, &'a OsStr)>,
    also: &[String],
) -> BTreeMap<OsString, OsString> {
    let variables = Vec::from_iter(variables);
    // A secret may have been copied into a variable with a plain name.
    let texts = variables.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()));
    let redactor = Redactor::new().with_environment(texts);
    let pass = |(name, value): (&OsStr, &OsStr)| {
        let text = name.to_str()?;
        let is_asked_for = also.iter().any(|pattern| name_matches(pattern, text, Case::Exact));
        Some((name.to_owned(), if is_asked_for { value.to_owned() } else { passed(text, value, &redactor)? }))
    };
    variables.into_iter().filter_map(pass).collect()
}

/// Whether a command might fail for lack of this variable. It does not for the host's own bookkeeping,
/// except for a login that the user put there.
pub fn may_be_missed(name: &str, value: &OsStr) -> bool {
    let (name, value) = (name.to_ascii_uppercase(), value.to_string_lossy());
    !host::is_bookkeeping(&name, &value) || name.ends_with("_TOKEN") && !name.ends_with("_MESSAGING_TOKEN")
}

/// The value that the command gets, if any.
fn passed(name: &str, given: &OsStr, redactor: &Redactor) -> Option<OsString> {
    let is_harmless = HARMLESS.contains(&name) || AUTHORITIES.contains(&name);
    let (name, text) = (name.to_ascii_uppercase(), given.to_string_lossy());
    let is_of_toolchain = is_harmless || FAMILIES.iter().any(|family| name.starts_with(family));
    let value = if is_of_toolchain { scrub::addresses(&text).into() } else { Cow::Borrowed(&*text) };
    let is_suspect = || {
        host::is_bookkeeping(&name, &value)
            || host::steers(&name)
            || host::leads_outside(&name, &value)
            || is_named_secret(&name, &value)
            || looks_secret(&name, &value)
    };
    let holds_secret = || name != "PATH" && matches!(redactor.text(&value), Cow::Owned(_));
    if !is_harmless && is_suspect() || holds_secret() {
        return None;
    }
    Some(if value == text { given.to_owned() } else { value.into_owned().into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passing(given: &str, also: &[String]) -> Vec<String> {
        let pairs = given.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        let passed = allowed(pairs.map(|(name, value)| (name.as_ref(), value.as_ref())), also);
        passed.iter().map(|(name, value)| format!("{}={}", name.display(), value.display())).collect()
    }

    #[test]
    fn plain_variables_pass() {
        let plain = "DRY_RUN=1 ENV=staging PORT=3000 AWS_REGION=eu-west-1 DATABASE_URL=postgres://app@localhost/app \
            MAX_TOKENS=4096 TOKENIZERS_PARALLELISM=false AUTHOR=Ann KEYBOARD=us USE_PROXY=0 BYPASS_CACHE=1 EMPTY= \
            GITHUB_SHA=3f786850e387550fdab836ed7e6dc881de23001b BRANCH=feature/APP-1234-Add-New-Thing \
            FILTER=OrderServiceV2IntegrationTest OUT=/tmp/tmp.x7Kq92LmZp41Vb8Nc3Rw GOPROXY=direct GOMODCACHE=/go/mod \
            GOCACHE=/c XDG_CACHE_HOME=/c BUNDLE_BUILD__PG=--quick \
            SKIP_AUTH=true COREPACK_ENABLE_AUTO_PIN=0 \
            RUN=123e4567-e89b-12d3-a456-426614174000 IMAGE=app:1@sha256:3f78 CARGO_TERM_COLOR=never PATH=/bin";
        for variable in plain.split_whitespace() {
            assert_eq!(passing(variable, &[]), [variable]);
        }
    }

    #[test]
    fn secrets_and_ways_out_do_not() {
        let withheld = concat!(
            "CARGO_REGISTRY_TOKEN=x npm_config__authToken=x PGPASSWORD=x SSHPASS=x ANTHROPIC_API_KEY=x MYSQL_PWD=x \
            BW_SESSION=a1b2 DATABASE_URL=postgres://app:app@db/app DB=app:word@tcp(db)/app CONN=Server=db;Password=hunter22 \
            A=x7Kq92LmZp41Vb8Nc3RwT5 B=3f786850e387550fdab836ed7e6dc881 C=https://chat.test/T1/x7Kq92LmZp41Vb8Nc3RwT5 \
            SSH_AUTH_SOCK=/s DISPLAY=:0 DBUS_SESSION_BUS_ADDRESS=x DOCKER_HOST=tcp://d:2375 https_proxy=http://p:3128 \
            NO_PROXY=a npm_config_proxy=http://p DAEMON=unix:///run/d GIT_ASKPASS=/a XDG_RUNTIME_DIR=/run MAIL_CACHE=/c BUNDLE_GEMS__R__TEST=abc \
            OPENCODE_CONFIG_CONTENT={} BASH_ENV=/e BASH_FUNC_ls%%=x LD_PRELOAD=/l GIT_CONFIG_COUNT=1 D=ghp",
            "_aaaaaaaaaaaaaaaaaaaaaaaa CI_TOKEN=a1b2c3d4e5 COPY=is-a1b2c3d4e5"
        );
        assert_eq!(passing(withheld, &[]), [""; 0]);
    }

    #[test]
    fn a_registry_loses_its_login_and_settings_let_anything_pass() {
        let given = "APP_TOKEN=x PIP_INDEX_URL=https://me:pw@registry.test/simple";
        let expected = ["APP_TOKEN=x", "PIP_INDEX_URL=https://registry.test/simple"];
        assert_eq!(passing(given, &["APP_*".to_owned()]), expected);
    }
}
