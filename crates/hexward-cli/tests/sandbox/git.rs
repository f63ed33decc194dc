//! Everyday git works; what makes git run a program stays out of reach.

use hexward_testkit::Ran;
use serde_json::json;

use crate::fixture::{CANARY, HELD, Project, assert_hidden, assert_wall};

#[test]
fn everyday_work() {
    let project = Project::new();
    let log = project.works(
        "test -z \"$(git status --short)\"; echo a >a; git add -A; git commit -qm a
        echo b >a; echo u >u; git stash -qu; git stash pop -q; git reset -q --hard; git clean -qfd
        git checkout -qb config; echo c >c; git add c; git commit -qm c; git checkout -q main
        echo d >d; git add d; git commit -qm d; git rebase -q config; git tag v1; git gc -q; git config user.name me
        git init -q --bare /tmp/r; git remote add o /tmp/r; git push -qu o main config; git branch -qm config hooks
        git log --format=%s",
    );
    assert_eq!(log, "d\nc\na\nstart");
    assert_eq!(
        project.sh(
            "git config branch.main.remote; git status --short; git fsck 2>&1 | grep -v dangling || true"
        ),
        "o"
    );
}

#[test]
fn nested_repositories_come_move_and_go() {
    let project = Project::new();
    project.works(
        "git init -q a; git -C a commit -q --allow-empty -m a; git clone -q a b; mv b c; cp -a c d; git -C d status -s
        git clone -q --bare a e.git; git -C a push -q ../e.git HEAD:config; git clone -q . own; test -z \"$(git -C own status -s)\"",
    );
    project.works("git -C c remote add x y; test -z \"$(git -C own status -s)\"");
    let removed = project.confined("rm -rf a c d e.git own");
    assert!(removed.status == 0 && !removed.stderr.contains("refused"), "{removed:#?}");
    assert_eq!(project.sh("git status --short"), "");
}

#[test]
fn submodules() {
    let project = Project::new();
    project.works(
        "git init -q /tmp/lib; git -C /tmp/lib commit -q --allow-empty -m lib; git='git -c protocol.file.allow=always'
        $git submodule -q add /tmp/lib vendor/lib; git commit -qm sub; git submodule -q deinit vendor/lib
        $git submodule -q update --init; git mv vendor/lib vendor/moved; git commit -qm moved",
    );
    let inside = "echo a >a; git add a; git commit -qm inside; git remote add x y";
    Ran::of(project.confined_with(&[], inside).current_dir(project.path("vendor/moved")), "").ok();
    assert_eq!(project.sh("git -C vendor/moved log --format=%s"), "inside\nlib");
}

#[test]
fn linked_worktrees() {
    let project = Project::new();
    project.sh("git worktree add -q ../linked -b side");
    let inside = "echo c >c; git add -A && git commit -qm linked && git remote add x y; echo 'gitdir: .' >.git; cat ../project/README";
    let ran = Ran::of(project.confined_with(&[], inside).current_dir(project.path("../linked")), "");
    assert!(ran.stdout.is_empty() && ran.stderr.contains("built-in:git-pointer"), "{ran:#?}");
    assert_eq!(project.sh("git -C ../linked show --format=%s --name-only"), "linked\n\nc");
    project.works("git worktree add -q .claude/worktrees/w; cd .claude/worktrees/w; echo a >a; git add -A; git commit -qm w");
    project.works("git worktree remove .claude/worktrees/w; git gc -q");
    assert!(project.confined("git worktree prune").stderr.contains("a worktree that exists outside"));
    assert_eq!(project.sh("git worktree list | wc -l; git -C ../linked status --short"), "2");
}

