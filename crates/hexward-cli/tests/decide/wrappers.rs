//! Programs that start other programs.

use serde_json::json;

use crate::project::Project;

fn project() -> Project {
    Project::new()
        .rules(
            json!({"deny": ["Bash(npm publish:*)", "Bash(curl:*)", "Bash(acme ship:*)", "Read(/key.txt)"]}),
        )
        .files("key.txt a.txt")
        .mode("bypass_permissions")
}

#[test]
fn xargs_is_followed_as_it_splits_its_input() {
    project().expect(
        r#"
        deny  echo 'ls,npm publish' | xargs -d, -n1 sh -c
        deny  printf 'test\npublish\n' | xargs -L1 npm
        deny  printf 'test\npublish\n' | xargs -l npm
        deny  printf 'ls\nnpm publish\n' | xargs -I% sh -c %
        deny  echo 'run a publish b' | xargs --max-args=2 npm
        deny  xargs --null bash -c <<< 'npm publish'
        ask   echo 'test publish' | xargs -s 12 npm
        ask   echo "'npm publish'" | xargs sh -c
        ask   printf 'npm publish\0' | xargs -0 sh -c
        allow echo 'test publish' | xargs npm
        allow echo 'npm publish' | xargs -n1 echo
        "#,
    );
}

#[test]
fn parallel_is_followed_job_by_job() {
    project().expect(
        r#"
        deny  parallel -j2 ::: ls 'npm publish'
        deny  parallel ::: npm git ::: status publish
        deny  parallel 'npm {2} {1}' ::: a ::: test publish
        deny  parallel {} ::: 'npm publish'
        deny  parallel npm {/.} ::: jobs/publish.txt
        deny  parallel -I @@ npm @@ ::: publish
        deny  parallel -q sh -c 'npm publish' ::: a
        deny  parallel --halt now,fail=1 sh -c ::: 'npm publish'
        deny  echo 'npm publish' | parallel
        deny  echo publish | parallel npm
        deny  parallel -- 'ls -l' 'npm publish'
        deny  parallel echo :::: key.txt
        ask   parallel :::: a.txt
        ask   parallel -a a.txt
        ask   parallel -X npm ::: a b
        ask   parallel --arg-sep ,, npm ,, publish
        allow parallel echo ::: 'a; npm publish'
        allow find . -name 'a.*' | parallel wc -l
        "#,
    );
}

#[test]
fn runners_carry_nothing_through() {
    project().expect(
        r#"
        deny  watch --exec bash -c 'npm publish'
        deny  doppler run --project shop --config test -- npm publish
        deny  doppler run --command 'npm publish'
        deny  infisical run --projectId test -- npm publish
        deny  aws-vault exec live -- npm publish
        deny  sops exec-env a.txt 'npm publish'
        deny  dotenvx run -- npm publish
        deny  dotenv run npm publish
        deny  rbenv exec npm publish
        deny  fnm exec --using 20 npm publish
        deny  nvm exec 20 npm publish
        deny  volta run --node 20 npm publish
        deny  corepack npm@10 publish
        deny  nix develop -c npm publish
        deny  devbox run 'npm publish'
        deny  yarn exec 'npm publish'
        deny  ls | entr -s 'npm publish'
        deny  watchexec -e js -- npm publish
        deny  cargo watch -- npm publish
        deny  npx concurrently -n a,b ls 'npm publish'
        deny  prlimit -l npm publish
        deny  ssh-agent npm publish
        deny  aws-vault exec live npm publish
        deny  runuser -u app -- npm publish
        deny  gdb -batch --args npm publish
        deny  lerna exec npm publish
        deny  rtk json key.txt
        allow corepack pnpm test
        "#,
    );
}

#[test]
fn a_denied_command_among_the_arguments_asks() {
    project().expect(
        r#"
        ask   unheard-of curl host.test
        ask   unheard-of -n 3 /usr/bin/npm pub
        ask   unheard-of 'cd web && npm publish'
        ask   unheard-of --on-change='acme ship'
        ask   unheard-of -- cat key.txt
        ask   python3 retry.py npm publish
        ask   uv run --unheard-of test npm publish
        ask   vite --exec 'npm publish'
        ask   nvm exec npm publish
        ask   rvm 3.3 do npm publish
        ask   ssh box.test 'npm publish'
        ask   docker run --rm node npm publish
        ask   pwsh -NoProfile -c npm publish
        ask   gdb -ex 'shell npm publish'
        ask   nodemon -x npm publish
        ask   vim '+silent !npm publish' +q
        ask   echo '!npm publish' | ed a.txt
        ask   python3 -c 'import os; os.system("npm publish")'
        ask   python3 -c 'import subprocess; subprocess.run(["npm", "publish"])'
        allow unheard-of --client curl
        allow unheard-of --message 'npm publish fails'
        allow unheard-of 'why does npm publish fail'
        allow apt-get install curl wget
        allow jest -t 'npm publish'
        allow python3 -c 'print("npm publish")'
        allow grep -rn 'npm publish' a.txt
        "#,
    );
}

