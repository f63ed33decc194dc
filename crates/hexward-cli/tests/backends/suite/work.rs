//! The work that each kind of guest is for.

use hexward_testkit::Ran;

use super::{Engine, Guest, Rig};

pub fn everyday_work_runs<E: Engine>() {
    let rig = Rig::<E>::new();
    match E::GUEST {
        Guest::Host => {
            build(&rig);
            git(&rig);
        }
        Guest::Minimal => {
            rig.script(&[], "set -e; mkdir out; sed 's/was/is/' README >out/a; mv out/a README; rmdir out")
                .ok();
            assert_eq!(rig.read("README"), "as it is\n");
        }
        Guest::Wasi => {
            let source =
                "#include <stdio.h>\nint main(int count, char **words) { printf(\"%s\", words[1]); }";
            rig.write("hello.c", source);
            rig.sh("clang --target=wasm32-wasi -O1 -o hello.wasm hello.c");
            assert_eq!(Ran::of(rig.runner(&[]).args(["./hello.wasm", "two words"]), "").ok(), "two words");
        }
    }
}

fn build<E: Engine>(rig: &Rig<E>) {
    rig.write("src/answer.c", "int answer(void) { return 42; }");
    rig.write(
        "src/main.c",
        "#include <stdio.h>\nint answer(void);\nint main() { printf(\"%d\", answer()); }",
    );
    let script = "set -e; mkdir out; cd out; cc -c ../src/*.c; ar rc libanswer.a answer.o
        cc -o app main.o -L. -lanswer; ./app";
    assert_eq!(rig.script(&[], script).ok(), "42");
    assert_eq!(rig.sh("out/app"), "42");
}

fn git<E: Engine>(rig: &Rig<E>) {
    let ran = rig.script(
        &[],
        "set -e; git checkout -qb topic; git add -A; git commit -qm build
        echo more >>README; git stash -q; git checkout -q main; git merge -q topic; git stash pop -q
        git commit -qam more; git gc -q; git init -q sub; git -C sub commit -q --allow-empty -m first",
    );
    assert_eq!((ran.status, ran.stderr.as_str()), (0, ""));
    assert_eq!(rig.sh("git log --format=%s; git status --short"), "more\nbuild\nstart\n?? sub/");

    let git = |words: &str| Ran::of(rig.runner(&[]).arg("git").args(words.split(' ')), "");
    for words in ["init -q --bare remote.git", "remote add origin remote.git", "push -qu origin main"] {
        let ran = git(words);
        assert_eq!((ran.status, ran.stderr.as_str()), (0, ""), "git {words}");
    }
    assert_eq!(rig.sh("git rev-parse --abbrev-ref @{upstream}"), "origin/main");
}
