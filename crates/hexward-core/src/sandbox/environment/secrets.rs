//! Variables whose name or value suggests a secret.

/// A name that holds one of these anywhere.
const PARTS: &[&str] = &["SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL", "COOKIE", "WEBHOOK", "MNEMONIC"];
/// A name with a word that ends in one of these, as `SSHPASS` and `_AUTHTOKEN` have.
const ENDINGS: &[&str] = &["TOKEN", "KEY", "KEYS", "PASS", "AUTH", "AUTHORIZATION"];
/// Words that have such an ending by chance.
const INNOCENT: &[&str] = &["BYPASS", "COMPASS", "HOTKEY", "MONKEY", "TURKEY"];
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "BEARER", "CRED", "CREDS", "DSN", "HEADER", "HEADERS", "JWT", "OTP", "PASSCODE", "PAT", "PEPPER", "PIN", "PSK",
    "PSW", "PW", "PWD", "SALT", "SIGNATURE", "TOTP",
];
/// Words that name a secret unless the value is a number or a plain word, as in `MAX_TOKENS=4096`.
const DOUBTFUL: &[&str] = &["TOKENS", "SESSION", "PRIVATE", "LICENSE", "SEED"];
/// Words that make a switch of a name, as in `SKIP_AUTH=1`.
const SWITCHING: &[&str] =
    &["ENABLE", "ENABLED", "DISABLE", "DISABLED", "SKIP", "USE", "NO", "ALLOW", "REQUIRE"];
/// Words that explain a long hexadecimal value.
#[rustfmt::skip]
const DIGESTS: &[&str] = &[
    "SHA", "SHA1", "SHA256", "HASH", "DIGEST", "CHECKSUM", "COMMIT", "REV", "REVISION", "REF", "VERSION", "TAG", "ID",
    "BASE", "HEAD",
];

/// `name` is in upper case.
pub(in crate::sandbox) fn is_named_secret(name: &str, value: &str) -> bool {
    if is_on_or_off(value) && words(name).any(|word| SWITCHING.contains(&word)) {
        return false;
    }
    let is_plain = value.len() < 16
        && (value.bytes().all(|byte| byte.is_ascii_digit())
            || !value.bytes().any(|byte| byte.is_ascii_digit()));
    PARTS.iter().any(|part| name.contains(part))
        || is_bundlers_login(name)
        || words(name).any(|word| {
            WORDS.contains(&word)
                || DOUBTFUL.contains(&word) && !is_plain
                || ENDINGS.iter().any(|ending| word.ends_with(ending)) && !INNOCENT.contains(&word)
        })
}

/// Bundler keeps a login under its server's name, with two underscores for each dot.
fn is_bundlers_login(name: &str) -> bool {
    let group = name.strip_prefix("BUNDLE_").and_then(|key| key.split_once("__"));
    group.is_some_and(|(group, _)| !["BUILD", "GEM", "LOCAL", "MIRROR", "PATH"].contains(&group))
}

/// Whether the value holds a login or a key of no known shape. `name` is in upper case.
pub(in crate::sandbox) fn looks_secret(name: &str, value: &str) -> bool {
    let has_login = value.split("://").skip(1).any(|rest| {
        let login = rest.split('/').next().and_then(|authority| authority.rsplit_once('@'));
        login.is_some_and(|(login, _)| login.contains(':') || login.len() >= 16)
    });
    // `user:password@tcp(host)/name` and `user:password@host`, as database drivers take them.
    let has_bare_login = value.split_once('@').is_some_and(|(login, host)| {
        login.contains(':')
            && !login.contains(['/', ' '])
            && !login.starts_with("mailto:")
            && !host.starts_with("sha")
    });
    let is_hexadecimal = value.len() >= 32 && value.bytes().all(|byte| byte.is_ascii_hexdigit());
    // Temporary folders have random names.
    let is_path = value.starts_with('/') && !value.contains(['+', '=']);
    let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric() && !"+/_-".contains(c));
    has_login
        || has_bare_login
        || is_hexadecimal && !words(name).any(|word| DIGESTS.contains(&word))
        || !is_path && runs.any(|run| is_random(run) || run.split('/').any(is_random))
}

/// Random text keeps changing between capitals, small letters and digits. Names seldom do, but for a word's capital.
fn is_random(text: &str) -> bool {
    let bytes = text.as_bytes();
    let changes = bytes.iter().zip(bytes.iter().skip(1)).filter(|(one, next)| {
        one.is_ascii_lowercase() && next.is_ascii_uppercase()
            || one.is_ascii_alphanumeric()
                && next.is_ascii_alphanumeric()
                && one.is_ascii_digit() != next.is_ascii_digit()
    });
    bytes.len() >= 20
        && [u8::is_ascii_uppercase, u8::is_ascii_lowercase]
            .iter()
            .all(|case| bytes.iter().filter(|byte| case(byte)).count() * 6 >= bytes.len())
        && changes.count() * 4 >= bytes.len()
}

pub(super) fn is_on_or_off(value: &str) -> bool {
    ["0", "1", "true", "false", "yes", "no", "on", "off"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

pub(super) fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphanumeric())
}
