//! Tenants, tokens, sessions and approvals, in files or in PostgreSQL.
//!
//! Every object is a JSON text with a revision, and is found only through its tenant's name. So no route can
//! hand out another tenant's object by forgetting a comparison.

mod files;
mod postgres;

use std::any::Any;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(crate) use files::{Files, private_folder, write_file};
pub use postgres::migrate;
pub(crate) use postgres::{Chains, Postgres};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::model::{
    Alert, Approval, KeptAnswer, OperatorToken, OutputChunk, Run, Session, SpentKey, Tenant, Token, is_name,
};

/// A kind of stored object.
pub(crate) trait Object: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The name of its table or folder.
    const KIND: &'static str;

    fn id(&self) -> &str;
}

macro_rules! objects {
    ($($type:ty: $kind:literal by $($field:ident).+;)*) => {$(
        impl Object for $type {
            const KIND: &'static str = $kind;

            fn id(&self) -> &str {
                self.$($field).+.as_str()
            }
        }
    )*};
}

objects! {
    Tenant: "tenants" by name;
    Token: "tokens" by info.id;
    OperatorToken: "operators" by token.info.id;
    Session: "sessions" by id;
    Approval: "approvals" by id;
    Run: "runs" by id;
    Alert: "alerts" by id;
    OutputChunk: "run_output" by id;
    SpentKey: "spent_keys" by id;
    KeptAnswer: "kept_answers" by id;
}

/// Where an object is. Its parts are safe as files' names.
#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    kind: &'static str,
    tenant: &'a str,
    id: &'a str,
}

impl<'a> Key<'a> {
    fn of<T: Object>(tenant: &'a str, id: &'a str) -> Option<Self> {
        (is_name(tenant) && is_name(id)).then_some(Self { kind: T::KIND, tenant, id })
    }
}

#[derive(Clone)]
pub(crate) struct Row {
    revision: i64,
    body: Arc<str>,
    /// Shared by the copies that a cache hands out, so that the body is read once.
    object: Arc<OnceLock<Arc<dyn Any + Send + Sync>>>,
}

impl Row {
    fn new(revision: i64, body: &str) -> Self {
        Self { revision, body: body.into(), object: Arc::default() }
    }
}

pub(crate) trait Backend: Send + Sync {
    fn get(&self, key: Key<'_>) -> Result<Option<Row>, Error>;
    /// Stores the next revision if the present one is `over`, where 0 stands for none.
    fn put(&self, key: Key<'_>, over: i64, body: &str) -> Result<bool, Error>;
    fn remove(&self, key: Key<'_>) -> Result<(), Error>;
    /// In the order of their ids.
    fn list(&self, kind: &'static str, tenant: &str) -> Result<Vec<Row>, Error>;
    fn trim(&self, kind: &'static str, tenant: &str, age: Duration, bytes: u64) -> Result<(), Error>;
    fn tenant_names(&self) -> Result<Vec<String>, Error>;
    fn ping(&self) -> Result<(), Error>;
}

#[derive(Clone)]
pub(crate) struct Store(pub(crate) Arc<dyn Backend>);

impl Store {
    pub(crate) fn get<T: Object>(&self, tenant: &str, id: &str) -> Result<Option<T>, Error> {
        Ok(self.get_with_revision(tenant, id)?.map(|(object, _)| object))
    }

    pub(crate) fn get_with_revision<T: Object>(
        &self,
        tenant: &str,
        id: &str,
    ) -> Result<Option<(T, i64)>, Error> {
        Ok(self.get_shared(tenant, id)?.map(|(object, revision)| (Arc::unwrap_or_clone(object), revision)))
    }

    /// The same without a copy, for an object that is only looked at.
    pub(crate) fn get_shared<T: Object>(
        &self,
        tenant: &str,
        id: &str,
    ) -> Result<Option<(Arc<T>, i64)>, Error> {
        let Some(key) = Key::of::<T>(tenant, id) else { return Ok(None) };
        let Some(row) = self.0.get(key)? else { return Ok(None) };
        let known = row.object.get().and_then(|object| Arc::clone(object).downcast().ok());
        let object: Arc<T> = known.map_or_else(|| parse(&row).map(Arc::new), Ok)?;
        row.object.get_or_init(|| object.clone());
        Ok(Some((object, row.revision)))
    }

    /// False if there is one with this id already.
    pub(crate) fn insert<T: Object>(&self, tenant: &str, object: &T) -> Result<bool, Error> {
        self.put(tenant, object, 0)
    }

    /// Changes an object as if nobody else were at it, on any replica. `change` may be called again.
    pub(crate) fn update<T: Object, E: From<Error>>(
        &self,
        tenant: &str,
        id: &str,
        mut change: impl FnMut(T) -> Result<T, E>,
    ) -> Result<Option<T>, E> {
        while let Some((object, revision)) = self.get_with_revision(tenant, id)? {
            let changed = change(object)?;
            if self.put(tenant, &changed, revision)? {
                return Ok(Some(changed));
            }
        }
        Ok(None)
    }

    /// False if somebody else has changed the object since it had this revision.
    pub(crate) fn put<T: Object>(&self, tenant: &str, object: &T, over: i64) -> Result<bool, Error> {
        let advice = "use 1 to 64 letters, digits, '-', '_' and '.', starting with a letter or digit";
        let key = Key::of::<T>(tenant, object.id())
            .ok_or_else(|| Error::Invalid(format!("{:?} cannot be a name: {advice}", object.id())))?;
        let body = serde_json::to_string(object).map_err(|error| Error::Invalid(error.to_string()))?;
        self.0.put(key, over, &body)
    }

    pub(crate) fn remove<T: Object>(&self, tenant: &str, id: &str) -> Result<(), Error> {
        Key::of::<T>(tenant, id).map_or(Ok(()), |key| self.0.remove(key))
    }

    /// Removes, unread, those that were last written over `age` ago, and the oldest beyond `bytes` in all. Their table
    /// needs the column `written_at`.
    pub(crate) fn trim<T: Object>(&self, tenant: &str, age: Duration, bytes: u64) -> Result<(), Error> {
        if is_name(tenant) { self.0.trim(T::KIND, tenant, age, bytes) } else { Ok(()) }
    }

    pub(crate) fn list<T: Object>(&self, tenant: &str) -> Result<Vec<T>, Error> {
        let rows = if is_name(tenant) { self.0.list(T::KIND, tenant)? } else { Vec::new() };
        rows.iter().map(parse).collect()
    }
}

fn parse<T: Object>(row: &Row) -> Result<T, Error> {
    serde_json::from_str(&row.body).map_err(|error| {
        Error::Format(format!(
            "one of the stored {} cannot be read: {error}; restore it from a backup",
            T::KIND
        ))
    })
}
