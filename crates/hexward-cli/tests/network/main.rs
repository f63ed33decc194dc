//! The sandbox's network and credentials, with real clients against servers on loopback.
#![cfg(test)]
#![cfg(target_os = "linux")]

mod allow_list;
mod credentials;
mod fixture;
mod grants;
mod host_actions;
mod jobs;
mod library;
mod prompt;
mod reads;
mod requests;
mod services;
mod session;
mod signing;
mod vault;
