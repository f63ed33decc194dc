//! One key: where it stands, what it holds, and what trust makes of it.

use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::Value;

/// What a key does to an agent's freedom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It only tightens, so it applies from any file, and from both versions of a changed one.
    Restriction,
    /// It loosens. It waits in an unpinned project file; of a changed file, only what both versions hold applies.
    Grant,
    /// It waits as a grant does, but taking it away loosens too: what only the pinned version holds still
    /// applies, in a section that [`is_superseded`](crate::Section::is_superseded).
    Guard,
    /// Its value may tighten or loosen. It is always passed on, and the layer applies a value that is not
    /// [`trusted`](crate::Section::is_trusted) only if it is the stricter.
    Ranked,
    /// A key that hexward knows and does not honour.
    Ignored,
}

/// A key with everything below it. `T` both reads its value and describes it in the JSON Schema.
#[derive(Debug)]
pub struct Key<T = Value> {
    /// From the top of the file, joined by dots.
    pub path: &'static str,
    pub(crate) role: Role,
    pub(crate) in_claude_files: bool,
    pub(crate) personal: bool,
    pub(super) description: &'static str,
    pub(super) schema: fn(&mut SchemaGenerator) -> Schema,
    pub(super) keywords: Option<fn() -> Value>,
    value: PhantomData<fn() -> T>,
}

impl<T: JsonSchema> Key<T> {
    /// A key of hexward's own files.
    pub(super) const fn new(path: &'static str, role: Role) -> Self {
        Self {
            path,
            role,
            in_claude_files: false,
            personal: false,
            description: "",
            schema: SchemaGenerator::subschema_for::<T>,
            keywords: None,
            value: PhantomData,
        }
    }
}

impl<T> Key<T> {
    /// It is read from Claude Code's files as well.
    pub(super) const fn also_claude(self) -> Self {
        Self { in_claude_files: true, ..self }
    }

    /// It is never taken from a project's file, pinned or not.
    pub(super) const fn personal(self) -> Self {
        Self { personal: true, ..self }
    }

    pub(super) const fn described(self, description: &'static str) -> Self {
        Self { description, ..self }
    }

    /// Adds to its schema what the type cannot say, such as a `default`.
    pub const fn with_keywords(self, keywords: fn() -> Value) -> Self {
        Self { keywords: Some(keywords), ..self }
    }

    /// The same key, whose value is read as it stands.
    pub const fn untyped(self) -> Key {
        self.cast()
    }

    const fn cast<U>(self) -> Key<U> {
        let Self { path, role, in_claude_files, personal, description, schema, keywords, value: _ } = self;
        Key { path, role, in_claude_files, personal, description, schema, keywords, value: PhantomData }
    }
}

impl Key {
    /// The same key, with a type that only a higher layer knows.
    pub const fn holding<T: JsonSchema>(self) -> Key<T> {
        Key { schema: SchemaGenerator::subschema_for::<T>, ..self.cast() }
    }
}

impl<T> Clone for Key<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Key<T> {}

impl<T, U> PartialEq<Key<U>> for Key<T> {
    fn eq(&self, other: &Key<U>) -> bool {
        self.path == other.path
    }
}

impl<T> fmt::Display for Key<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.path)
    }
}

/// Declares a module's keys: a typed constant for each, and the table `KEYS` of all. A key's comment is its
/// description in the JSON Schema.
macro_rules! keys {
    ($($(#[doc = $doc:literal])+ $name:ident: $type:ty = $key:expr;)+) => {
        $($(#[doc = $doc])+ pub const $name: Key<$type> = $key.described(concat!($($doc),+));)+

        pub(super) const KEYS: &[Key] = &[$($name.untyped()),+];
    };
}

pub(super) use keys;
