//! Deciding real commands, through `hexward check --batch`. No command here is ever run by hexward.
#![cfg(test)]

mod allow_rules;
mod built_in;
mod cases;
mod classifier;
mod databases;
mod deny_rules;
mod files;
mod limits;
mod project;
mod properties;
mod rules_as_typed;
mod tools;
mod undo;
mod wrappers;
