//! Taking the credentials out of a tool's settings, and leaving the rest.
//!
//! A proxy goes too: the sandbox has its own, and could not reach the user's.

mod lines;
mod script;
mod trees;

use std::borrow::Cow;

pub(super) use self::lines::value_of;
use super::environment::{is_named_secret, looks_secret};
use crate::redact::Redactor;

const SECRET_WORDS: &[&str] =
    &["token", "secret", "passw", "passphrase", "auth", "credential", "cookie", "header", "apikey"];
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// How a settings file is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// INI, TOML and the like: a key and its value, with `=` or a space between.
    Lines,
    /// YAML in block style.
    Yaml,
    /// Java's properties. A secret one stays, empty, since a build fails on one that is missing.
    Properties,
    /// JSON.
    Json,
    /// XML.
    Xml,
    /// A program in shell, Groovy or Kotlin.
    Script,
}

impl Format {
    /// `None` if the text is not in this format, so that nobody can say where its credentials are.
    pub fn without_credentials(self, text: &str) -> Option<String> {
        let clean = match self {
            Self::Lines | Self::Yaml | Self::Properties => lines::clean(text, self),
            Self::Json => trees::json(text)?,
            Self::Xml => trees::xml(text)?,
            Self::Script => script::clean(text),
        };
        Some(addresses(&clean))
    }
}

/// Whether a variable or a configuration key of this name is likely to hold a secret.
pub(crate) fn names_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace("author.", "").replace("author-", "");
    SECRET_WORDS.iter().any(|word| name.contains(word))
        || name.split(['_', '-', '.', ':']).any(|part| matches!(part, "key" | "pass" | "pat"))
        // SonarQube takes its token as `sonar.login`.
        || name.strip_suffix("login").is_some_and(|start| start.ends_with(['_', '-', '.']))
}

/// Whether a key's name or its value suggests a secret.
fn is_secret(key: &str, value: &str) -> bool {
    let (name, value) = (as_variable(key), addresses(value.trim().trim_matches(['"', '\'', ','])));
    // A version manager's keys are the names of programs, whatever those do.
    let is_version =
        value == "latest" || value.contains('.') && value.bytes().all(|byte| b".0123456789".contains(&byte));
    !is_version
        && (names_secret(key)
            || is_named_secret(&name, &value)
            || looks_secret(&name, &value)
            || has_token_in_path(&value)
            || matches!(Redactor::new().text(&value), Cow::Owned(_)))
}

/// Anaconda, MyGet, packagecloud, Cloudsmith and Gemfury take a token as a part of an address's path.
fn has_token_in_path(value: &str) -> bool {
    value.split("://").skip(1).any(|address| {
        let parts: Vec<&str> = address.split('/').collect();
        let follows_mark =
            |pair: &[&str]| matches!(pair, ["t" | "auth" | "priv", token] if token.len() >= 16);
        let leads = match parts.as_slice() {
            ["dl.cloudsmith.io", first, ..] => !["public", "basic"].contains(first),
            [host, first, account, ..] => {
                host.ends_with(".fury.io") && first.len() >= 16 && !account.is_empty()
            }
            _ => false,
        };
        leads || parts.windows(2).any(follows_mark)
    })
}

fn names_proxy(key: &str) -> bool {
    as_variable(key).split('_').any(|word| matches!(word, "PROXY" | "PROXIES" | "NOPROXY"))
}

/// `signing.keyPass` as `SIGNING_KEY_PASS`.
fn as_variable(key: &str) -> String {
    let mut name = String::new();
    for (before, c) in " ".chars().chain(key.chars()).zip(key.chars()) {
        if before.is_ascii_lowercase() && c.is_ascii_uppercase() {
            name.push('_');
        }
        name.push(if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' });
    }
    name
}

/// The text without the user and password of any web address in it.
pub fn addresses(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut clean = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.find(|c: char| "/<\"".contains(c) || c.is_whitespace()).unwrap_or(piece.len());
        let host = piece.get(..end).and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
        // The user of `ssh://git@host` is no secret, and is needed.
        let start = if clean.ends_with("ssh") { 0 } else { host };
        clean.push_str("://");
        clean.push_str(piece.get(start..).unwrap_or_default());
    }
    clean
}

