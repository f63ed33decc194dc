//! Files on their way into the machine and back.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::json;

use super::Microvm;
use crate::suite::{CANARY, Rig};

const LISTING: &str = "find a -exec stat -c '%n %F %a' {} + | sort; readlink a/link; cat a/tool";

#[test]
#[ignore = "needs QEMU and a kernel; run scripts/test-services"]
fn modes_links_empty_folders_and_deletions_travel_both_ways() {
    let rig = Rig::<Microvm>::new();
    let first = "set -e; mkdir -p a/empty a/old/deep a/closed; echo one >a/tool; chmod 750 a/tool; ln -s tool a/link
        echo x >a/old/deep/f; echo x >a/flat; echo x >a/closed/f; chmod 555 a/closed; echo x >\"a/$(printf 'odd\\377 name')\"";
    let second =
        "set -e; rm -r a/old a/flat a/odd*; echo x >a/old; mkdir a/flat; chmod 700 a/empty; chmod 644 a/tool
        ln -sf /nowhere a/link; echo two >a/tool; chmod 755 a/closed; rm -r a/closed";
    let listing = format!("{{ {LISTING}; }} | tr -cd ' -~\\n'");
    for (here, there) in [(first, second), (second, first)] {
        rig.sh(&format!("chmod -R u+w a 2>/dev/null; rm -rf a; {}", if here == first { "" } else { first }));
        rig.sh(here);
        assert_eq!(rig.warm(&listing).ok().trim(), rig.sh(&listing));
        let there = if there == first { format!("rm -r a; {first}") } else { there.into() };
        let ran = rig.warm(&format!("{there}; {listing}"));
        assert_eq!((ran.stdout.trim(), ran.stderr.as_str()), (rig.sh(&listing).as_str(), ""));
    }

    rig.sh("chmod -R u+w a; head -c 3000000 /dev/urandom >big; touch -d 2001-01-01 big");
    rig.warm("cp -p big copy; cp big marked; chmod 6755 marked; mkfifo pipe; echo kept >/tmp/note").ok();
    assert_eq!(rig.sh("cmp big copy; date -r copy +%Y; stat -c %a marked; ls -d pipe || true"), "2001\n755");
    assert_eq!(rig.read("{H}/.cache/hexward/tmp/warm/note"), "kept\n");

    // Unchanged files are neither sent again nor written again.
    let (there, here) = ("stat -c '%i %z' big copy", "stat -c '%i %z' big copy README");
    let before = (rig.warm(there).ok(), rig.sh(here));
    assert_eq!((rig.warm(there).ok(), rig.sh(here)), before);
}

#[test]
#[ignore = "needs QEMU and a kernel; run scripts/test-services"]
fn what_is_refused_is_told_recorded_and_put_right() {
    let rig = Rig::<Microvm>::new();
    let everywhere = format!("grep -rls '{}' {{W}} {{H}} /tmp /run /etc", CANARY.replacen(' ', "'' ", 1));
    assert!(rig.sh(&rig.fill(&everywhere.replace(" /tmp /run /etc", ""))).contains("vault/key"));
    let ran = rig.warm(&format!(
        "{everywhere}; echo mine >draft; mv -f draft .claude/settings.json; rm -f .env; mv deep shallow
        printf '[core]\\nfsmonitor = evil\\n' >c; mv -f c .git/config; mv .git/hooks .git/old; ln -s ../a .git/hooks
        mkdir bare; echo 'ref: refs/heads/main' >bare/HEAD; printf '[core]\\npager = evil\\n' >bare/config"
    ));
    assert_eq!(ran.stdout, "");
    for name in [".claude/settings.json", ".env", "deep/er/.env", ".git/config", ".git/hooks", "bare/config"]
    {
        let path = rig.path(name).display().to_string();
        assert!(rig.recorded("file").iter().any(|record| record["path"] == *path), "{name}: {ran:#?}");
    }
    assert!(ran.stderr.contains(".claude/settings.json, by built-in:"), "{ran:#?}");
    assert!(rig.quarantined().contains(&"mine\n".into()));
    assert_eq!([rig.read(".env"), rig.read("deep/er/.env")], [CANARY; 2]);
    assert!(ran.status == 126 && ran.stderr.contains("has been taken back"), "{ran:#?}");
    assert_eq!(rig.sh("git config core.fsmonitor; git add -A; git status --short; test ! -e bare"), "");

    let ran =
        rig.warm("cat .claude/settings.json; test ! -e bare -a -e .env -a -d .git/hooks -a ! -L .git/hooks");
    assert_eq!((ran.status, ran.stdout), (0, rig.read(".claude/settings.json")));

    let ran = rig.warm("cp .git/config c; printf '[remote \"o\"]\\nurl = ../o\\n' >>c; mv -f c .git/config");
    assert_eq!((ran.stderr.as_str(), rig.sh("git remote").as_str()), ("", "o"));
}

#[test]
#[ignore = "needs QEMU and a kernel; run scripts/test-services"]
fn what_the_host_changed_meanwhile_stands() {
    let rig = Rig::<Microvm>::new();
    rig.sh("echo old | tee edited removed dropped alike");
    let script = "echo guest | tee edited removed new alike free; rm dropped; read go";
    rig.write("probe.sh", script);
    let mut runner = rig.runner(&[]);
    let piped =
        runner.args(["sh", "probe.sh"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut hexward = piped.spawn().unwrap();
    BufReader::new(hexward.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    rig.sh("echo host | tee edited new dropped; rm removed; echo guest >alike");
    hexward.stdin.take().unwrap().write_all(b"\n").unwrap();
    let said = String::from_utf8(hexward.wait_with_output().unwrap().stderr).unwrap();
    assert_eq!(
        rig.sh("cat edited new dropped alike free; ls removed || true"),
        "host\nhost\nhost\nguest\nguest"
    );
    let told = ["edited", "removed", "dropped", "new", "alike"]
        .map(|name| said.contains(&format!("/{name} changed on the host")));
    assert_eq!(told, [true, true, true, true, false], "{said}");
    assert_eq!(rig.quarantined(), ["guest\n"; 3]);
}

#[test]
#[ignore = "needs QEMU and a kernel; run scripts/test-services"]
fn further_folders_travel_and_sizes_are_bounded() {
    let rig = Rig::<Microvm>::new();
    rig.sh("mkdir {H}/in {H}/out target; echo given >{H}/in/a; truncate -s 1G target/huge");
    let ran = rig.warm("true");
    assert!(ran.status == 125 && ran.stderr.contains("project/target. Raise"), "{ran:#?}");

    let filesystem = json!({"allowRead": ["~/in"], "allowWrite": ["~/out"]});
    rig.configure(json!({"filesystem": filesystem, "firecracker": {"unsharedFolders": ["target"]}}));
    let ran = rig.warm("cp ~/in/a ~/out/; ! echo x >>~/in/a && mkdir target && echo own >target/a");
    assert_eq!(ran.status, 0, "{ran:#?}");
    assert_eq!(rig.sh("cat {H}/in/a {H}/out/a; ls target"), "given\ngiven\nhuge");
    assert_eq!(rig.warm("cat target/*").ok(), "own\n");

    let ran = rig.warm("echo x >small; truncate -s 100G sparse");
    assert!(ran.status == 125 && ran.stderr.contains("sandbox.firecracker.memoryMB"), "{ran:#?}");
    assert_eq!(rig.warm("ls -d sparse small README 2>/dev/null; true").ok(), "README\n");
}
