//! The tools that settings describe.

use std::collections::BTreeMap;

use hexward_core::analysis::Tools;
use serde::Deserialize;

use crate::{Settings, SettingsError};

#[derive(Deserialize)]
#[serde(untagged, expecting = "a line such as \"reads args read...\", or a list of lines")]
enum Description {
    Line(String),
    Lines(Vec<String>),
}

/// The built-in programs, with those under `tools`. A file of higher rank describes a tool anew.
pub(crate) fn tools(settings: &Settings) -> Result<Tools, SettingsError> {
    let mut tools = Tools::new();
    for section in settings.sections::<BTreeMap<String, Description>>("tools")? {
        for (name, description) in &section.value {
            let described = match description {
                Description::Line(line) => tools.describe(name, line),
                Description::Lines(lines) => tools.describe(name, &lines.join("\n")),
            };
            described.map_err(|problem| section.error(name, problem))?;
        }
    }
    Ok(tools)
}
