//! The default back end, with its broker.

use hexward_testkit::Scratch;
use serde_json::{Value, json};

use crate::suite::{Engine, Guest};

pub struct Native;

impl Engine for Native {
    const NAME: &str = "native";
    const GUEST: Guest = Guest::Host;
    const SEES_WRITES: bool = true;

    fn unenforced() -> Vec<&'static str> {
        crate::suite::limits_without_cgroup()
    }

    fn start(_: &mut Scratch) -> (Self, Value) {
        (Self, json!({}))
    }

    fn missing() -> Option<(Value, &'static str)> {
        None
    }
}

conformance!(Native);
