//! Allow rules approve what is certain, and reading needs no rule.

use serde_json::json;

use crate::project::Project;

#[test]
fn only_what_is_certain_is_allowed() {
    Project::new()
        .rules(json!({"allow": ["Bash(npm test:*)", "Bash(make check)", "Bash(git diff:*)", "Bash(git commit:*)", "Bash(find:*)"]}))
        .files("web/a.js")
        .expect(
            r#"
        allow timeout 60 nice npm test -- --watch=false
        allow NODE_ENV=test PORT=3000 npm test
        allow export CI=1; npm "test"
        allow t=test; npm $t
        allow for d in web .; do (cd "$d" && npm test); done
        allow cd "$(git rev-parse --show-toplevel)" && make check
        allow bash -c 'make check && npm test'
        allow npm test "$PATTERN"
        allow GIT_PAGER=cat git diff
        allow API=http://localhost:3000/v1 npm test
        allow git -C web --no-pager commit -m x
        ask   git -c core.hooksPath=web commit -m x
        ask   git -C .. commit -m x
        allow find . -name '*.js' -exec wc -l {} +
        ask   npm test; npm install
        ask   npm testing
        ask   npm 'test x'
        ask   npm test$X
        ask   npm test $(touch x)
        ask   make check $MORE
        ask   PATH=.:$PATH npm test
        ask   PATH=bin; npm test
        ask   export NODE_OPTIONS='--require ./x.js'; npm test
        ask   env BASH_ENV=x make check
        ask   read PATH; make check
        ask   hash -p ./x npm; npm test
        ask   npm() { ./x; }; npm test
        ask   npm test --script-shell=./x
        ask   sudo npm test
        ask   cd .. && npm test
        ask   cd "$DIR" && npm test
        ask   git diff --output=../x
        ask   npm test > out.txt
        ask   find . -name '*.js' -exec node {} \;
        ask   find . -name '*.js' -delete
        ask   find /etc -name x
        "#,
        );
}

#[test]
fn a_rule_for_a_wrapper_covers_only_a_command_that_it_names() {
    let allow =
        ["sudo systemctl status:*", "xargs:*", "bash:*", "uv run:*", "timeout 5 cargo run", "python3:*"];
    Project::new().rules(json!({"allow": allow.map(|rule| format!("Bash({rule})"))})).expect(
        r#"
        allow sudo systemctl status app
        allow uv run pytest -x
        allow timeout 5 cargo run
        allow python3 -m pytest
        allow bash build.sh
        ask   sudo systemctl stop app
        ask   ls | xargs node
        ask   bash -c 'node x'
        ask   uv run bash -c 'node x'
        ask   uv run $X
        ask   python3 /opt/x.py
        "#,
    );
}

#[test]
fn rules_as_hosts_save_them_match_their_own_command() {
    let allow = [
        "Bash(PYTHONPATH=. python -m app:*)",
        r#"Bash(node -e "console.log\(process.arch\)")"#,
        "Bash(git commit -m ':*)",
        r#"Bash(acme "Exit: $?")"#,
        "Bash(~/bin/tool:*)",
        "Bash(cargo test 2>&1)",
        "Bash(./scripts/*)",
        r#"Bash(PATH="$HOME/bin:$PATH" acme build:*)"#,
    ];
    Project::new().rules(json!({"allow": allow})).expect(
        r#"
        allow PYTHONPATH=. python -m app run
        allow node -e "console.log(process.arch)"
        allow git commit -m 'Fix it'
        allow acme "Exit: $?"
        allow $HOME/bin/tool x
        allow cargo test 2>&1
        allow ./scripts/a.sh x
        ask   ./scripts/../a.sh
        allow PATH="$HOME/bin:$PATH" acme build all
        ask   PYTHONPATH=/x python -m app run
        ask   LD_PRELOAD=x PYTHONPATH=. python -m app
        ask   PATH="/x:$PATH" acme build
        "#,
    );
}

#[test]
fn a_suggested_rule_allows_its_command() {
    let commands = [
        "cargo test 'a b'",
        "PYTHONPATH=lib python x.py",
        r"acme 'a\\b' '(c)' ';'",
        "sudo make",
        "uv run pytest",
    ];
    for command in commands {
        let reason = Project::new().answers(&[command])[0]["reason"].as_str().unwrap().to_owned();
        let rules =
            reason.split_once("for good, add ").and_then(|(_, rest)| rest.rsplit_once(" to permissions"));
        let rules: Vec<_> = rules.unwrap_or_else(|| panic!("{reason}")).0.split(" and ").collect();
        Project::new().rules(json!({"allow": rules})).expect(&format!("allow {command}"));
    }
}

