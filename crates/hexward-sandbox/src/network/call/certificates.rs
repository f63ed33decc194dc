//! The certificates that a sandbox trusts.

use std::path::{Path, PathBuf};

use hexward_env::{Places, files};

use super::{Injected, OWN_FOLDER};

/// By these, programs are told of a bundle: the user's outside, and ours inside.
const VARIABLES: [&str; 11] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "npm_config_cafile",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "VAULT_CACERT",
];
/// Files below the home folder that can name a bundle, and the key that does. Our variables outrank them.
const CONFIGURED: [(&str, &str); 4] = [
    (".npmrc", "cafile"),
    (".gitconfig", "sslCAInfo"),
    (".config/pip/pip.conf", "cert"),
    (".cargo/config.toml", "cainfo"),
];
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// The bundles that the user's environment and tools name, beyond the system's.
pub(super) fn users_own(places: &Places) -> Vec<PathBuf> {
    let named = VARIABLES.iter().filter_map(|name| places.var(name)).map(|file| places.cwd().join(file));
    let configured = CONFIGURED.iter().filter_map(|(file, key)| {
        let text = files::read_text(&places.home().join(file))?;
        let mut settings = text.lines().filter_map(|line| line.split_once('='));
        let path =
            settings.find(|(name, _)| name.trim().eq_ignore_ascii_case(key))?.1.trim().trim_matches('"');
        Some(places.home().join(path.strip_prefix("~/").unwrap_or(path)))
    });
    let named = named.chain(configured);
    let mut files: Vec<_> =
        named.filter(|file| !SYSTEM_BUNDLES.iter().any(|system| file == Path::new(system))).collect();
    files.sort_unstable();
    files.dedup();
    files
}

/// Where the proxy keeps the authority with which it opens TLS to hosts that are listed for certain requests.
pub(super) fn authority_file(places: &Places) -> PathBuf {
    crate::network::allowed::folder(places).join("authority-1.pem")
}

/// The certificates in a file, if it has any, and not the private key that it may hold as well.
pub(super) fn read(file: &Path) -> Option<String> {
    let text = files::read_text(file)?;
    let bodies = text.split(BEGIN).skip(1).filter_map(|rest| rest.split_once(END));
    Some(bodies.flat_map(|(body, _)| [BEGIN, body, END, "\n"]).collect::<String>())
        .filter(|all| !all.is_empty())
}

/// One bundle of the proxy's authority and the user's roots. With `is_public`, the system's roots too.
pub(super) fn provide(
    users_own: &[PathBuf],
    authority: Option<&str>,
    is_public: bool,
    injected: &mut Injected,
) {
    let mut bundle = authority.unwrap_or_default().to_owned();
    bundle.extend(users_own.iter().filter_map(|file| read(file)));
    if is_public {
        bundle.extend(SYSTEM_BUNDLES.iter().find_map(|file| files::read_text(Path::new(file))));
    }
    let path = format!("{OWN_FOLDER}/certificates.pem");
    VARIABLES.into_iter().for_each(|name| injected.set(name, &path));
    injected.write(path, bundle);
}
