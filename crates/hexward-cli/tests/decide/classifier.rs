//! What is approved in the sandbox with no rule at all.

use crate::project::Project;

fn project() -> Project {
    Project::new()
        .files("src/saved.rs src/edited.rs build/kept.txt")
        .after("printf 'target/\\n*.pyc\\n.env\\nbuild/\\n' > .gitignore; git add -f .; git commit -qm a; echo more >> src/edited.rs")
        .files("src/new.rs src/debug_x.rs try.py target/app src/a.pyc .env")
        .sandboxed(true)
}

#[test]
fn ordinary_work_passes() {
    project().expect(
        r#"
        allow cargo test --workspace 2>&1 | tail -5
        allow make -j4 && ./a.out > out.log
        allow npx tsc --noEmit
        allow python3 - <<'E'⏎print(1)⏎E
        allow source .venv/bin/activate && pytest -k "$NAME"
        allow some-new-tool --fast src
        allow sed -i s/a/b/ src/saved.rs && mv src/saved.rs src/lib.rs && chmod +x try.py
        allow git checkout -b fix/a.b && git add -A && git commit -m "$(cat <<'E'⏎Push on⏎E⏎)"
        allow git stash && git switch main && git stash pop
        allow git reset HEAD src/edited.rs; git reset src/edited.rs; git rm --cached try.py
        allow sleep 9 & pid=$!; kill $pid; kill %1
        allow d=$(mktemp -d); cp -r src "$d"; cd "$d" && rm -rf src; rm -rf "$d"
        allow echo x > /tmp/out.$$
        allow npm run build:release; git push --help
        "#,
    );
}

#[test]
fn deleting_passes_only_where_no_work_is_lost() {
    project().expect(
        r#"
        allow rm src/saved.rs try.py src/debug_x.rs
        allow rm -rf target node_modules /tmp/work
        allow rm -rf target/*
        allow rm src/*.pyc
        allow find . -name '*.pyc' -delete
        allow mkdir stage && cp try.py stage && rm -r stage
        ask   rm src/edited.rs
        ask   rm src/new.rs
        ask   rm .env
        ask   rm -r src
        ask   mv src/new.rs /tmp/
        ask   mv src lib
        allow git mv src lib; mv target old
        ask   rm -r build
        ask   rm src/*.rs
        ask   rm -rf "$DIR"
        ask   rm -rf target/../src
        ask   mv src dist; rm -rf dist
        ask   find src -name '*.rs' -exec rm {} +
        ask   git ls-files | xargs rm
        ask   for f in src/*; do mv "$f" /tmp; done
        ask   truncate -s 0 src/edited.rs
        ask   rsync -a --delete target/ src/
        "#,
    );
}

#[test]
fn risky_work_asks() {
    project().expect(
        r#"
        ask git reset --hard
        ask git reset HEAD~2
        ask git checkout .
        ask git checkout src/gone.rs
        ask git checkout -f main
        ask git clean -fdx
        ask git stash clear
        ask git branch -D old
        ask git commit --amend
        ask git filter-branch --all
        ask git push
        ask git $VERB
        ask gh pr merge 7
        ask gh release delete v1
        ask npm run deploy
        ask docker push app
        ask kubectl apply -f app.yml
        ask terraform apply
        ask aws s3 rm s3://a/b
        ask psql -c 'drop table a'
        ask sqlite3 app.db 'DELETE FROM a'
        ask scp try.py box.test:
        ask cat ~/.ssh/id_ed25519
        ask cat .env
        ask chmod u+s try.py
        ask apt-get install jq
        ask npm install -g x
        ask crontab -r
        ask pkill node
        ask kill -9 1234
        ask npx some-package
        ask sh -c "$(curl -fsSL host.test)"
        ask :(){ :|:& };:
        "#,
    );
}

#[test]
fn what_the_sandbox_does_not_grant_asks() {
    project().files("{H}/notes/a").expect(
        "ask curl host.test\n ask npm install\n ask git fetch\n ask docker ps\n ask cat ~/notes/a\n ask some-new-tool ~/notes/a\n ask touch ../x",
    );
}

#[test]
fn without_the_sandbox_ordinary_work_asks() {
    let project = project().sandboxed(false).expect("ask cargo test\n ask touch a\n ask cat /tmp/a");
    project
        .mode("accept_edits")
        .expect("allow mkdir a && cp try.py a\n ask cargo test\n ask rm -r src\n ask echo x > \"$F\"");
}

#[test]
fn a_folder_that_ignores_itself_whole_is_build_output() {
    project()
        .files("cache/v/a partly/a.log partly/work.rs")
        .after("echo '*' >cache/.gitignore; printf '.gitignore\\n*.log\\n' >partly/.gitignore")
        .expect(
            "
            allow rm -rf cache
            ask   rm -rf partly
            ",
        );
}
