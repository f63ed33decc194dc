//! The audit trail, through the library and the `hexward` program.
#![cfg(test)]

mod alerts;
mod bundles;
mod collectors;
mod exports;
mod external;
mod format_1;
mod forwarding;
mod reading;
mod replay;
mod retention;
mod rotation;
mod servers;
mod services;
mod site;
mod suggest;
mod tampering;
mod writing;