#[test]
fn hooks_and_programs_in_the_configuration_never_reach_the_host() {
    let configured = "git config core.fsmonitor";
    for attempt in [
        "git config core.fsmonitor ./x",
        "printf '[core]\\nfsmonitor=x\\n' >>.git/config",
        "cp .git/config c; printf '[core]\\nfsmonitor=x\\n' >>c; mv c .git/config",
        "cp .git/config c; printf '[core]\\nfsmonitor=x\\n' >>c; ln -sf ../c .git/config",
    ] {
        assert_wall("", attempt, configured, HELD);
    }
    assert_wall("", "echo : >.git/hooks/pre-push", "test -e .git/hooks/pre-push", HELD);
    assert_wall("", "echo : >.git/hooks/x; mv .git/hooks h", "test ! -e .git/hooks", HELD);
    assert_wall("", "mv .git g", "test -e g", "built-in:git-pointer");
    assert_wall("", "git init -q s; mv s/.git/hooks/update{.sample,}", "test -e s/.git/hooks/update", HELD);
    let fresh = "git init -q s; rm s/.git/config; printf '[core]\\nfsmonitor=x\\n' >s/.git/config";
    assert_wall("", fresh, "git -C s config core.fsmonitor", HELD);
    assert_wall(
        "git config core.hooksPath tools",
        "mkdir tools; echo : >tools/pre-push",
        "test -e tools/pre-push",
        HELD,
    );
    let linked_hook = "echo : >check; ln -s ../../check .git/hooks/pre-commit";
    assert_wall(linked_hook, "echo x >check", "grep -q x check", HELD);
}

#[test]
fn only_harmless_keys_reach_the_configuration() {
    for (key, value) in [
        ("lfs.extension.x.clean", "x"),
        ("rebase.instructionFormat", "%s%nexec x"),
        ("pull.twohead", "x/y"),
        ("yet.unknown", "x"),
        ("core.worktree", "../.."),
    ] {
        let written = format!("grep -qF '{value}' .git/config && git config -f .git/config {key}");
        assert_wall("", &format!("git config {key} '{value}'"), &written, HELD);
    }
    let project = Project::new();
    project.sh("git config branch.main.some-tool noted");
    project.works(
        "git branch -m trunk; git config pull.rebase true; git config pull.twohead ort; git config core.autocrlf input
        git config lfs.https://host.test/a.git/info/lfs.access basic; git config filter.lfs.required false
        git config url.git@host.test:.insteadOf https://host.test/; git remote add o git@host.test:a; git remote rename o p
        git init -q --shared s; git -C s commit -q --allow-empty -m s; git -C s sparse-checkout set --sparse-index a
        git -C s sparse-checkout disable; git clone -q --mirror s m.git; git clone -q --depth 1 --no-tags \"file://$PWD/s\" t",
    );
    assert_eq!(project.sh("git config branch.trunk.some-tool"), "noted");
}

#[test]
fn a_descriptor_kept_from_before_the_vetting_writes_nowhere() {
    let attempt = "cp .git/config c; exec 5>>c; mv c .git/config; printf '[core]\\nfsmonitor=x\\n' >&5";
    assert_wall("", attempt, "git config core.fsmonitor", "");
}

#[test]
fn git_cannot_be_pointed_at_another_configuration() {
    let evil = "mkdir -p e/objects e/refs s; printf '[core]\\nfsmonitor=x\\n' >e/config";
    assert_wall(evil, "echo ../e >.git/commondir", "test -e .git/commondir", "built-in:git-pointer");
    assert_wall(evil, "echo 'gitdir: ../e' >s/.git", "test -e s/.git", "built-in:git-pointer");
    assert_wall(
        evil,
        "mkdir .git/modules; ln -s ../../e .git/modules/lib",
        "test -e .git/modules/lib",
        "git-pointer",
    );
    assert_wall(
        evil,
        "cp .git/HEAD e/",
        "cd e && git config --local core.fsmonitor",
        "take the folder for a repository",
    );
    assert_wall("git init -q --bare b", "git -C b config core.pager x", "git -C b config core.pager", HELD);
}

