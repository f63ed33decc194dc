//! How a value is spelled inside JSON and URLs.

pub(crate) fn json_escaped(value: &str) -> String {
    let mut quoted = serde_json::Value::from(value).to_string();
    quoted.pop();
    quoted.split_off(1)
}

pub(crate) fn percent_encoded(value: &str) -> String {
    let spell = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    value.bytes().map(spell).collect()
}
