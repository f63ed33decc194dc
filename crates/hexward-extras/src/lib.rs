//! An install leaves the extras out unless it asks for them. This crate asks for them all, so that tests and lints
//! with `--workspace` cover them.