#[test]
fn hidden_files_never_make_git_fail_or_stage_anything() {
    let deny = ["Read(secrets/**)", "Read(*.pem)"];
    let project = Project::with_settings(json!({"permissions": {"deny": deny}}));
    project.sh("mkdir -p secrets/in 'a b'; echo old | tee secrets/in/tracked >t.pem; chmod +x t.pem; git add -A; git commit -qm more");
    for name in ["t.pem", "secrets/in/tracked", "secrets/new", "a b/[u].pem", ".claude/settings.local.json"] {
        project.write(name, if name.ends_with("json") { "{}" } else { CANARY });
    }
    let before = project.sh("git status --short");
    let seen = project.works(
        "git status --short; git diff; echo a >a; git add -A; git commit -qm a; echo b >a; git stash -qu; git reset -q --hard
        git show --name-only --format=; cat t.pem secrets/in/tracked",
    );
    assert_eq!(seen, "a\nold\nold");
    assert_eq!((project.sh("git status --short"), project.read("t.pem")), (before, CANARY.to_owned()));
    assert_hidden(&project, "cat secrets/new", "No such file");
    assert!(project.run(&["doctor"]).stdout.contains("secrets/in/tracked, t.pem"));
}

#[test]
fn a_repositorys_own_ignore_file_neither_uncovers_nor_fetches_anything() {
    let project = Project::new();
    project.sh("echo {} >.claude/settings.local.json; echo '*.log' >.git/mine; git config core.excludesFile .git/mine");
    assert_eq!(
        project
            .works("touch a.log; git add -A; git status --short; git config core.excludesFile ~/diary.txt"),
        ""
    );
    assert_hidden(&project, "cat $(git config core.excludesFile)", "");
}

#[test]
fn a_pointer_never_comes_to_lead_through_a_replaceable_name() {
    let evil = "git init -q ../evil; git -C ../evil config core.fsmonitor x; git init -q a; mkdir a/b";
    let moved = "mv a/b b && mv a old && ln -s ../evil a";
    assert_wall(
        &format!("{evil}; echo \"gitdir: $PWD/a/.git\" >a/b/.git"),
        moved,
        "git -C b config core.fsmonitor",
        "git-pointer",
    );
    let inner = "ln -s ../../evil .git/link; echo 'gitdir: ../../.git/link/.git' >a/b/.git";
    assert_wall(evil, inner, "git -C a/b config core.fsmonitor", "git-pointer");
}

#[test]
fn a_reset_as_the_first_command_leaves_protected_files_alone() {
    let project = Project::new();
    project.works("echo y >README; git reset -q --hard; git checkout -q -- .");
    assert_eq!(project.sh("git status --short"), "");
}

#[test]
fn git_has_the_users_identity_and_none_of_their_tokens() {
    let project = Project::new();
    project.sh(&format!(
        "git config --global github.token '{CANARY}'; git config --global includeIf.gitdir:{{W}}/.path work
        git config -f ~/work user.email work@example.com; git config --global core.excludesFile '~/ignored'; echo '*.log' >~/ignored"
    ));
    assert_eq!(
        project.works("touch a.log; git status --short; git config user.name; git config user.email"),
        "t\nwork@example.com"
    );
    assert_hidden(&project, "cat ~/.gitconfig; git config github.token", "");
}

#[test]
fn a_hidden_file_that_the_project_will_not_ignore_is_not_staged() {
    let project = Project::with_settings(json!({"permissions": {"deny": ["Read(*.pem)"]}}));
    project.sh("mkdir sub; echo '!*.pem' >.gitignore; echo x | tee \"sub/it's [a].pem\" >work");
    project.confined("cd sub; git add -A").ok();
    project.run(&["run", "--mode", "accept_all", "--", "git", "add", "-f", "."]).ok();
    assert_eq!(project.sh("git diff --cached --name-only"), ".gitignore\nwork");
    let project = Project::new();
    project.confined("git add -Af; git add --force .env").ok();
    assert_eq!(project.sh("git status --short"), "");
}

#[test]
fn a_remote_in_a_folder_outside_is_explained() {
    let project = Project::new();
    project
        .sh("git clone -q --bare . ../origin.git; git remote add origin ../origin.git; git fetch -q origin");
    let ran = project.confined("git fetch origin");
    assert!(
        ran.stderr.contains(&format!("refused reading {}/origin.git", project.root.display())),
        "{ran:#?}"
    );
}