const READS: &str = r#"
    allow git --no-pager log --oneline -5 --format='%h %s' -- src
    allow git diff $(git merge-base HEAD main)..HEAD --stat
    allow git branch -avv; git tag -l 'v*'; git remote -v; git stash list; git config user.name
    allow git show HEAD:src/a.rs | sed -n '1,5p;/w x/p'
    allow rg -n --glob '!target' -tpy 'a|b' src | head -20
    allow awk -F: '$3 > 10 { n++ } END { print n / 2 }' src/a.rs
    allow find src -type f -name '*.rs' -print0 | xargs -0 grep -c fn
    allow git ls-files | while read -r f; do wc -l "$f"; done
    allow wc -l $(find . -name '*.rs')
    allow for i in $(seq 3); do :; done; for ((i = 0; i < 3; i++)); do echo $i; done
    allow n=$(wc -l < src/a.rs); sed -n "$((n - 1)),${n}p" src/a.rs
    allow for f in src/{a,b}.rs; do echo "${f%.rs}"; cat "${f%.rs}.rs"; done
    allow diff <(sort src/a.rs) <(sort -u src/a.rs) || true
    allow tar tzf a.tgz; unzip -l a.zip; gzip -dc a.gz
    allow command -v cargo && cargo --version
    allow cat <<< hello; date +%F; ps aux | grep x
    allow set -euo pipefail; cd src || exit 1; ls -la
"#;

const NOT_READS: &str = r#"
    ask cat --frobnicate src/a.rs
    ask sort --out=x src/a.rs
    ask sort --compress-program=./x src/a.rs
    ask sort $FLAGS src/a.rs
    ask uniq src/a.rs out
    ask uniq src/*.rs
    ask xxd -r src/a.rs out
    ask tree -o out
    ask less '+!./x' src/a.rs
    ask find . -fprint out
    ask sed 's/a/b/w out' src/a.rs
    ask sed -f edit.sed src/a.rs
    ask awk '{ print > "out" }' src/a.rs
    ask awk '{ print | "sort" }' src/a.rs
    ask git grep -O./x fn
    ask git diff --ext-diff
    ask git tag v1
    ask git branch new
    ask git stash
    ask git clean -n --no-dry-run
    ask git reflog expire --all
    ask git config user.name x
    ask git symbolic-ref HEAD refs/heads/x
    ask git --git-dir=other status
    ask date -s tomorrow
    ask hostname other
    ask yq -i .a=1 a.yml
    ask tar tf a.tar --checkpoint-action=exec=./x
    ask n=$(cat src/a.rs); echo $((n + 1))
"#;

#[test]
fn reading_needs_no_rule_and_passes_plan_mode() {
    Project::new().files("src/a.rs src/b.rs").expect(READS).mode("plan").expect(READS);
}

#[test]
fn a_flag_or_script_that_does_more_is_no_read() {
    Project::new()
        .files("src/a.rs src/b.rs")
        .expect(NOT_READS)
        .mode("plan")
        .expect(&NOT_READS.replace("    ask ", "deny "));
}

#[test]
fn reading_outside_the_allowed_folders_asks() {
    Project::new().files("a {H}/diary").after("ln -s {H} out; mkdir -p odd; touch odd/HEAD").expect(
        r#"
        ask cat ~/diary
        ask cat out/diary
        ask cat */diary
        ask ls ..
        ask echo ~/*
        ask git -C ~ status
        ask git diff --no-index a ~/diary
        ask cd; cat diary
        ask cat "$(echo ~/diary)"
        ask cat a | xargs cat
        ask jq -n --rawfile x ~/diary '$x'
        ask sed 'r ../home/diary' a
        ask cd odd && git status
        ask env
        ask ps eww
        "#,
    );
}

#[test]
fn a_prompt_says_what_the_command_does() {
    let project = Project::new().after("git commit -q --allow-empty -m a; git worktree add -q ../topic");
    for setting in ["protocol.file.allow=always", "core.hooksPath=/dev/null", "http.proxy=proxy.test"] {
        let command = format!("git -c {setting} submodule update");
        let answer = project.answers(&[&command]).remove(0);
        assert_eq!(answer["action"], "ask");
        assert_eq!(answer["suggested_rules"], json!([format!("Bash({command})")]));
    }
    let project = project.rules(json!({"allow": ["Bash(make)"]})).sandboxed(true);
    for (command, reason) in [
        ("cd ../topic && make", "writing"),
        ("git -C ../topic commit -m a", "writing"),
        ("ls ../topic", "listing"),
        ("git remote remove origin", "changes where this repository fetches and pushes"),
    ] {
        let answer = project.answers(&[command]).remove(0);
        assert!(answer["action"] == "ask" && answer["reason"].as_str().unwrap().contains(reason), "{answer}");
    }
}
