//! One secret, used two ways: Ed25519 signatures that anyone can check, and HMAC seals that only its holder
//! can. A seal costs a fiftieth of a signature, so every record carries one.

use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::digest::{Digest, deserialize_hex, from_lower_hex};
use super::sha256::Mac;
use crate::audit::AuditError;

/// What a seal is for. Each purpose has a key of its own, so one kind of seal never passes as another.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Record,
    Head,
}

#[derive(Clone)]
pub(crate) struct SecretKey {
    seed: [u8; 32],
    record_seal: Mac,
    head_seal: Mac,
    /// Deriving it costs as much as a signature, and readers never need it.
    signing: OnceLock<SigningKey>,
}

impl SecretKey {
    pub(crate) fn from_seed(seed: [u8; 32]) -> Self {
        let root = Mac::new(&seed);
        let derive = |label: &[u8]| Mac::new(&Digest::from_slice(root.sign(label).as_ref()).0);
        Self {
            seed,
            record_seal: derive(b"hexward audit 1 record seal"),
            head_seal: derive(b"hexward audit 1 head seal"),
            signing: OnceLock::new(),
        }
    }

    pub(crate) fn public(&self) -> PublicKey {
        PublicKey(self.signing().verifying_key().to_bytes())
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Signature {
        Signature(self.signing().sign(message).to_bytes())
    }

    pub(crate) fn seal(&self, purpose: Purpose, content: &Digest) -> Digest {
        Digest::from_slice(self.sealing(purpose).sign(&content.0).as_ref())
    }

    pub(crate) fn has_sealed(&self, purpose: Purpose, content: &Digest, seal: &Digest) -> bool {
        self.sealing(purpose).has_signed(&content.0, &seal.0)
    }

    fn signing(&self) -> &SigningKey {
        self.signing.get_or_init(|| SigningKey::from_bytes(&self.seed))
    }

    fn sealing(&self, purpose: Purpose) -> &Mac {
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
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        VerifyingKey::from_bytes(&self.0).is_ok_and(|key| key.verify_strict(message, &signature).is_ok())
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
