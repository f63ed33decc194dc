//! Every way to lose work can be taken back.

use hexward_testkit::Ran;

use crate::fixture::{Project, STORE, assert_reversible};

const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55";

#[test]
fn content_comes_back_however_it_was_replaced() {
    assert_reversible(
        "for f in a b c d e f g h; do seq 100 >$f; done; echo small >small",
        ": >a; sort b >b; cp small c; sed -i s/1/x/ d; truncate -s 3 e; fallocate -p -o 0 -l 9 f; mv small g
        python3 -c 'import mmap; f = open(\"h\", \"r+b\"); m = mmap.mmap(f.fileno(), 0); f.close(); m[0] = 57'",
    );
}

#[test]
fn names_modes_links_and_folders_go_back() {
    assert_reversible(
        "mkdir -p src/deep empty one two; echo 1 >src/deep/a; echo 2 >other; echo 3 >one/x; echo 4 >two/x; echo 5 >kind
        ln -s src/deep/a link; mkfifo pipe; echo 6 >$'odd\\xff\\nname'",
        "mv src lib; echo more >>lib/deep/a; ln -sf other link; rmdir empty; rm pipe kind odd*; mkdir -p kind/deep
        mv other kind/deep; mv one three; mv two one; mv three two; chmod 600 one/x",
    );
}

#[test]
fn a_move_that_fails_changes_nothing() {
    let project = Project::with("mkdir a b; echo 1 >a/f; echo 2 >b/f");
    project.script("! mv -T a b 2>/dev/null");
    assert!(project.calls().is_empty());
}

#[test]
fn what_a_call_closed_to_its_owner_comes_back() {
    assert_reversible(
        "mkdir -p d/e; echo 1 >d/e/a; echo 2 >d/b; echo 3 >c; chmod 0 c; echo 4 >w; chmod 200 w",
        "rm -f c d/e/a; echo x >d/b; echo y >w; chmod 0 d/b d/e; chmod 500 d",
    );
}

#[test]
fn a_repository_comes_back_with_its_stashes() {
    let project = assert_reversible(
        "echo 1 >a; git add a; git commit -qm one; echo 2 >a; git stash -q; echo 3 >a; echo 4 >new",
        "git config user.name other; git reset -q --hard; git clean -qfd; git init -q nested; rm -rf .git/objects .git/refs",
    );
    assert_eq!(project.sh("git fsck; git stash list | wc -l"), "1");
}

#[test]
fn hard_links_are_one_file_again() {
    let linked = "mkdir d; echo 1 >a; ln a d/b; echo 2 >c";
    for script in
        ["echo x >a", "rm a", "rm a d/b", "echo x >a; rm a", "ln c e; echo x >e; rm e", "chmod 700 a"]
    {
        assert_reversible(linked, script);
    }
    assert_reversible(linked, "python3 -c 'import os; os.rename(\"c\", \"c\")'; echo x >>c");
    assert_reversible(linked, "chmod 700 a; rm a");
    assert_reversible(linked, "exec 3<a; rm a; echo x >/dev/fd/3");
}

#[test]
fn a_deleted_file_is_saved_as_it_was_though_its_inode_lives_on() {
    let project = Project::with("echo 1 >a; ln a b; echo 2 >held; echo 3 >handle");
    let mut writer = std::fs::File::options().append(true).open(project.path("held")).unwrap();
    project.script(
        "rm a held; python3 -c 'import os; f = os.open(\"handle\", os.O_PATH); os.unlink(\"handle\"); open(f\"/dev/fd/{f}\", \"w\")'",
    );
    std::io::Write::write_all(&mut writer, b"later").unwrap();
    project.sh("echo later >b");
    project.undo(&[]).ok();
    assert_eq!(project.sh("cat a held handle b | xargs"), "1 2 3 later");
}

#[test]
fn deleting_copies_nothing_and_a_failed_deletion_leaves_no_link() {
    let project = Project::with("seq 1000 >a; mkdir closed; echo 1 >closed/b; chmod 555 closed");
    let inode = project.sh("stat -c %i a");
    project.script("rm a; ! rm -f closed/b 2>/dev/null; test $(stat -c %h closed/b) = 1");
    assert_eq!(project.sh(&format!("find {STORE} -inum {inode} | wc -l")), "1");
    assert_eq!(project.listed(), ["deleted a"]);
}

