//! Writes JSON straight out while it has nothing to redact, which spares building a tree of values to search.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{CharEscape, CompactFormatter, Formatter, Serializer};

use super::{Redactor, assignment};

impl Redactor {
    /// The value as JSON, if [`value`](Self::value) would change nothing in it, no string is longer than `longest`,
    /// and it nests no deeper than `deepest`.
    pub fn json_if_clean(&self, value: &impl Serialize, longest: usize, deepest: usize) -> Option<String> {
        let (string, key) = (String::with_capacity(256), String::with_capacity(32));
        let inspector =
            Inspector { redactor: self, longest, depth_left: deepest, string, key, place: Place::Other };
        let mut json = Vec::with_capacity(1 << 10);
        value.serialize(&mut Serializer::with_formatter(&mut json, inspector)).ok()?;
        String::from_utf8(json).ok()
    }
}

struct Inspector<'a> {
    redactor: &'a Redactor,
    longest: usize,
    depth_left: usize,
    /// The one that is being written, without its escapes.
    string: String,
    key: String,
    place: Place,
}

/// What the next string is.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Key,
    Field,
    Other,
}

fn ensure(holds: bool) -> io::Result<()> {
    holds.then_some(()).ok_or_else(|| io::ErrorKind::InvalidData.into())
}

impl Inspector<'_> {
    fn extend(&mut self, text: &str) -> io::Result<()> {
        ensure(self.string.len() + text.len() <= self.longest).map(|()| self.string.push_str(text))
    }

    fn descend(&mut self) -> io::Result<()> {
        ensure(self.depth_left > 0).map(|()| self.depth_left -= 1)
    }
}

impl Formatter for Inspector<'_> {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        self.extend(fragment).and_then(|()| out.write_all(fragment.as_bytes()))
    }

    fn write_char_escape<W: ?Sized + Write>(&mut self, out: &mut W, escape: CharEscape) -> io::Result<()> {
        let byte = match escape {
            CharEscape::Quote => b'"',
            CharEscape::ReverseSolidus => b'\\',
            CharEscape::Solidus => b'/',
            CharEscape::Backspace => 0x08,
            CharEscape::FormFeed => 0x0c,
            CharEscape::LineFeed => b'\n',
            CharEscape::CarriageReturn => b'\r',
            CharEscape::Tab => b'\t',
            CharEscape::AsciiControl(byte) => byte,
        };
        self.extend(char::from(byte).encode_utf8(&mut [0; 2]))?;
        CompactFormatter.write_char_escape(out, escape)
    }

    fn end_string<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        ensure(matches!(self.redactor.text(&self.string), Cow::Borrowed(_)))?;
        match self.place {
            Place::Key => self.key.clone_from(&self.string),
            Place::Field => ensure(!assignment::is_secret_field(&self.key, &self.string))?,
            Place::Other => {}
        }
        self.string.clear();
        CompactFormatter.end_string(out)
    }

    fn begin_array<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.descend().and_then(|()| CompactFormatter.begin_array(out))
    }

    fn begin_array_value<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.place = Place::Other;
        CompactFormatter.begin_array_value(out, first)
    }

    fn end_array<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth_left += 1;
        CompactFormatter.end_array(out)
    }

    fn begin_object<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.descend().and_then(|()| CompactFormatter.begin_object(out))
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.place = Place::Key;
        CompactFormatter.begin_object_key(out, first)
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.place = Place::Field;
        CompactFormatter.begin_object_value(out)
    }

    fn end_object<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth_left += 1;
        CompactFormatter.end_object(out)
    }

    /// Its strings would pass unseen.
    fn write_raw_fragment<W: ?Sized + Write>(&mut self, _: &mut W, _: &str) -> io::Result<()> {
        ensure(false)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let piece = prop::sample::select(vec![
            "",
            "ls",
            "password",
            "api_key",
            "=",
            ": ",
            " ",
            "\"",
            "\\",
            "\n",
            "\t",
            "\u{1}",
            "é",
            "Xk29fjQ8zLp3Vw71mB",
            "open\n\"sesame",
            "https://ann:",
            "@example.com",
        ]);
        let text = prop::collection::vec(piece, 0..4).prop_map(|pieces| pieces.concat()).boxed();
        let leaf = prop_oneof![Just(Value::Null), Just(json!(7)), text.clone().prop_map(Value::from)];
        leaf.prop_recursive(3, 12, 3, move |inner| {
            let fields =
                prop::collection::vec((text.clone(), inner.clone()), 0..3).prop_map(Value::from_iter);
            prop_oneof![fields, prop::collection::vec(inner, 0..3).prop_map(Value::from)]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(5000))]

        #[test]
        fn json_is_clean_exactly_if_redacting_it_changes_nothing(value in any_json()) {
            let (redactor, mut redacted) = (Redactor::new().with_values(["open\n\"sesame"]), value.clone());
            redactor.value(&mut redacted);
            let expected = (redacted == value).then(|| value.to_string());
            prop_assert_eq!(redactor.json_if_clean(&value, 100, 10), expected);
        }
    }

    #[test]
    fn a_secret_field_a_long_string_and_deep_nesting_are_not_clean() {
        let is_clean = |value: Value| Redactor::new().json_if_clean(&value, 20, 2).is_some();
        assert!(is_clean(json!({"a": ["x".repeat(20)], "b": {"password": 1}})));
        assert!(!is_clean(json!({"password": "Xk29fjQ8zLp3"})));
        assert!(!is_clean(json!(["x\n".repeat(11)])));
        assert!(!is_clean(json!({"a": [[]]})));
    }
}
