//! The service's storage, from the options or else the environment.

use std::path::PathBuf;

use hexward::Places;
use hexward_cli::failure::Failure;
use hexward_cli::service_args::StorageArgs;
use hexward_serve::{Registry, Storage};

pub const DATABASE_VARIABLE: &str = "HEXWARD_DATABASE_URL";

pub fn open(args: StorageArgs) -> Result<Registry, Failure> {
    let operator = Places::current()?;
    let storage = locate(args, &operator);
    Ok(Registry::open(operator, &storage)?)
}

pub fn locate(args: StorageArgs, places: &Places) -> Storage {
    let mut storage = Storage::default();
    storage.database =
        args.database.or_else(|| Some(places.var(DATABASE_VARIABLE)?.to_string_lossy().into()));
    storage.audit_key = args.audit_key.or_else(|| places.var("HEXWARD_AUDIT_KEY_FILE").map(PathBuf::from));
    storage
}
