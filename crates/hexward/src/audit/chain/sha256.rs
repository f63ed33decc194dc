//! SHA-256 and its HMAC.
//!
//! On Linux they are ring's, which is faster where the processor has no instructions for them. ring needs a C
//! compiler for its target, so elsewhere they are RustCrypto's.

#[cfg(not(target_os = "linux"))]
pub(super) use self::portable::{Context, Mac};
#[cfg(target_os = "linux")]
pub(super) use self::with_ring::{Context, Mac};

#[cfg(target_os = "linux")]
mod with_ring {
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
}

#[cfg(any(test, not(target_os = "linux")))]
mod portable {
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
    }
}
