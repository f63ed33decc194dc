//! The tools that settings describe.

use hexward_core::analysis::Tools;

use crate::keys::tools::{Description, TOOLS};
use crate::{Settings, SettingsError};

/// The built-in programs, with those under `tools`. A file of higher rank describes a tool anew.
pub(crate) fn tools(settings: &Settings) -> Result<Tools, SettingsError> {
    let mut tools = Tools::new();
    for section in settings.sections(TOOLS)? {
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
