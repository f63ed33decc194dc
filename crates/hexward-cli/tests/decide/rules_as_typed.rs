//! A rule holds as it is plainly meant, and no further.

use serde_json::json;

use crate::project::Project;

fn denying(rules: &[&str]) -> Project {
    Project::new().rules(json!({"deny": rules})).mode("bypass_permissions")
}

#[test]
fn other_names_of_programs_subcommands_and_flags_match() {
    let rules = [
        "Bash(pip3 install:*)",
        "Bash(mvn deploy:*)",
        "Bash(npm i:*)",
        "Bash(cargo remove:*)",
        "Bash(docker push:*)",
        "Bash(git push --no-verify:*)",
        "Bash(git merge --ff-only:*)",
        "Bash(base:*)",
    ];
    let lines = "
        deny  pip3.12 install a
        deny  python -m pip install a
        deny  ./mvnw deploy
        deny  npm install
        deny  npm --silent isntall a
        deny  cargo rm a
        deny  docker image push a
        deny  git push --no-ver
        allow pip2 install a
        allow npm init -y
        allow npm run i
        allow git merge --ff main
        allow base64 a
    ";
    denying(&rules).expect(lines);
    // Many rules for one program are looked up by an index.
    let many: Vec<_> =
        (0..20).flat_map(|n| ["npm", "cargo"].map(|name| format!("Bash({name} verb{n})"))).collect();
    denying(&rules.into_iter().chain(many.iter().map(String::as_str)).collect::<Vec<_>>()).expect(lines);
}

#[test]
fn slips_of_the_pen_do_not_turn_a_rule_off() {
    let rules = [
        "Bash(rake db:*)",
        "Bash(npm run release:* --tag)",
        "Bash(\"git tag *\")",
        "Bash(command:make clean)",
        "Bash(helm:uninstall:*)",
        "Read(notes:*)",
        "Read({H}/diary)",
        "Read(file_path:plan.txt)",
        "Edit('docs/**')",
    ];
    denying(&rules).files("notes/a plan.txt").expect(
        "
        deny  rake db:seed
        deny  npm run release:web --tag
        deny  git tag v1
        deny  make clean
        deny  helm uninstall shop
        deny  cat notes/a
        deny  cat ~/diary
        deny  cat plan.txt
        deny  touch docs/a
        allow rake dbx
        allow npm run release
        ",
    );
}

#[test]
fn a_flag_belongs_to_the_program_that_reads_it() {
    denying(&[
        "Bash(sudo -i:*)",
        "Bash(sudo rm -f:*)",
        "Bash(uv run --with:*)",
        "Bash(python -m pytest -x:*)",
    ])
    .expect(
        "
        deny  sudo -i
        deny  sudo -u app rm -vf a
        deny  uv run --unheard-of a --with b pytest
        deny  python -m pytest -x
        allow sudo grep -i a b
        allow uv run pytest --with a
        ",
    );
}

#[test]
fn git_may_list_a_denied_file_but_not_show_it() {
    denying(&["Read(key.txt)"]).files("key.txt").expect(
        "
        allow git log --follow --stat key.txt
        allow git show --name-status HEAD -- key.txt
        deny  git diff key.txt
        deny  git diff --stat -U1 key.txt
        deny  git log -S secret -- key.txt
        deny  git log --patch-with-raw -- key.txt
        deny  git show --stat HEAD:key.txt
        deny  git blame -s key.txt
        ",
    );
}

#[test]
fn an_allow_rule_takes_a_path_with_or_without_its_dot() {
    Project::new()
        .rules(json!({"allow": ["Bash(./bin/lint:*)", "Bash(bash ci/*)", "Bash(./check)"]}))
        .expect(
            "
        allow bin/lint src
        allow bash ./ci/all.sh
        ask   check
        ask   /bin/lint
        ",
        );
}

#[test]
fn rules_for_other_tools_ignore_case_and_see_each_powershell_command() {
    let project = denying(&["croncreate", "mcp__DB__Drop*", "powershell(git push *)"]);
    let calls = [
        ("CronCreate", json!({})),
        ("mcp__db__drop_table", json!({})),
        ("PowerShell", json!({"command": "if ($ok) { Git  push origin }"})),
    ];
    let calls = calls.map(|(tool, input)| json!({"tool_name": tool, "tool_input": input, "cwd": "{W}"}));
    for answer in project.scratch.check(&calls) {
        assert_eq!(answer["action"], "deny", "{answer}");
    }
}
