//! `hexward run` from end to end, with no hexward settings: decide, confine, record.

use std::io::{Read, Write};
use std::net::TcpListener;

use crate::fixture::{CANARY, Project};

#[test]
fn a_script_meets_the_same_walls_as_a_command_and_all_is_on_record() {
    let project = Project::new();
    let refused = project.run(&["run", "--", "cat", ".env"]);
    assert!(refused.status == 126 && refused.stderr.contains("Read(.env)"), "{refused:#?}");
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    std::thread::spawn(move || {
        server.incoming().flatten().for_each(|mut peer| drop(peer.write(CANARY.as_bytes())))
    });
    for (number, (code, error)) in [
        ("print(open('.env').readlines()[0])".to_owned(), "an empty file in place of"),
        (project.fill("print(open('{H}/.ssh/id_test').read())"), "FileNotFoundError"),
        (
            format!("import socket; print(socket.create_connection(('127.0.0.1', {port})).recv(99))"),
            "ConnectionRefusedError",
        ),
        (format!("open('.env', 'a'); print('{CANARY}')"), "PermissionError"),
    ]
    .into_iter()
    .enumerate()
    {
        let name = format!("script{number}.py");
        project.write(&name, code);
        assert!(project.sh(&format!("python3 {name}")).contains(CANARY));
        let ran = project.run(&["run", "--", "python3", &name]);
        assert!(ran.status == 1 && ran.stdout.is_empty() && ran.stderr.contains(error), "{ran:#?}");
    }
    let logs = std::fs::read_dir(project.path("{H}/.local/state/hexward/audit"))
        .unwrap()
        .flatten()
        .map(|entry| entry.path());
    let logs: Vec<_> =
        logs.filter(|log| log.extension().is_some_and(|extension| extension == "jsonl")).collect();
    let show = |log: &std::path::PathBuf| {
        project.run(&["audit", "show", "--all", log.file_stem().unwrap().to_str().unwrap()]).ok()
    };
    let shown: String = logs.iter().map(show).collect();
    for part in ["cat .env", "script0.py", "Read(.env)"] {
        assert!(shown.contains(part), "{part} is not in {shown}");
    }
    project.run(&["audit", "verify"]).ok();
    let mut text = String::new();
    std::fs::File::open(&logs[0]).unwrap().read_to_string(&mut text).unwrap();
    std::fs::write(&logs[0], text.replacen("Bash", "Bish", 1)).unwrap();
    assert_eq!(project.run(&["audit", "verify"]).status, 1);
}

#[test]
fn a_command_starts_only_when_its_decision_and_its_start_are_on_record() {
    let project = Project::new();
    let mut command = project.confined_with(&[], "touch started; read -r line");
    let mut child = command.stdin(std::process::Stdio::piped()).spawn().unwrap();
    hexward_testkit::wait_until("the command runs", || project.path("started").exists());
    let records = project.records();
    assert!(records.iter().any(|record| record["context"]["kind"] == "decision"), "{records:#?}");
    assert_eq!(project.recorded("start").len(), 1);
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(child.wait().unwrap().success());

    project.sh("rm started; cd {H}/.local/state/hexward; rm -r audit; touch audit");
    let ran = project.confined("touch started");
    assert!(ran.status == 125 && ran.stderr.contains("audit"), "{ran:#?}");
    assert!(!project.path("started").exists());
}
