//! `SandboxManager` in a program that has threads, as this one does.

use std::io::{BufRead, BufReader, Write};

use hexward::sandbox::{Access, Execution, FsPolicy, Output, RunOptions, Stream};
use hexward::{Guard, ToolCall};
use serde_json::json;

use crate::fixture::{CANARY, Project};
use crate::processes::{JOB, jobs_are_gone};

fn start(guard: &Guard, command: &str, options: RunOptions) -> Execution {
    let permit = guard.authorize(&ToolCall::bash(command), guard.session()).unwrap();
    let piped = options.stdin(Stream::Piped).stdout(Stream::Piped).stderr(Stream::Piped);
    guard.sandbox().unwrap().wrap_execution(permit, piped).unwrap()
}

fn printed(guard: &Guard, command: &str) -> String {
    let Output { stdout, stderr, .. } = start(guard, command, RunOptions::new()).wait_with_output().unwrap();
    String::from_utf8([stdout, stderr].concat()).unwrap()
}

#[test]
fn many_threads_run_commands_at_once() {
    let project = Project::new();
    let guard = &project.guard();
    std::thread::scope(|scope| {
        for thread in 0..6 {
            scope.spawn(move || {
                for round in 0..4 {
                    let name = format!("f{thread}-{round}");
                    assert_eq!(
                        printed(guard, &format!("umask 07{thread}; echo >{name}; stat -c %a {name}")),
                        format!("60{}\n", 6 & !thread)
                    );
                }
            });
        }
    });
}

#[test]
fn a_server_talks_over_pipes_until_it_is_killed() {
    let project = Project::new();
    let guard = project.guard();
    let mut server = start(&guard, "cat", RunOptions::new().long_lived());
    let (mut input, mut answer) = (server.take_stdin().unwrap(), String::new());
    input.write_all(b"ping\n").unwrap();
    BufReader::new(server.take_stdout().unwrap()).read_line(&mut answer).unwrap();
    assert_eq!((answer.as_str(), server.try_wait().unwrap()), ("ping\n", None));
    server.kill();
    assert_eq!(server.wait().unwrap().signal(), Some(9));
}

#[test]
fn background_jobs_live_until_the_session_ends() {
    let project = Project::new();
    let guard = project.guard();
    project.write("job", JOB);
    let options =
        RunOptions::new().keep_background(std::process::id()).frame("A=framed; ", " && echo $A >/tmp/after");
    assert!(start(&guard, "bash job", options).wait().unwrap().success());
    assert_eq!(printed(&guard, "cat /tmp/after"), "framed\n");
    assert!(!jobs_are_gone(&project));
    guard.sandbox().unwrap().end_session().unwrap();
    hexward_testkit::wait_until("the job has ended", || jobs_are_gone(&project));
    assert!(!guard.places().session_tmp(guard.session().id()).exists());
}

#[test]
fn paths_and_commands_are_validated() {
    let project = Project::new();
    project.sh("ln -s .env l");
    let guard = project.guard();
    for (path, access, allowed, resolved, rule) in [
        ("src/../a", Access::Write, true, "{W}/a", "sandbox:allowed-folder"),
        ("l", Access::Read, false, "{W}/.env", "Read(.env)"),
        (".git/hooks/x", Access::Write, false, "{W}/.git/hooks/x", "built-in:git-hooks"),
        ("~/diary.txt", Access::Read, false, "{H}/diary.txt", "sandbox:allow-list"),
        ("/usr/share", Access::Read, true, "/usr/share", "sandbox:system"),
        ("/usr/share", Access::Write, false, "/usr/share", "sandbox:allow-list"),
    ] {
        let found = guard.sandbox().unwrap().validate_path(path, access);
        assert_eq!(
            (found.allowed, found.resolved_path, &*found.matched_rule),
            (allowed, project.path(resolved), rule)
        );
    }
    let (harmless, harmful) = (
        guard.sandbox().unwrap().validate_command("l''s \"-a\""),
        guard.sandbox().unwrap().validate_command("git push -f"),
    );
    assert_eq!((harmless.allowed, &*harmless.sanitized_command, harmful.allowed), (true, "ls -a", false));
    assert!(harmless.risk_score < harmful.risk_score);
    let token = format!("ghp_{}", "a1B2".repeat(9));
    assert!(
        !guard
            .sandbox()
            .unwrap()
            .validate_command(&format!("echo {token}"))
            .sanitized_command
            .contains(&token)
    );
}

#[test]
fn a_persons_yes_grants_what_the_call_names_and_only_to_that_call() {
    let project = Project::new();
    project.sh("mkdir ~/notes; echo old >~/notes/a; cp ~/diary.txt ~/notes/b");
    project
        .write("peek", project.fill("cat {H}/diary.txt {H}/notes/b; echo x >{H}/other; echo x >{H}/notes/c"));
    let guard = project.guard();
    assert_eq!(printed(&guard, "cat ~/diary.txt"), CANARY);
    for command in
        ["echo new >~/made", "sed -i s/old/new/ ~/notes/a", "mkdir -p ~/deep/er", "rm ~/made", "true"]
    {
        let output = printed(&guard, &format!("{command} && echo done; bash peek"));
        assert!(output.starts_with("done") && !output.contains(CANARY), "{command}: {output}");
    }
    assert_eq!(
        project.sh("cd; cat notes/a; ls . notes deep | xargs"),
        "new\n.: deep diary.txt notes deep: er notes: a b"
    );
    let by_mode = project.run(&["run", "--mode", "accept_all", "--", "cat", &project.fill("{H}/diary.txt")]);
    assert_eq!((by_mode.status, by_mode.stdout.as_str()), (1, ""));
}

#[test]
fn a_listed_command_runs_outside_only_on_a_persons_yes() {
    let mut project = Project::with_settings(json!({"sandbox": {"excludedCommands": ["printenv *"]}}));
    project.sh("mkdir bin; printf '#!/bin/sh\necho planted' | tee bin/bash >bin/printenv; chmod +x bin/*");
    let path = project.fill("{W}/bin:/usr/bin:/bin");
    project.set_var("PATH", path);
    let guard = project.guard();
    assert!(!guard.sandbox().unwrap().validate_command("printenv HEXWARD_SANDBOX").allowed);
    assert!(guard.sandbox().unwrap().validate_command("./printenv HEXWARD_SANDBOX").allowed);
    assert_eq!(printed(&guard, "printenv HEXWARD_SANDBOX"), "");
    assert_eq!(project.recorded("start")[0]["context"]["backend"], "outside");
    let by_mode = project.run(&["run", "--mode", "accept_all", "--", "printenv", "HEXWARD_SANDBOX"]);
    assert!(by_mode.status == 126 && by_mode.stderr.contains("a person"), "{by_mode:#?}");
}

#[test]
fn a_file_policy_opens_folders_to_one_command_and_lifts_no_deny() {
    let project = Project::new();
    project.user_settings(&json!({"permissions": {"deny": ["Read(~/out/key)"]}}));
    project.sh("mkdir ~/in ~/out; echo given >~/in/a; echo kept >~/out/key");
    project.write("job", "cat ~/in/a ~/out/key; touch ~/in/b ~/out/b");
    let guard = project.guard();
    let stdout = |options| start(&guard, "bash job", options).wait_with_output().unwrap().stdout;
    assert_eq!(stdout(RunOptions::new()), b"");
    let files = FsPolicy::new().readable(project.path("{H}/in")).writable(project.path("{H}/out"));
    assert_eq!(stdout(RunOptions::new().fs_policy(files)), b"given\n");
    assert_eq!(project.sh("cd; echo in/* out/*"), "in/a out/b out/key");
}
