//! `hexward serve` and `hexward tenant`, through the real program and real sockets on loopback.
#![allow(clippy::disallowed_methods, reason = "tests start programs of their own")]
#![cfg(test)]

mod approvals;
mod archive;
mod bad_input;
mod browser;
mod calls;
mod changes;
mod connections;
mod database;
mod detached;
mod evidence;
mod failover;
mod fixture;
mod format_1;
mod identity;
mod isolation;
mod kubernetes;
mod lineage;
mod openapi;
mod operator;
mod operator_api;
mod policy;
mod quotas;
mod replicas;
mod retries;
mod review;
mod routes;
mod runs;
mod transfers;
mod vm;
