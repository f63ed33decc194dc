//! What may pass between a command and the user's signing keys.

/// How a binary list of revoked SSH keys begins.
const REVOCATION_LIST: &[u8] = b"SSHKRL\n\0";

/// `commit` or `tag`, if this is such an object as git hands it over for signing.
///
/// A signature on anything else could pass for a release file's, a message's or a login's.
pub fn object_kind(object: &[u8]) -> Option<&'static str> {
    let is_id =
        |text: &str| matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let text = String::from_utf8_lossy(object);
    let (header, _message) = text.split_once("\n\n").filter(|_| !object.contains(&0))?;
    // A line that starts with a space continues the one before it.
    let fields = header.split('\n').filter(|line| !line.starts_with(' ')).map(|line| line.split_once(' '));
    let mut fields: Vec<(&str, &str)> = fields.collect::<Option<_>>()?;
    if fields.first()?.0 == "tree" {
        fields.retain(|(name, value)| !(*name == "parent" && is_id(value)));
    }
    match fields.as_slice() {
        [("tree", id), ("author", _), ("committer", _), ..] if is_id(id) => Some("commit"),
        [("object", id), ("type", _), ("tag", _), ("tagger", _)] if is_id(id) => Some("tag"),
        _ => None,
    }
}

/// The part of a list of SSH keys that is one. A repository's configuration could name any file as the list.
pub fn public_keys(list: &[u8]) -> Vec<u8> {
    if list.starts_with(REVOCATION_LIST) {
        return list.into();
    }
    let has_key = |line: &&str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        let is_type = |word: &str| ["ssh-", "ecdsa-", "sk-"].iter().any(|start| word.starts_with(start));
        words.windows(2).any(|pair| matches!(pair, [kind, key] if is_type(kind) && key.starts_with("AAAA")))
    };
    String::from_utf8_lossy(list).split_inclusive('\n').filter(has_key).collect::<String>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commits_and_tags_are_objects() {
        let kind = |text: &str| object_kind(text.replace("ID", &"a1".repeat(20)).as_bytes());
        let people = "author A <a> 1 +0000\ncommitter C <c> 1 +0000";
        assert_eq!(kind(&format!("tree ID\n{people}\n\n")), Some("commit"));
        assert_eq!(
            kind(&format!("tree ID\nparent ID\nparent ID\n{people}\nmergetag x\n \n y\n\nm\n")),
            Some("commit")
        );
        assert_eq!(kind("object ID\ntype commit\ntag v1\ntagger T <t> 1 +0000\n\nv1\n"), Some("tag"));
        for other in ["", "Origin: Debian\n\n", "tree ID\n\n", "certificate version 0.1\n\n"] {
            assert_eq!(kind(other), None, "{other}");
        }
        assert_eq!(kind(&format!("tree x\n{people}\n\n")), None);
        assert_eq!(kind(&format!("tree ID\n{people}\n\nPK\0")), None);
    }

    #[test]
    fn a_list_of_keys_shows_nothing_else() {
        let signer = "me@example.com namespaces=\"git\" ssh-ed25519 AAAAC3Nz\n";
        assert_eq!(public_keys(format!("password\n{signer}b3BlbnNzaC1r\n").as_bytes()), signer.as_bytes());
    }
}
