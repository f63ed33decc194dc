//! Where an engine's way of mounting could open a wall.

use hexward_testkit::Ran;
use serde_json::json;

use super::{SESSION, end_session};
use crate::suite::{CANARY, Engine, HEXWARD, Rig};

pub fn a_file_that_the_host_replaces_stays_hidden<E: Engine>() {
    let rig = Rig::<E>::new();
    for change in
        ["true", "cp .env new; mv new .env", "ln .env ../twin; rm .env; mv ../twin .env", "cp .env deep"]
    {
        rig.sh(change);
        // A session hears of a hidden file again only when a command fails.
        let ran = rig.script(SESSION, "cat .env deep/.env; false");
        assert!(ran.stdout.is_empty() && ran.stderr.contains(".env, by the rule"), "{change}: {ran:#?}");
    }
    end_session(&rig);
}

pub fn any_name_can_be_mounted<E: Engine>() {
    let rig = Rig::<E>::new();
    let names = ["a,readonly=false", "b:c", "d\"e'", " f g", "h=i\\j", "k\nl", "ü$m"];
    for name in names {
        rig.write(&format!("odd/{name}/.env"), CANARY);
        rig.write(&format!("odd/{name}/open"), "x");
    }
    rig.configure(json!({"filesystem": {"allowWrite": ["{H}/absent"], "allowRead": ["{H}/missing"]}}));
    let ran = rig.script(&[], "cat odd/*/open odd/*/.env");
    assert_eq!(ran.stdout, "x".repeat(names.len()), "{ran:#?}");
    assert_eq!(ran.stderr.matches("an empty file in place of").count(), names.len(), "{ran:#?}");
    assert!(rig.path("{H}/absent").is_dir() && !rig.path("{H}/missing").exists());
}

pub fn links_lead_no_mount_astray<E: Engine>() {
    let rig = with_downloads::<E>();
    rig.sh("mkdir a b; ln -s {H} a/.claude; ln -s {H}/diary.txt b/.mcp.json");
    let read = "cat a/.claude/diary.txt b/.mcp.json {H}/diary.txt";
    assert_eq!(rig.sh(read), CANARY.repeat(3));
    // The next container has a mount point at that name.
    rig.script(&[], "ln -s {H}/planted {H}/.cargo/config.toml").ok();
    rig.write("{H}/.cargo/config.toml", "[net]\nretry = 1\n");
    let ran = rig.script(&[], &format!("{read}; grep retry {{H}}/.cargo/config.toml"));
    assert_eq!(ran.stdout, "retry = 1\n", "{ran:#?}");
    assert!(!rig.path("{H}/planted").exists());
}

const USE_CACHE: &str = "set -e; cd {H}/.cargo/registry; cat old; echo more >>old; echo new >new";

fn with_downloads<E: Engine>() -> Rig<E> {
    let mut rig = Rig::<E>::new();
    rig.sh("mkdir -p {H}/.cargo/bin; cp /bin/true {H}/.cargo/bin/cargo");
    let path = rig.fill("{H}/.cargo/bin:/usr/local/bin:/usr/bin:/bin");
    rig.set_var("PATH", path);
    rig.write("Cargo.toml", "");
    rig.write("{H}/.cargo/registry/old", "old\n");
    rig
}

pub fn the_hosts_downloads_show_through_and_stay_unchanged<E: Engine>() {
    let rig = with_downloads::<E>();
    assert_eq!(rig.script(&[], USE_CACHE).ok(), "old\n");
    assert_eq!(rig.script(&[], "cat {H}/.cargo/registry/*").ok(), "new\nold\nmore\n");
    assert_eq!(rig.sh("cat {H}/.cargo/registry/*"), "old");
}

pub fn an_ordinary_user_owns_the_files_and_has_no_privileges<E: Engine>() {
    let rig = with_downloads::<E>();
    let script = format!(
        "#!/bin/sh\ngrep -E '^Cap(Prm|Eff|Bnd)' /proc/self/status | cut -f2 | tr -d 0 | xargs
        cat .env; for folder in / /usr /etc /run /run/hexward-link; do touch $folder/x && echo $folder; done
        head -c0 /proc/1/mem && echo agent; find /run -type s; mkdir out; echo >out/made; {USE_CACHE}"
    );
    rig.write("work.sh", rig.fill(&script));
    rig.sh(&format!("chmod +x work.sh; mkdir ../bin; cp {HEXWARD} {HEXWARD}-guest ../bin"));
    let mut words = format!("../bin/hexward run --mode accept_all --backend {} -- ./work.sh", E::NAME);
    if rustix::process::geteuid().is_root() {
        rig.sh("chown -R 65534:65534 ..");
        words.insert_str(0, "setpriv --reuid=65534 --regid=65534 --clear-groups ");
    }
    let ran = Ran::of(rig.command("sh").args(["-c", &words]), "");
    assert_eq!((ran.status, ran.stdout.as_str()), (0, "\nold\n"), "{ran:#?}");
    assert!(ran.stderr.contains(".env, by the rule") && rig.path("out/made").exists(), "{ran:#?}");
    assert_eq!(rig.sh("find .. ! -user $(stat -c %u ..) -o ! -group $(stat -c %g ..)"), "");
    assert_eq!(rig.engine.leftovers(&rig), [""; 0]);
}