#[test]
fn a_write_through_an_inherited_descriptor_is_taken_back() {
    let project = Project::with("seq 100 >log");
    let before = project.tree();
    let log = || std::fs::File::options().write(true).open(project.path("log")).unwrap();
    for number in [0, 1] {
        let mut call = project.call(&[], &format!("echo over >&{number}"));
        let call = if number == 0 { call.stdin(log()) } else { call.stdout(log()) };
        assert!(call.status().unwrap().success());
        assert_ne!(project.tree(), before);
        project.undo(&[]).ok();
        project.assert_tree(&before, "the log");
    }
}

#[test]
fn holes_attributes_and_times_are_kept() {
    let project = Project::with(
        "truncate -s 1G sparse; echo end >>sparse; echo 1 >a; touch -d 2001-01-01 a
        python3 -c 'import os; os.setxattr(\"a\", \"user.note\", b\"kept\")'",
    );
    project.script(": >sparse; rm a");
    project.undo(&[]).ok();
    let facts = "tail -c 4 sparse; du -m sparse | cut -f1; date -r a +%Y; python3 -c 'import os; print(os.getxattr(\"a\", \"user.note\"))'";
    assert_eq!(project.sh(facts), "end\n1\n2001\nb'kept'");
}

#[test]
fn only_evidence_makes_a_folder_rebuildable() {
    let project = Project::with(&format!(
        "mkdir -p target venv web/node_modules node_modules build fake; echo '{TAG}' >target/CACHEDIR.TAG
        touch venv/pyvenv.cfg web/package.json; echo no >fake/CACHEDIR.TAG
        for d in target venv web/node_modules node_modules build fake; do echo 1 >$d/f; done"
    ));
    project.script("rm -r web/package.json target venv web/node_modules node_modules/f build/f fake/f");
    let saved =
        ["build/f", "fake/f", "node_modules/f", "web/package.json"].map(|name| format!("deleted {name}"));
    let left_out = ["target", "venv", "web/node_modules"].map(|name| format!("rebuildable {name}"));
    assert_eq!(project.listed(), [saved.as_slice(), &left_out].concat());
    assert!(project.undo(&[]).ok().contains("target/ was not saved"));
}

#[test]
fn work_is_saved_whatever_evidence_a_call_plants() {
    let setup = format!(
        "mkdir src node_modules target; echo 1 >src/a; echo 2 >node_modules/b; echo '{TAG}' >target/CACHEDIR.TAG"
    );
    for steps in [
        ["cp target/CACHEDIR.TAG src; rm -r src", ":"],
        ["touch package.json; rm -r node_modules", ":"],
        ["mv src target; rm -r target/src", ":"],
        ["ln src/a target/a; echo x >target/a; rm target/a", ":"],
        ["ln src/a target/a; mv target/a b; echo x >b", ":"],
        ["touch src/pyvenv.cfg", "rm -r src"],
        ["mv src target", "rm -r target/src"],
        ["mkdir new; touch new/pyvenv.cfg; mv src new", "rm -r new"],
    ] {
        let project = Project::with(&setup);
        let before = project.tree();
        steps.iter().for_each(|step| drop(project.script(step)));
        project.undo(&["--session", "s"]).ok();
        project.assert_tree(&before, steps[0]);
    }
}

#[test]
fn the_other_back_end_with_a_broker_saves_too() {
    let project = Project::with("echo 1 >a; echo 2 >b");
    let before = project.tree();
    Ran::of(&mut project.call(&["--backend", "bubblewrap"], "rm a; echo x >b"), "").ok();
    project.undo(&[]).ok();
    project.assert_tree(&before, "bubblewrap");
}

#[test]
fn a_repository_that_is_moved_is_not_called_destroyed() {
    let project = Project::with("git init -q lib; cd lib; echo a >a; git add a; git commit -qm a");
    let moved = project.attempt("mv lib other");
    assert!(moved.status == 0 && !moved.stderr.contains("destroyed"), "{moved:?}");
    let wiped = project.attempt("rm -rf other/.git/objects");
    assert!(wiped.stderr.contains("destroyed"), "{wiped:?}");
}

#[test]
fn hard_links_that_come_back_in_two_undos_are_one_file() {
    let project = Project::with("echo one >a; ln a b");
    let before = project.tree();
    project.script("rm a b");
    let id = project.latest();
    project.undo(&[&id, "--", "a"]).ok();
    project.undo(&[&id]).ok();
    project.assert_tree(&before, "the second name");
}
