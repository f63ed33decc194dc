//! SHA-256 values, written as lower-case hex.

use std::fmt;

use hexward_env::Sha256;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A hash, a seal or a chain's random origin.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default)]
pub(crate) struct Digest(pub(crate) [u8; 32]);

impl Digest {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes))
    }

    pub(crate) fn from_hex(text: &[u8]) -> Option<Self> {
        from_lower_hex(text).map(Self)
    }
}

/// ring gives its results, whose lengths are fixed, as slices.
pub(super) fn array_of<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or_default())
}

/// Upper case is refused: with two spellings of one value, a changed byte could go unnoticed.
pub(super) fn from_lower_hex<const N: usize>(text: &[u8]) -> Option<[u8; N]> {
    // Without branches, since verifying spends a third of its time here.
    let nibble = |digit: u8| (digit & 0x0f) + 9 * (digit >> 6);
    let valid =
        text.iter().fold(true, |all, digit| all & (digit.is_ascii_digit() | matches!(digit, b'a'..=b'f')));
    if !valid || text.len() != 2 * N {
        return None;
    }
    let mut bytes = [0; N];
    for (byte, [high, low]) in bytes.iter_mut().zip(text.as_chunks().0) {
        *byte = nibble(*high) << 4 | nibble(*low);
    }
    Some(bytes)
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = [0; 64];
        hex::encode_to_slice(self.0, &mut text).map_err(|_| fmt::Error)?;
        out.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_hex(deserializer).map(Self)
    }
}

pub(super) fn deserialize_hex<'de, D: Deserializer<'de>, const N: usize>(
    from: D,
) -> Result<[u8; N], D::Error> {
    from_lower_hex(String::deserialize(from)?.as_bytes())
        .ok_or_else(|| serde::de::Error::custom(format_args!("expected {} hex digits", 2 * N)))
}
