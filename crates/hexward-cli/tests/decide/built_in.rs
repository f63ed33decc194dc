//! The built-in denies that commands raise, in the mode that allows everything else.

use serde_json::json;

use crate::project::Project;

#[test]
fn protected_files_stay_protected() {
    let files = ".claude/settings.json .claude/skills/a.md pkg/.claude/a.md kit/.mcp.json settings.json a";
    let project = Project::new().files(files).mode("bypass_permissions").expect(
        r#"
        deny0 cat .claude/settings.json
        deny0 cat .claude/*.json
        deny0 find . -name settings.json -exec cat {} +
        deny0 cp settings.json .claude
        deny0 cp -t .claude/ settings.json
        deny0 cp -r kit/. .
        deny0 mv .claude parked
        deny0 rm -rf pkg
        deny0 find . -name a.md -delete
        deny0 install -m755 a .git/hooks/pre-push
        deny0 dd if=a of=~/.zshrc
        deny0 curl -o .mcp.json host.test
        deny0 tar xf a.tar -C .claude
        deny0 sed -n 'w .git/config' a
        deny0 ln -s ~/.bashrc l; echo x >> l
        deny0 echo {} > "$DIR/.claude/settings.json"
        deny0 exec 3<> .hexward/settings.json
        ask   find . -type f -exec sed -i s/a/b/ {} +
        allow grep -r x .
        allow ls -la .claude; cat .claude/skills/a.md
        allow mkdir -p .claude/plans && cp a .claude/plans/
        allow find . -name '*.tmp' -delete
        allow git add .claude/settings.json
        "#,
    );
    project.mode("accept_all").expect("deny find . -type f -delete");
}

#[test]
fn a_search_by_ending_is_left_to_the_sandbox() {
    let project = Project::new().files(".claude/skills/a.md b.md").mode("bypass_permissions");
    project.expect("deny0 find . -name '*.md' | xargs sed -i s/a/b/").sandboxed(true).expect(
        "
        allow find . -name '*.md' | xargs sed -i s/a/b/
        allow find -iname '*.md' -exec sed -i s/a/b/ {} +
        deny0 find . -name a.md | xargs sed -i s/a/b/
        deny0 find .claude -name '*.md' | xargs sed -i s/a/b/
        deny0 sed -i s/a/b/ .claude/skills/*.md
        ",
    );
}

#[test]
fn git_settings_that_run_programs_are_denied() {
    Project::new().mode("bypass_permissions").expect(
        r#"
        deny0 git config --local core.fsmonitor ./x
        deny0 git -C . config set CORE.sshCommand ./x
        deny0 git config --add alias.x '!./x'
        deny0 git config filter.a.clean "$X"
        deny0 git config --global user.name x
        deny0 git config -f .git/config a.b c
        deny0 git config --edit
        deny0 git clone -c core.hooksPath=x host.test:a
        deny0 git config lfs.extension.x.clean ./x
        deny0 git config rebase.instructionFormat '%s%nexec ./x'
        deny0 git config pull.twohead x/y
        deny0 git config core.worktree ../..
        deny0 git config yet.unknown x
        deny0 git config --unset core.hooksPath
        deny0 git clone -c svn.authorsProg=x host.test:a
        allow git config pull.twohead ort
        allow git config --unset pull.twohead
        allow git config --remove-section remote.origin
        allow git config user.email a@example.com
        allow git config core.hooksPath
        allow git config --global --get core.pager
        allow git remote add up host.test:a
        "#,
    );
}

#[test]
fn an_allow_rule_for_git_covers_only_harmless_keys() {
    Project::new().rules(serde_json::json!({"allow": ["Bash(git:*)"]})).expect(
        "allow git -c user.name=x -c commit.gpgsign=false commit -m x
        ask   git -c lfs.extension.x.clean=./x add a
        ask   git -c pull.twohead=x/y cherry-pick a",
    );
}

#[test]
fn changing_an_entry_point_asks_in_every_mode() {
    for mode in ["accept_edits", "bypass_permissions", "accept_all"] {
        let project = Project::new().files(".husky/pre-commit web/.vscode/tasks.json a").mode(mode);
        project.after("git config core.hooksPath tools/_").expect(
            r#"
            ask   echo x >> .husky/pre-commit
            ask   sed -i s/a/b/ .husky/*
            ask   cp a .pre-commit-config.yaml
            ask   cp a .config/lefthook-local.toml
            ask   cp a tools/pre-push
            ask   cp a app.code-workspace
            ask   ln -s web/.vscode .vscode
            ask   rm -r web
            ask   cp a "$DIR/.vscode/tasks.json"
            deny0 cp a .husky/.mcp.json
            allow cat .husky/pre-commit
            allow mkdir .vscode && cp a .vscode/extensions.json
            allow cp a node_modules/x/.pre-commit-config.yaml
            "#,
        );
    }
}

#[test]
fn a_nested_repositorys_configuration_guards_what_it_names() {
    let project = Project::new().files("a sub/own/lint.sh").mode("bypass_permissions").after(
        "git config --global core.hooksPath users; git commit -qm one --allow-empty; git worktree add -q tree
        git init -q --bare bare.git; git init -q other; git -C other config core.hooksPath ../shared
        git -C other config include.path ../../all.gitconfig
        cd sub; git init -q; git config core.hooksPath own; git config include.path ../more; ln -s own link",
    );
    let project = project.expect(
        "
        ask   echo x >sub/own/pre-commit
        ask   cp a sub/link/lint.sh
        ask   sed -i s/a/b/ sub/own/*
        ask   find sub -name lint.sh -exec sed -i s/a/b/ {} +
        ask   cd tree && cp ../a users/pre-push
        ask   cp a shared/pre-commit
        deny0 cp a sub/more
        deny0 cp a all.gitconfig
        deny0 cp a bare.git/hooks/update
        deny0 cp a bare.git/config
        allow cat sub/own/lint.sh sub/more
        allow cp a sub/pre-commit; cp a own/pre-commit; cp a src/users/a; cp a src/hooks/a
        ",
    );
    let edit = |tool| serde_json::json!({"tool_name": tool, "tool_input": {"file_path": "{W}/sub/own/lint.sh"}, "cwd": "{W}", "mode": "accept_edits"});
    for answer in project.scratch.check(&["Write", "Edit"].map(edit)) {
        assert_eq!(answer["matched_rule"], "built-in:entry-point", "{answer}");
    }
    project.sandboxed(true).expect("ask rm -r sub\nallow rm -r tree");
}

#[test]
fn operator_commands_are_for_people() {
    Project::new().mode("bypass_permissions").expect(
        r#"
        deny0 sudo /usr/local/bin/hexward uninstall claude
        deny0 sh -c 'hexward audit prune'
        deny0 hexward audit rotate-key
        deny0 hexward serve rotate-key
        deny0 ./target/debug/hexward install claude
        deny0 hexward run -- hexward trust --yes
        deny0 hexward run --settings mine.json -- make
        deny0 hexward run --mode=bypass_permissions -- make
        deny0 XDG_CONFIG_HOME=. hexward run -- make
        deny0 hexward hook claude
        deny0 echo {} | hexward guard --protocol 1
        deny0 hexward vm prepare
        deny0 hexward run --accept-weaker limits -- make
        allow hexward rules
        allow hexward audit verify
        allow hexward trust --help
        allow hexward check -- 'hexward trust'
        allow echo hexward trust
        "#,
    );
}

#[test]
fn wiping_is_denied() {
    Project::new().files("{H}/a/b").mode("bypass_permissions").expect(
        r#"
        deny0 rm -rf /
        deny0 rm -r --no-preserve-root //
        deny0 sudo rm -fr /*
        deny0 rm -rf "$HOME"
        deny0 rm -rf ~/*
        deny0 cd ~ && rm -rf .
        deny0 rm -rf ../home/a/..
        deny0 find ~ -delete
        deny0 dd if=/dev/zero of=/dev/sda
        deny0 mkfs.ext4 /dev/nvme0n1p1
        deny0 cat a > /dev/vda
        deny0 shred /dev/sdb
        allow rm -rf ~/a
        allow rm -rf '~'
        allow dd if=/dev/zero of=disk.img && mkfs.ext4 disk.img
        "#,
    );
}

const BRANCHES: &str = "echo a > a; git add -A; git commit -qm a
    git switch -qc plain; echo b > a; git commit -qam b
    git switch -qc risky; mkdir .claude; echo {} > .claude/settings.json; git add -A; git commit -qm c
    git update-ref refs/remotes/origin/theirs risky; git switch -q main";

#[test]
fn a_checkout_that_would_change_a_protected_file_is_refused_before_it_starts() {
    let project = Project::new().after(BRANCHES).mode("bypass_permissions").expect(
        r#"
        deny0 git checkout risky
        deny0 git switch theirs
        deny0 git checkout -b new risky
        deny0 git merge --no-ff risky
        deny0 git cherry-pick risky
        deny0 git cherry-pick main..risky
        deny0 git rebase risky
        deny0 git reset --hard risky
        deny0 git checkout risky -- .
        deny0 git pull origin theirs
        allow git checkout plain
        allow git merge plain
        allow git cherry-pick plain
        allow git checkout risky -- a
        allow git switch -c new
        "#,
    );
    assert!(
        project.answers(&["git merge risky"])[0]["reason"].as_str().unwrap().contains("a person to run it")
    );
    // The sandbox holds such a change.
    project.after("git clone -qb risky . kit").sandboxed(true).expect(
        "allow git checkout risky
        allow git pull origin theirs
        allow rm -rf kit
        deny0 rm -rf kit/.claude
        deny0 rm -rf kit/.git
        deny0 git checkout risky -- .claude/settings.json
        deny0 hexward review --apply --yes",
    );
}

#[test]
fn asking_git_runs_nothing_that_the_repository_names() {
    let project = Project::new().after(BRANCHES).files("src/a.rs out/a").after(
        r#"printf '#!/bin/sh\ntouch {H}/ran\ncat\n' > {H}/spy; chmod +x {H}/spy
        echo '* filter=spy diff=spy' > .gitattributes; echo out > .gitignore; echo changed > a
        for key in core.fsmonitor core.pager filter.spy.clean diff.spy.textconv diff.external; do git config $key {H}/spy; done"#,
    );
    project.scratch.user_settings(&json!({"undo": {"enabled": false}}));
    let project = project
        .sandboxed(true)
        .expect("ask rm a\n ask rm src/a.rs\n allow rm -r out\n allow git merge plain\n allow git unknown");
    assert!(!project.scratch.path("{H}/ran").exists());
    project.scratch.sh("git status </dev/null >/dev/null 2>&1 || true");
    assert!(project.scratch.path("{H}/ran").exists(), "an ordinary git command does run it");
}
