//! SHA-256, its HMAC, and Ed25519 signing.
//!
//! On Linux they are ring's, which are faster. ring needs a C compiler for its target, so elsewhere they are
//! RustCrypto's and dalek's.

#[cfg(not(target_os = "linux"))]
pub(super) use self::portable::{Context, Mac, Signer};
#[cfg(target_os = "linux")]
pub(super) use self::with_ring::{Context, Mac, Signer};

#[cfg(target_os = "linux")]
mod with_ring {
    use ring::signature::{Ed25519KeyPair, KeyPair};
    use ring::{digest, hmac};

    #[derive(Clone)]
    pub(crate) struct Context(digest::Context);

    impl Context {
        pub(crate) fn new() -> Self {
            Self(digest::Context::new(&digest::SHA256))
        }

        pub(crate) fn update(&mut self, bytes: &[u8]) {
            self.0.update(bytes);
        }

        pub(crate) fn finish(self) -> impl AsRef<[u8]> {
            self.0.finish()
        }
    }

    #[derive(Clone)]
    pub(crate) struct Mac(hmac::Key);

    impl Mac {
        pub(crate) fn new(key: &[u8; 32]) -> Self {
            Self(hmac::Key::new(hmac::HMAC_SHA256, key))
        }

        pub(crate) fn sign(&self, message: &[u8]) -> impl AsRef<[u8]> + use<> {
            hmac::sign(&self.0, message)
        }

        pub(crate) fn has_signed(&self, message: &[u8], tag: &[u8]) -> bool {
            hmac::verify(&self.0, message, tag).is_ok()
        }
    }

    /// ring refuses only a seed of another length. If it ever did, no head would verify.
    pub(crate) struct Signer(Option<Ed25519KeyPair>);

    impl Signer {
        pub(crate) fn new(seed: &[u8; 32]) -> Self {
            Self(Ed25519KeyPair::from_seed_unchecked(seed).ok())
        }

        pub(crate) fn public(&self) -> [u8; 32] {
            self.0.as_ref().and_then(|pair| pair.public_key().as_ref().try_into().ok()).unwrap_or([0; 32])
        }

        pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
            self.0.as_ref().and_then(|pair| pair.sign(message).as_ref().try_into().ok()).unwrap_or([0; 64])
        }
    }
}

#[cfg(any(test, not(target_os = "linux")))]
mod portable {
    use ed25519_dalek::{Signer as _, SigningKey};
    use hmac::{Hmac, KeyInit, Mac as _};
    use sha2::{Digest, Sha256};

    #[derive(Clone)]
    pub(crate) struct Context(Sha256);

    impl Context {
        pub(crate) fn new() -> Self {
            Self(Sha256::new())
        }

        pub(crate) fn update(&mut self, bytes: &[u8]) {
            self.0.update(bytes);
        }

        pub(crate) fn finish(self) -> impl AsRef<[u8]> {
            self.0.finalize()
        }
    }

    #[derive(Clone)]
    pub(crate) struct Mac(Hmac<Sha256>);

    impl Mac {
        pub(crate) fn new(key: &[u8; 32]) -> Self {
            // HMAC fills a short key up with zeros, and this constructor of a whole block cannot fail.
            let block: [u8; 64] = std::array::from_fn(|index| key.get(index).copied().unwrap_or(0));
            Self(Hmac::new(&block.into()))
        }

        pub(crate) fn sign(&self, message: &[u8]) -> impl AsRef<[u8]> + use<> {
            self.0.clone().chain_update(message).finalize().into_bytes()
        }

        pub(crate) fn has_signed(&self, message: &[u8], tag: &[u8]) -> bool {
            self.0.clone().chain_update(message).verify_slice(tag).is_ok()
        }
    }

    pub(crate) struct Signer(SigningKey);

    impl Signer {
        pub(crate) fn new(seed: &[u8; 32]) -> Self {
            Self(SigningKey::from_bytes(seed))
        }

        pub(crate) fn public(&self) -> [u8; 32] {
            self.0.verifying_key().to_bytes()
        }

        pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
            self.0.sign(message).to_bytes()
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::{portable, with_ring};

    #[test]
    fn a_log_from_one_system_verifies_on_the_other() {
        let (key, message) = (std::array::from_fn(|index| index as u8), [7; 200]);
        let (mut one, mut other) = (with_ring::Context::new(), portable::Context::new());
        one.update(&message);
        other.update(&message);
        assert_eq!(one.finish().as_ref(), other.finish().as_ref());
        let (one, other) = (with_ring::Mac::new(&key), portable::Mac::new(&key));
        assert!(one.has_signed(&message, other.sign(&message).as_ref()));
        assert!(other.has_signed(&message, one.sign(&message).as_ref()));
        assert!(!other.has_signed(b"another", one.sign(&message).as_ref()));
        let (one, other) = (with_ring::Signer::new(&key), portable::Signer::new(&key));
        assert_eq!((one.public(), one.sign(&message)), (other.public(), other.sign(&message)));
    }
}
