//! Taking the credentials out of a tool's configuration, and leaving the rest.

const SECRET_WORDS: &[&str] =
    &["token", "secret", "passw", "passphrase", "auth", "credential", "cookie", "header", "apikey"];

/// Whether a variable or a configuration key of this name is likely to hold a secret.
pub(crate) fn names_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace("author.", "").replace("author-", "");
    SECRET_WORDS.iter().any(|word| name.contains(word))
        || name.split(['_', '-', '.', ':']).any(|part| matches!(part, "key" | "pass" | "pat"))
}

/// The text without the user and password of any web address in it.
pub fn addresses(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut clean = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.find(|c: char| c == '/' || c.is_whitespace()).unwrap_or(piece.len());
        let host = piece.get(..end).and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
        // The user of `ssh://git@host` is no secret, and is needed.
        let start = if clean.ends_with("ssh") { 0 } else { host };
        clean.push_str("://");
        clean.push_str(piece.get(start..).unwrap_or_default());
    }
    clean
}

/// A file of `key = value` lines, such as `.npmrc` or cargo's `config.toml`, without its credentials.
pub fn configuration(text: &str) -> String {
    let is_harmless = |line: &&str| {
        let is_comment = line.trim_start().starts_with(['#', ';']);
        // An inline table has several keys on a line.
        let mut keys = line.rsplit('=').skip(1).filter_map(|before| before.split_whitespace().last());
        !is_comment && !keys.any(names_secret)
    };
    text.lines().filter(is_harmless).map(|line| addresses(line) + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registries_stay_and_their_credentials_go() {
        let given = "registry=https://me:p@ss@registry.test/a@b\n//registry.test/:_authToken=t\n# old: t\n\
            [registries]\nx = { index = \"i\", token = \"t\" }\ninit-author-name=A\nu = ssh://git@host.test/r\n";
        let kept = "registry=https://registry.test/a@b\n[registries]\ninit-author-name=A\nu = ssh://git@host.test/r\n";
        assert_eq!(configuration(given), kept);
    }
}
