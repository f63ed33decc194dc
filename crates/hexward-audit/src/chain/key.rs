//! One secret, used two ways: Ed25519 signatures that anyone can check, and HMAC seals that only its holder
//! can. A seal costs a fiftieth of a signature, so every record carries one.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use ring::hmac::{self, HMAC_SHA256};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::digest::{Digest, array_of, deserialize_hex, from_lower_hex};
use crate::AuditError;

/// What a seal is for. Each purpose has a key of its own, so one kind of seal never passes as another.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Record,
    Head,
}

#[derive(Clone)]
pub(crate) struct SecretKey {
    record_seal: hmac::Key,
    head_seal: hmac::Key,
    signing: Arc<Ed25519KeyPair>,
    /// The key before this one, for as long as a rotation is under way.
    retiring: Option<Arc<Self>>,
}

impl SecretKey {
    pub(crate) fn from_seed(seed: [u8; 32]) -> Option<Self> {
        let root = hmac::Key::new(HMAC_SHA256, &seed);
        let derive = |label: &[u8]| hmac::Key::new(HMAC_SHA256, hmac::sign(&root, label).as_ref());
        Some(Self {
            record_seal: derive(b"hexward audit 1 record seal"),
            head_seal: derive(b"hexward audit 1 head seal"),
            signing: Ed25519KeyPair::from_seed_unchecked(&seed).ok()?.into(),
            retiring: None,
        })
    }

    pub(crate) fn replacing(self, retiring: Option<Self>) -> Self {
        Self { retiring: retiring.map(Arc::new), ..self }
    }

    pub(crate) fn retiring(&self) -> Option<&Self> {
        self.retiring.as_deref()
    }

    pub(crate) fn public(&self) -> PublicKey {
        PublicKey(array_of(self.signing.public_key().as_ref()))
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Signature {
        Signature(array_of(self.signing.sign(message).as_ref()))
    }

    pub(crate) fn seal(&self, purpose: Purpose, content: &Digest) -> Digest {
        Digest(array_of(hmac::sign(self.sealing(purpose), &content.0).as_ref()))
    }

    pub(crate) fn has_sealed(&self, purpose: Purpose, content: &Digest, seal: &Digest) -> bool {
        hmac::verify(self.sealing(purpose), &content.0, &seal.0).is_ok()
    }

    fn sealing(&self, purpose: Purpose) -> &hmac::Key {
        match purpose {
            Purpose::Record => &self.record_seal,
            Purpose::Head => &self.head_seal,
        }
    }
}

/// The Ed25519 key that checks heads and bundles. It is written and parsed as 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    pub(crate) fn has_signed(&self, message: &[u8], signature: &Signature) -> bool {
        UnparsedPublicKey::new(&ED25519, &self.0).verify(message, &signature.0).is_ok()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Digest(self.0).fmt(out)
    }
}

impl FromStr for PublicKey {
    type Err = AuditError;

    fn from_str(text: &str) -> Result<Self, AuditError> {
        from_lower_hex(text.trim().to_ascii_lowercase().as_bytes()).map(Self).ok_or(AuditError::NotAPublicKey)
    }
}

impl Serialize for PublicKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for PublicKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_hex(deserializer).map(Self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signature([u8; 64]);

impl Serialize for Signature {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(self.0))
    }
}

impl<'de> Deserialize<'de> for Signature {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_hex(deserializer).map(Self)
    }
}
