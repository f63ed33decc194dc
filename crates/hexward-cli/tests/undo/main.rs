//! Saving what calls change, and taking it back: real commands in the real sandbox.
#![cfg(test)]

mod agents;
mod baseline;
mod caches;
mod fixture;
mod installs;
mod later_edits;
mod library;
mod listing;
mod losses;
mod random;
mod reports;
mod store;
