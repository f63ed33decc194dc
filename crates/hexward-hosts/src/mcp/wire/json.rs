//! Parsing JSON while watching for what parsers disagree on.

use std::cell::OnceCell;
use std::fmt;

use hexward_core::text::shortened;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

pub struct Parsed {
    /// Of a repeated key, the last counts.
    pub value: Value,
    pub repeated_key: Option<String>,
}

pub fn parse(text: &str) -> serde_json::Result<Parsed> {
    let repeated_key = OnceCell::new();
    let mut parser = serde_json::Deserializer::from_str(text);
    let value = DuplicateKeyFinder(&repeated_key).deserialize(&mut parser)?;
    parser.end()?;
    Ok(Parsed { value, repeated_key: repeated_key.into_inner() })
}

#[derive(Clone, Copy)]
struct DuplicateKeyFinder<'a>(&'a OnceCell<String>);

impl<'de> DeserializeSeed<'de> for DuplicateKeyFinder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for DuplicateKeyFinder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| source.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = source.next_key::<String>()? {
            if fields.contains_key(&key) {
                self.0.get_or_init(|| shortened(&key, 60).into_owned());
            }
            fields.insert(key, source.next_value_seed(self)?);
        }
        Ok(fields.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_repeats_however_it_is_spelled_and_at_any_depth() {
        assert_eq!(parse(r#"[{"a": {"name": 1, "n\u0061me": 2}}]"#).unwrap().repeated_key.unwrap(), "name");
        assert_eq!(parse(r#"{"a": {"a": 1}, "b": {"a": 2}}"#).unwrap().repeated_key, None);
    }
}