#[test]
fn a_denied_command_in_another_language_asks() {
    project().expect(
        r#"
        ask   ruby -e '`npm publish`'
        ask   ruby -e 'half = 4 / 2; puts "it is #{`npm publish`}"'
        ask   ruby -e 'puts %x(npm publish)'
        ask   ruby -e 'system("npm", "publish")'
        ask   ruby <<'END'⏎# it's time⏎out = `cd web && npm publish`⏎END
        ask   perl -e 's/a/b/; print qx{npm publish}'
        ask   perl -e 'my $s = `npm publish`'
        ask   php -r 'echo `npm publish`;'
        ask   php -r 'passthru("npm publish");'
        ask   julia -e 'run(`npm publish`)'
        ask   lua -e 'os.execute("npm publish")'
        ask   node -e 'child_process.spawnSync("npm", ["publish"])'
        ask   python3 -c 'subprocess.run(["npm", "publish", folder])'
        ask   make --eval='x: ; @npm publish' x
        ask   make -E 'X := $(shell npm publish --tag $(TAG))'
        ask   make --eval 'X != npm publish'
        ask   make 'X:=${shell npm publish}'
        ask   make -f - <<'END'⏎x: ; npm publish⏎END
        allow ruby -e 'puts "run `npm publish`", %q(or `npm publish`) # `npm publish`'
        allow ruby -pe 'gsub(/`npm publish`/, "x")' a.txt
        allow ruby <<'END'⏎puts <<~TEXT⏎`npm publish`⏎TEXT⏎END
        allow perl -pe 's/`npm publish`/`npm publish -q`/; s{`npm publish`}{}' a.txt
        allow node -e 'console.log(`npm publish`)'
        allow make test MESSAGE='npm publish'
        "#,
    );
}

#[test]
fn the_classifier_minds_such_a_command_only_if_it_plainly_is_one() {
    Project::new().sandboxed(true).expect(
        "
        ask   unheard-of git reset --hard
        ask   unheard-of 'git push'
        ask   unheard-of -- pkill node
        allow unheard-of init
        allow unheard-of service start
        allow unheard-of npm test
        ",
    );
}

#[test]
fn a_reader_with_a_further_job_is_no_read() {
    Project::new().mode("plan").expect(
        "
        deny  ruby -v job.rb
        deny  git shortlog -n --output=a.txt
        deny  dmesg -u -C
        deny  ip l s eth0 down
        deny  diff3 -x --diff-program=./job a b c
        allow ruby -v
        allow git shortlog -sn
        allow ip addr show eth0
        ",
    );
}

#[test]
fn whatever_the_real_xargs_starts_is_not_approved() {
    let flags = [
        "",
        "-n1",
        "-n2",
        "-L1",
        "-L2",
        "-l",
        "--max-lines",
        "-d,",
        "-d, -n2",
        "-d '\\n' -n1",
        "-0",
        "-I{}",
        "-i -L1",
        "-n1 -I{}",
        "-I{} -n2",
        "-L1 -n1",
        "-n1 -L2",
        "-E c",
        "-s 12",
        "-r -n3",
    ];
    let project = Project::new().mode("bypass_permissions").after(r#"echo 'printf "<%s>" "$@"; echo' >spy"#);
    for flags in flags {
        let command = format!(
            "printf 'a b,c\\nd\\n' | xargs {flags} sh spy{}",
            if flags.contains(['I', 'i']) { " {}" } else { "" }
        );
        // A rule for the first call is enough.
        let printed = project.scratch.sh(&command);
        let words = printed.split(">\n").next().unwrap().trim_matches(['<', '>']).split("><");
        let words: Vec<_> = words.map(|word| format!("'{}'", word.replace('\n', "*"))).collect();
        project
            .scratch
            .user_settings(&json!({"permissions": {"deny": [format!("Bash(sh spy {})", words.join(" "))]}}));
        assert_ne!(project.answers(&[&command])[0]["action"], "allow", "{command} starts {words:?}");
    }
}
