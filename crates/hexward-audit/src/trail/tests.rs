//! What needs another day's clock, or a stop between two steps.

use hexward_env::Places;
use hexward_testkit::Scratch;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{Pruning, Trail, Verify};
use crate::chain::{Draft, Entry, State};
use crate::{Event, Layer};

fn trail(scratch: &Scratch) -> Trail {
    Trail::new(&Places::new(&scratch.work, scratch.env.clone()).unwrap())
}

fn write(trail: &Trail, session: &str, state: State) {
    let draft = Draft::new(session, trail.store.actor(), &Event::new(Layer::Hook, "allow", json!({})));
    assert!(trail.store.append(session, [&draft], state).unwrap().broken.is_empty());
}

fn prune_after(trail: &Trail, days: i64) -> Pruning {
    let pruning = trail.prune_at(Timestamp::now() + SignedDuration::from_hours(24 * days), false).unwrap();
    assert_eq!(trail.verify(&Verify::default()).unwrap().findings, []);
    pruning
}

#[test]
fn ninety_days_are_kept_and_a_silent_session_is_ended_first() {
    let scratch = Scratch::new("");
    let trail = trail(&scratch);
    write(&trail, "ended", State::Ended);
    write(&trail, "silent", State::Open);
    assert!(prune_after(&trail, 6).abandoned.is_empty());
    let before = prune_after(&trail, 89);
    assert_eq!((before.pruned, before.abandoned), (vec![], vec!["silent".to_owned()]));
    assert_eq!(prune_after(&trail, 90).pruned, ["ended", "silent"]);
}

#[test]
fn pruning_may_be_stopped_after_any_step() {
    for (steps, is_resumed) in (1..=3).flat_map(|steps| [(steps, false), (steps, true)]) {
        let scratch = Scratch::new("");
        let trail = trail(&scratch);
        write(&trail, "s", State::Ended);
        let (store, key) = (&trail.store, &*trail.store.key().unwrap());
        store.strike(&store.lock("s").unwrap(), key).unwrap();
        if steps >= 2 {
            store
                .note_in_ledger(&Entry::pruned("s", None, String::new(), Timestamp::now(), key).event())
                .unwrap();
        }
        if steps >= 3 {
            std::fs::remove_file(store.log_path("s")).unwrap();
        }
        prune_after(&trail, 0);
        if is_resumed {
            write(&trail, "s", State::Ended);
            prune_after(&trail, 0);
        }
        assert_eq!(prune_after(&trail, 90).pruned, ["s"], "{steps} {is_resumed}");
    }
}

#[test]
fn a_rotation_may_be_stopped_and_writers_go_on_meanwhile() {
    let scratch = Scratch::new("");
    let (early, operator, meanwhile) = (trail(&scratch), trail(&scratch), trail(&scratch));
    let assert_whole = |records| {
        let verification = trail(&scratch).verify(&Verify::default()).unwrap();
        assert_eq!((verification.findings, verification.records), (vec![], records));
    };
    ["idle", "stale", "fresh"].into_iter().for_each(|session| write(&early, session, State::Open));
    let (old, old_head) =
        (early.public_key().unwrap(), std::fs::read(early.store.head_path("fresh")).unwrap());

    operator.store.begin_rotation().unwrap();
    let new = operator.public_key().unwrap();
    write(&early, "stale", State::Open);
    write(&meanwhile, "fresh", State::Open);
    write(&early, "new", State::Open);
    assert_whole(6);

    let history = operator.rotate_key().unwrap();
    assert_eq!((history.current, history.retired.len(), history.retired[0].key), (new, 1, old));
    assert_whole(6);
    std::fs::write(early.store.head_path("fresh"), old_head).unwrap();
    let draft = Draft::new("fresh", meanwhile.store.actor(), &Event::new(Layer::Hook, "allow", json!({})));
    let appended = meanwhile.store.append("fresh", [&draft], State::Open).unwrap();
    assert_eq!(appended.broken, ["fresh"], "a writer that saw the rotation accepts the old key no longer");
}
