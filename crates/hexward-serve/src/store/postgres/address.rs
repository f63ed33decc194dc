//! A database's URL, as libpq spells it. The driver knows only a part of what that can say about TLS.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;

use hexward_env::tls::Authorities;
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::Error;

const TLS_PARAMETERS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

pub(super) struct Address {
    pub(super) config: Config,
    tls: BTreeMap<&'static str, String>,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self, Error> {
        let is_url = url.starts_with("postgresql://") || url.starts_with("postgres://");
        let (rest, tls) = if is_url { take_tls_parameters(url) } else { (url.to_owned(), BTreeMap::new()) };
        let mut config: Config = rest.parse().map_err(|error| match std::error::Error::source(&error) {
            // In any other text, the word that is not understood may hold the password.
            Some(cause) if is_url => unusable(cause),
            _ => Error::Invalid("the database's address is not a postgresql:// URL; correct it".into()),
        })?;
        if config.get_application_name().is_none() {
            config.application_name("hexward");
        }
        let needs_tls = !is_local(&config)
            || config.get_channel_binding() == ChannelBinding::Require
            || tls.keys().any(|name| *name != "sslmode");
        config.ssl_mode(match tls.get("sslmode").map(String::as_str) {
            None if config.get_ssl_mode() != SslMode::Prefer => config.get_ssl_mode(),
            None | Some("allow" | "prefer") if needs_tls => SslMode::Require,
            None | Some("allow" | "prefer" | "disable") => SslMode::Disable,
            Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some(_) => return Err(unusable("invalid value for option `sslmode`")),
        });
        Ok(Self { config, tls })
    }

    pub(super) fn connector(&self) -> Result<MakeRustlsConnect, Error> {
        let parameter = |name| self.tls.get(name).map(String::as_str);
        let authorities = match parameter("sslrootcert") {
            // Anyone can get a certificate from one of these, so the name always counts.
            None | Some("system") => Authorities::system(),
            Some(file) => {
                let own = Authorities::of_file(Path::new(file));
                let own = own.map_err(|error| unusable(format_args!("`sslrootcert` {error}")))?;
                if parameter("sslmode") == Some("verify-ca") { own.for_any_name() } else { own }
            }
        };
        let builder = match authorities.client() {
            Ok(builder) => builder,
            Err(_) if self.config.get_ssl_mode() == SslMode::Disable => return trusting_nobody(),
            Err(error) => return Err(unusable(error)),
        };
        Ok(MakeRustlsConnect::new(match (parameter("sslcert"), parameter("sslkey")) {
            (None, None) => builder.with_no_client_auth(),
            (Some(chain), Some(key)) => {
                let chain = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
                let chain = chain.map_err(|error| unusable(format_args!("`sslcert`: {error}")))?;
                let key = PrivateKeyDer::from_pem_file(key);
                let key = key.map_err(|error| unusable(format_args!("`sslkey`: {error}")))?;
                builder.with_client_auth_cert(chain, key).map_err(unusable)?
            }
            _ => return Err(unusable("`sslcert` and `sslkey` go together")),
        }))
    }
}

/// The driver wants a connector also for plain connections, which must work on a system without any authority.
fn trusting_nobody() -> Result<MakeRustlsConnect, Error> {
    let builder = ClientConfig::builder_with_provider(crate::tls_provider());
    let builder = builder.with_safe_default_protocol_versions().map_err(unusable)?;
    Ok(MakeRustlsConnect::new(
        builder.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth(),
    ))
}

/// The URL without them, and their values.
fn take_tls_parameters(url: &str) -> (String, BTreeMap<&'static str, String>) {
    // The driver lets a password hold a question mark.
    let after_login = url.split_once('@').map_or(url, |(_, rest)| rest);
    let query = after_login.split_once('?').map_or("", |(_, query)| query);
    let (mut taken, mut left) = (BTreeMap::new(), Vec::new());
    for pair in query.split('&') {
        // A plus sign stands for itself here, unlike in a form.
        let escaped = pair.replace('+', "%2B");
        let (name, value) = url::form_urlencoded::parse(escaped.as_bytes()).next().unwrap_or_default();
        match TLS_PARAMETERS.into_iter().find(|known| *known == name) {
            Some(known) => drop(taken.insert(known, value.into_owned())),
            None => left.push(pair),
        }
    }
    ([url.strip_suffix(query).unwrap_or(url), &left.join("&")].concat(), taken)
}

fn is_local(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn unusable(why: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the database's URL cannot be used: {why}; correct it"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_database_is_spared_tls_unasked() {
        for (url, mode) in [
            ("postgres://me@localhost/db", SslMode::Disable),
            ("postgres://me@localhost/db?sslmode=allow", SslMode::Disable),
            ("postgres://me@localhost/db?channel_binding=require", SslMode::Require),
            ("postgres://me@localhost/db?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://me@db.test/db?sslmode=prefer", SslMode::Require),
            ("postgres://me:a?sslmode=disable&b@db.test/db", SslMode::Require),
            ("postgres://me@db.test/db?connect_timeout=5&sslmode=disable&keepalives=1", SslMode::Disable),
            ("host=db.test sslmode=disable", SslMode::Disable),
        ] {
            assert_eq!(Address::parse(url).map(|it| it.config.get_ssl_mode()).ok(), Some(mode), "{url}");
        }
    }
}
