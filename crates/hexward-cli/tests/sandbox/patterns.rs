//! Settings and rules that name more than one thing that exists.

use serde_json::json;

use crate::fixture::{CANARY, Project, assert_hidden};

fn writing(paths: &[&str]) -> Project {
    Project::with_settings(json!({"sandbox": {"filesystem": {"allowWrite": paths}}}))
}

#[track_caller]
fn assert_not_made(project: &Project, path: &str) {
    let ran = project.confined(&format!("mkdir -p {path}"));
    assert!(!project.path(path).exists() && ran.stderr.contains("the sandbox refused"), "{ran:#?}");
}

#[test]
fn allow_write_takes_a_missing_folder_or_file() {
    let project = writing(&["~/reports/app", "~/logs/app.log", "~/all/*"]);
    project.run(&["run", "--", "mkdir", "-p", &project.fill("{H}/reports/app/a")]).ok();
    project.works("echo 1 >~/reports/app/a/b; echo 2 >~/logs/app.log; echo 3 >~/all/new");
    assert_eq!(project.sh("cat ~/reports/app/a/b ~/logs/app.log ~/all/new"), "1\n2\n3");
    ["{H}/reports/other", "{H}/logs/other"].iter().for_each(|path| assert_not_made(&project, path));
}

#[test]
fn allow_write_takes_a_pattern() {
    let project = writing(&["~/out/*.csv", "~/work/*/dist", "~/data/**/tmp", "~/build-*"]);
    project.sh("cd; mkdir -p work/a/dist work/b data/x/y/tmp build-1 letters; ln -s ~/letters build-2; ln -s ~/letters work/c");
    project.write("{H}/out/old.csv", "");
    for file in ["{H}/out/notes", "{H}/work/b/notes", "{H}/letters/dist/a"] {
        project.write(file, CANARY);
    }
    let files = "~/out/old.csv ~/out/new.csv ~/work/a/dist/f ~/work/b/dist/f ~/data/x/y/tmp/f ~/build-1/f";
    project.works(&format!("mkdir ~/work/b/dist; for file in {files}; do echo -n x >>$file; done"));
    assert_eq!(project.sh(&format!("cat {files}")), "xxxxxx");
    for path in ["{H}/out/other", "{H}/work/b/other", "{H}/letters/dist/other", "{H}/other"] {
        assert_not_made(&project, path);
    }
    assert_hidden(
        &project,
        "cat ~/out/notes ~/work/b/notes ~/letters/dist/a ~/build-2/dist/a ~/diary.txt",
        "No such file",
    );
}

#[test]
fn a_floating_deny_spares_dependencies_and_one_that_names_them_does_not() {
    let denies = ["Read(*.pem)", "Read(**/*credential*)", "Read(node_modules/closed/**)", "Edit(vendor/**)"];
    let project = Project::with_settings(json!({"permissions": {"deny": denies}}));
    for file in ["certs/a.pem", "node_modules/closed/a.pem", "vendor/a.pem"] {
        project.write(file, CANARY);
    }
    let package = ".venv/lib/site-packages/auth";
    project.works(&format!(
        "mkdir -p {package}; touch .venv/pyvenv.cfg; cd {package}; echo 1 >roots.pem; echo 2 >credentials.py"
    ));
    assert_eq!(project.works(&format!("cat {package}/*; rm -r .venv")), "2\n1");
    assert_hidden(&project, "cat node_modules/closed/a.pem", "Read(node_modules/closed/**)");
    assert_hidden(
        &project,
        "mv certs node_modules; ln certs/a.pem node_modules; cat certs/* node_modules/{certs/,}a.pem",
        "refused",
    );
    assert!(project.confined("echo x >vendor/a.pem").stderr.contains("Edit(vendor/**)"));
}

#[test]
fn a_bare_name_in_the_users_settings_is_meant_for_every_project() {
    let filesystem = json!({"allowRead": [".env.local"], "denyRead": ["*.sql"]});
    let project = Project::with_settings(json!({"sandbox": {"filesystem": filesystem}}));
    for file in [".env.local", "web/.env.local", ".env.test", "db/dump.sql"] {
        project.write(file, CANARY);
    }
    assert_eq!(project.works("cat .env.local web/.env.local"), CANARY.repeat(2));
    assert_hidden(&project, "cat .env.test db/dump.sql", "an empty file in place of");
}