/// The certificates in a PEM file, which may hold a private key as well.
pub fn certificates(text: &str) -> String {
    let bodies = text.split(BEGIN).skip(1).filter_map(|rest| rest.split_once(END));
    bodies.flat_map(|(body, _)| [BEGIN, body, END, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_cleaned(format: Format, given: &str, kept: &str) {
        assert_eq!(format.without_credentials(given).unwrap(), kept);
    }

    #[test]
    fn registries_stay_and_their_credentials_go() {
        let given = "registry=https://me:p@ss@registry.test/a@b\n//registry.test/:_authToken=t\n# old: t\n\
            [registries]\nx = { index = \"i\", token = \"t\" }\ninit-author-name=A\nu = ssh://git@host.test/r\n\
            https-proxy=http://p.test\nGOPROXY=direct\n\"//r.test/:_authToken\" t\nemail \"a@b.test\"\nsave=true # was t\n";
        let kept = "registry=https://registry.test/a@b\n[registries]\nx = { index = \"i\" }\ninit-author-name=A\n\
            u = ssh://git@host.test/r\nGOPROXY=direct\nemail \"a@b.test\"\nsave=true\n";
        assert_cleaned(Format::Lines, given, kept);
    }

    #[test]
    fn a_value_of_several_lines_goes_whole() {
        let given = "[env]\nDEPLOY_KEY = \"\"\"\none\ntwo = 2\n\"\"\"\nTOKENS = [\n  \"t1\",\n]\nA = [\n  \"b\",\n]\n\
            [env.API_TOKEN]\nvalue = \"t\"\n[tools]\n\"npm:auth0\" = \"1.2\"\n[global]\npassword =\n  t\nindex =\n  https://u:p@i.test\n";
        let kept = "[env]\nA = [\n  \"b\",\n]\n[tools]\n\"npm:auth0\" = \"1.2\"\n[global]\nindex =\n  https://i.test\n";
        assert_cleaned(Format::Lines, given, kept);
    }

    #[test]
    fn yaml_loses_a_secret_with_all_below_it() {
        let given = "---\nnpmScopes:\n  team:\n    npmAuthToken: >\n      t\n    npmRegistryServer: \"https://r.test\"\n\
            BUNDLE_GEMS__R__TEST: \"t\"\nBUNDLE_HTTPS://R__TEST/: t\nBUNDLE_BUILD__PG: \"--quick\"\n:api_key: t\n\
            tokens:\n- t\n:sources:\n- https://u:p@r.test/\nother: {a: 1, password: t}\n";
        let kept = "---\nnpmScopes:\n  team:\n    npmRegistryServer: \"https://r.test\"\nBUNDLE_BUILD__PG: \"--quick\"\n\
            :sources:\n- https://r.test/\nother: { a: 1 }\n";
        assert_cleaned(Format::Yaml, given, kept);
    }

    #[test]
    fn a_secret_property_stays_empty() {
        let given = "org.gradle.jvmargs=-Xmx2g -Da=b\nnexusPass: t\ngpr.key t\nsigningKey=one\\\n  two\n! t\n\
            systemProp.https.proxyHost=p.test\nflavour=plain\nargs=-Dstore.password=t\n";
        let kept =
            "org.gradle.jvmargs=-Xmx2g -Da=b\nnexusPass=\ngpr.key=\nsigningKey=\nflavour=plain\nargs=\n";
        assert_cleaned(Format::Properties, given, kept);
    }

    #[test]
    fn trees_lose_their_secret_branches() {
        let given = "<s><!-- t --><server><id>a</id><password>t</password></server><proxies><p/></proxies>\
            <gpg.passphrase><![CDATA[t]]></gpg.passphrase><add key='ClearTextPassword' value='t'/>\
            <add key='feed' value='https://u:p@f.test'/><property><name>Private-Token</name><value>t</value></property></s>";
        assert_cleaned(
            Format::Xml,
            given,
            "<s><server><id>a</id></server><add key='feed' value='https://f.test'/></s>",
        );
        assert_eq!(Format::Xml.without_credentials("<s><password>t</s>"), None);
        let given = r#"{"config": {"github-oauth": {"a": "t"}, "http-basic": {"a": {"username": "t"}}, "bearer": {}, "x": 1}}"#;
        assert_cleaned(Format::Json, given, r#"{"config":{"x":1}}"#);
    }

    #[test]
    fn a_script_keeps_its_shape() {
        let given = "credentials { username 'me'; password = \"t\" }\nexport API_TOKEN=t\nlocal key=$1\n# t\nurl 'https://r.test'\n";
        let kept = "credentials { username ''; password = \"\" }\nexport API_TOKEN=\nlocal key=$1\nurl 'https://r.test'\n";
        assert_cleaned(Format::Script, given, kept);
    }

    #[test]
    fn a_script_loses_secrets_that_do_not_follow_their_name_on_one_line() {
        for (given, kept) in [
            ("export PEM_KEY=\"one\ntwo\"\nA='b'\n", "export PEM_KEY=\"\"\nA='b'\n"),
            ("password =\n  \"t\"\nurl 'u'\n", "password =\n  \"\"\nurl 'u'\n"),
            ("A=1 # was t\nB=\"# b\" // t\n/* old:\n t */\nls /*\n", "A=1 \nB=\"# b\" \n\nls /*\n"),
            ("login --password t --user me\n", "login --password  --user me\n"),
            ("f(HttpHeaderCredentials) {\nvalue = 't'\n}\n", "f(HttpHeaderCredentials) {\nvalue = ''\n}\n"),
            ("echo token isn't set\nTOKEN='t'\n", "echo token isn''\nTOKEN=''\n"),
        ] {
            assert_cleaned(Format::Script, given, kept);
        }
    }

    #[test]
    fn an_address_with_a_token_in_its_path_goes() {
        let given = "channels:\n- https://c.test/t/ab-0123-4567-89ab-cdef/team\n- https://c.test/t/x\n";
        assert_cleaned(Format::Yaml, given, "channels:\n- https://c.test/t/x\n");
        let kept = "b = https://dl.cloudsmith.io/public/o/r\nc = https://pypi.fury.io/team/\n";
        let given = "a = https://dl.cloudsmith.io/abcd/o/r\nd = https://pypi.fury.io/abcdefghijklmnop/team/\nrepoPsw=t\n";
        assert_cleaned(Format::Lines, &format!("{kept}{given}"), kept);
    }

    #[test]
    fn a_key_is_found_in_each_format() {
        let text = "cache = /a\n[virtualenvs]\npath = \"/b\"\nfolder \"/c\"\n:ca: /d\n<localRepository>/e</localRepository>";
        let found = ["cache", "virtualenvs.path", "folder", "ca", "localRepository", "x"]
            .map(|key| value_of(text, key));
        assert_eq!(found, [Some("/a"), Some("/b"), Some("/c"), Some("/d"), Some("/e"), None]);
    }
}
