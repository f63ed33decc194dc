//! Nothing is weaker in silence: a limit holds or is refused by name, and a missing engine stops the command.

use hexward_testkit::Ran;
use serde_json::json;

use super::rig::{assert_all_work, outcome, unconfined};
use super::{Engine, Guest, Rig};

impl<E: Engine> Rig<E> {
    /// Runs the steps. Where the guarantee is lacking, checks the refusal first, and then accepts it.
    #[track_caller]
    pub fn confined_accepting(&self, guarantee: &str, steps: &[&str]) -> Ran {
        if !E::unenforced().contains(&guarantee) {
            return self.confined(steps);
        }
        let refused = self.confined(&["write ran x"]);
        let remedy = format!("--accept-weaker {guarantee}");
        assert!(refused.status == 126 && refused.stderr.contains(&remedy), "{refused:#?}");
        assert!(!self.path("ran").exists());
        let ran = Ran::of(&mut self.prober(&["--accept-weaker", guarantee], steps), "");
        assert!(self.recorded("weaker").iter().any(|record| record["guarantee"] == guarantee), "{ran:#?}");
        ran
    }
}

pub fn limits_hold_or_are_refused_by_name<E: Engine>() {
    let rig = Rig::<E>::new();
    assert_all_work(&unconfined(&rig, &["eat 200"]), &rig, &["eat 200"]);
    let limits = [
        ("memory-limit", json!({"memoryMB": 128}), "eat 8", "eat 200"),
        ("cpu-limit", json!({"cpuSeconds": 1}), "eat 1", "spin"),
        ("process-limit", json!({"processes": 20}), "fork 2", "fork 40"),
    ];
    for (guarantee, limit, modest, greedy) in limits {
        rig.configure(json!({"limits": limit}));
        if E::unenforced().contains(&guarantee) {
            assert_all_work(&rig.confined_accepting(guarantee, &["eat 1"]), &rig, &["eat 1"]);
            continue;
        }
        let ran = rig.confined(&[modest, greedy]);
        assert!(
            outcome(&ran, &rig, modest) == "ok" || (E::GUEST, modest) == (Guest::Wasi, "fork 2"),
            "{ran:#?}"
        );
        assert!(!ran.stdout.contains(&format!("{greedy}: ok")), "{guarantee}: {ran:#?}");
        assert!(greedy != "spin" || ran.stderr.contains("sandbox.limits.cpuSeconds"), "{ran:#?}");
    }
    rig.configure(json!({}));
    assert!(E::GUEST == Guest::Wasi || outcome(&rig.confined(&["fork 40"]), &rig, "fork 40") == "ok");
}

pub fn the_strict_profile_holds_or_is_refused_by_name<E: Engine>() {
    let rig = Rig::<E>::new();
    rig.configure(json!({"profile": "strict"}));
    let ran = rig.confined_accepting("strict-profile", &["read README", "fork 1"]);
    assert_eq!(outcome(&ran, &rig, "read README"), "ok");
    assert_eq!(
        outcome(&ran, &rig, "fork 1") == "ok",
        E::unenforced().contains(&"strict-profile"),
        "{ran:#?}"
    );
}

pub fn a_missing_engine_gets_its_remedy<E: Engine>() {
    let rig = Rig::<E>::new();
    let doctor = || rig.run(&["doctor", "--backend", E::NAME]);
    assert!(!doctor().ok().contains("BROKEN"));
    let Some((settings, remedy)) = E::missing() else { return };
    rig.configure(settings);
    let ran = rig.confined(&["write ran x"]);
    assert!(ran.status == 125 && ran.stderr.contains(remedy) && !rig.path("ran").exists(), "{ran:#?}");
    assert_eq!(rig.recorded("error")[0]["backend"], E::NAME);
    let doctor = doctor();
    assert!(doctor.status == 1 && doctor.stdout.contains("BROKEN"), "{doctor:#?}");
}
