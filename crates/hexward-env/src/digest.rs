//! SHA-256, for naming things by their content.

use ring::digest::{Context, SHA256};

/// A digest in the making.
#[derive(Clone)]
pub struct Sha256(Context);

impl Default for Sha256 {
    fn default() -> Self {
        Self(Context::new(&SHA256))
    }
}

impl Sha256 {
    /// Of content that is given at once.
    pub fn digest(content: impl AsRef<[u8]>) -> [u8; 32] {
        Self::starting_with(content).finish()
    }

    /// Of content that comes in pieces.
    pub fn starting_with(piece: impl AsRef<[u8]>) -> Self {
        let mut hasher = Self::default();
        hasher.update(piece);
        hasher
    }

    /// Adds the next piece.
    pub fn update(&mut self, piece: impl AsRef<[u8]>) {
        self.0.update(piece.as_ref());
    }

    /// The digest of all pieces.
    pub fn finish(self) -> [u8; 32] {
        self.0.finish().as_ref().first_chunk().copied().unwrap_or_default()
    }
}

/// The digest in lower-case hex.
pub fn sha256(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}
