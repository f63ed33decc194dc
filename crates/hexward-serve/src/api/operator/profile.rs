//! A change to a tenant's profile. It follows the fields of `Profile`, so that a new one needs nothing here.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::model::{Profile, Quotas};
use crate::problem::Problem;

/// Some fields of a profile. Each replaces the old one, except that `quotas` may name only some of its own.
#[derive(Deserialize)]
pub(super) struct ProfileChange(Map<String, Value>);

impl ProfileChange {
    pub(super) fn applied_to(self, profile: &Profile) -> Result<Profile, Problem> {
        let mut fields = serde_json::to_value(profile).map_err(|_| Problem::fault())?;
        replace(&mut fields, self.0);
        let changed: Profile = serde_json::from_value(fields).map_err(|error| {
            Problem::bad_request(format!("the profile cannot be used: {error}; /openapi.json describes it"))
        })?;
        if let Some(folder) =
            changed.worktrees.iter().find(|folder| !(folder.is_absolute() && folder.is_dir()))
        {
            return Err(Problem::bad_request(format!(
                "{} is not the absolute path of a folder; make the worktree on the replicas first",
                folder.display()
            )));
        }
        Ok(changed)
    }
}

/// The route has refused unknown names.
fn replace(fields: &mut Value, changes: Map<String, Value>) {
    for (name, value) in changes {
        match (fields.get_mut(&name), value) {
            (Some(quotas), Value::Object(some)) if name == "quotas" => replace(quotas, some),
            (Some(field), value) => *field = value,
            (None, _) => {}
        }
    }
}

impl JsonSchema for ProfileChange {
    fn schema_name() -> Cow<'static, str> {
        "ProfileChange".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let [mut profile, quotas] =
            [Profile::json_schema(generator), Quotas::json_schema(generator)].map(partial);
        if let Some(field) = profile.pointer_mut("/properties/quotas") {
            *field = quotas.into();
        }
        profile.insert("description".into(), "Fields of a profile. What is left out stays as it is.".into());
        profile
    }
}

/// Without defaults, which a generated client would send in place of what was left out.
fn partial(mut schema: Schema) -> Schema {
    schema.remove("required");
    schema.insert("additionalProperties".into(), false.into());
    for field in
        schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut)
    {
        field.as_object_mut().map(|field| field.shift_remove("default"));
    }
    schema
}
