//! Hooks that are WebAssembly modules.

use std::path::Path;
use std::sync::OnceLock;

use hexward::hooks::{Event, Hook, WasmModule};
use hexward_testkit::Scratch;
use serde_json::{Value, json};

use crate::{assert_has, builder, command, decide, guard_with, hook_records, open, outcome, scratch};

/// The library finds the runner beside the `hexward` on `PATH`.
fn with_runner() -> Scratch {
    let mut scratch = scratch();
    let folder = Path::new(env!("CARGO_BIN_EXE_hexward")).parent().unwrap();
    scratch.set_var("PATH", format!("{}:/usr/bin:/bin", folder.display()));
    scratch
}

/// A project that has `hook.wasm`. An unoptimised compiler is slow, so the tests share one cache.
fn project() -> Scratch {
    static BUILT: OnceLock<Vec<u8>> = OnceLock::new();
    let scratch = with_runner();
    let module = BUILT.get_or_init(|| {
        scratch.write("module.c", include_str!("module.c"));
        scratch.sh("clang --target=wasm32-wasi -Os -s -o built module.c");
        std::fs::read(scratch.path("built")).unwrap()
    });
    scratch.write("hook.wasm", module);
    let (cache, state) =
        (Path::new(env!("CARGO_TARGET_TMPDIR")).join("wasm-cache"), "{H}/.local/state/hexward");
    scratch.sh(&format!("mkdir -p '{0}' {state}; ln -s '{0}' {state}/wasm", cache.display()));
    scratch
}

fn module(arguments: &[&str], further: Value) -> Value {
    let mut handler = json!({"type": "wasm", "module": "hook.wasm", "args": arguments, "timeout": 600});
    handler.as_object_mut().unwrap().extend(further.as_object().cloned().unwrap());
    handler
}

/// The action and the reason that `ls` gets with this one hook, which has a veto.
fn verdict(scratch: &Scratch, arguments: &[&str], mut further: Value) -> (&'static str, String) {
    further["veto"] = true.into();
    let decision = decide(&guard_with(scratch, "PreToolUse", json!([module(arguments, further)])), "ls");
    (outcome(&decision).0, decision.reason().to_string())
}

#[track_caller]
fn assert_denies(scratch: &Scratch, arguments: &[&str], further: Value, words: &str) {
    let (action, reason) = verdict(scratch, arguments, further);
    assert_eq!(action, "deny", "{reason}");
    assert_has(&reason, words);
}

#[test]
#[ignore = "needs clang and wasi-libc; run scripts/test-services"]
fn a_module_hears_and_answers_as_a_command_does() {
    let scratch = project();
    let payload_of = |mut handler: Value| {
        handler["name"] = "echo".into();
        let guard = guard_with(&scratch, "PreToolUse", json!([handler]));
        decide(&guard, "ls").reason().replace(guard.session().id().as_str(), "")
    };
    let heard = payload_of(module(&["payload"], json!({})));
    assert_has(&heard, r#""tool_input":{"command":"ls"}"#);
    assert_eq!(heard, payload_of(command("cat >&2; exit 2")));

    let rewrite = json!({"hookSpecificOutput": {"updatedInput": {"command": "ls production"}}}).to_string();
    let guard = |priority| module(&["guard", "production"], json!({"priority": priority}));
    let handlers = |priority| json!([guard(priority), module(&["print", &rewrite], json!({}))]);
    assert_eq!(outcome(&decide(&guard_with(&scratch, "PreToolUse", handlers(10)), "ls")).0, "allow");
    assert_eq!(outcome(&decide(&guard_with(&scratch, "PreToolUse", handlers(90)), "ls")), ("deny", 4));
    assert!(
        hook_records(&scratch).iter().any(|record| record.to_string().contains("hook.wasm guard production"))
    );
}

#[test]
#[ignore = "needs clang and wasi-libc; run scripts/test-services"]
fn a_module_has_only_the_files_and_variables_that_it_is_given() {
    let mut scratch = project();
    scratch.set_var("TEAM", "blue");
    scratch.sh(
        "mkdir -p data/.claude logs; echo listed >data/a; echo {} >data/.claude/settings.json; ln -s {H} way",
    );
    assert_denies(&scratch, &["env", "TEAM"], json!({}), "unset");
    assert_denies(&scratch, &["env", "TEAM"], json!({"allowedEnvVars": ["TEAM"]}), "blue");
    assert_denies(&scratch, &["read", "data/a"], json!({}), "no luck");
    assert_denies(&scratch, &["read", "/etc/passwd"], json!({}), "no luck");
    let given = || json!({"allowRead": ["data"], "allowWrite": ["${CLAUDE_PROJECT_DIR}/logs"]});
    assert_denies(&scratch, &["read", "data/a"], given(), "listed");
    assert_denies(&scratch, &["read", "${CLAUDE_PROJECT_DIR}/data/a"], given(), "listed");
    assert_denies(&scratch, &["read", "data/../hook.wasm"], given(), "by its `allowRead` and `allowWrite`");
    assert_denies(&scratch, &["write", "data/b"], given(), "by its `allowRead` and `allowWrite`");
    assert_denies(&scratch, &["read", "data/.claude/settings.json"], given(), "denies this call: {}");
    assert_denies(&scratch, &["write", "logs/.mcp.json"], given(), "built-in:host-settings");
    assert_denies(&scratch, &["write", "way/x"], json!({"allowWrite": ["way"]}), "leads through a link");
    assert_eq!(verdict(&scratch, &["write", "logs/a"], given()).0, "allow");
    assert_eq!(scratch.read("logs/a"), "noted");
}

#[test]
#[ignore = "needs clang and wasi-libc; run scripts/test-services"]
fn a_module_that_crashes_or_meets_a_limit_has_failed() {
    let scratch = project();
    assert_eq!(verdict(&scratch, &["eat", "20"], json!({})).0, "allow");
    assert_denies(&scratch, &["eat", "20"], json!({"memoryMB": 16}), "ran into its `memoryMB`");
    assert_denies(&scratch, &["eat", "600"], json!({}), "ran into its `memoryMB`");
    assert_denies(&scratch, &["spin"], json!({"fuel": 100_000}), "ran out of fuel");
    assert_denies(&scratch, &["sleep"], json!({"timeout": 0.3}), "did not answer within");
    assert_denies(&scratch, &["flood"], json!({}), "wrote more than 64 MB");
    assert_denies(&scratch, &["crash"], json!({}), "it crashed");
    let without_veto = guard_with(&scratch, "PreToolUse", json!([module(&["crash"], json!({}))]));
    assert_eq!(outcome(&decide(&without_veto, "ls")).0, "allow");
}

#[test]
#[ignore = "needs clang and wasi-libc; run scripts/test-services"]
fn a_projects_module_is_pinned_protected_and_listed() {
    let scratch = project();
    let handler = module(&["guard", "production"], json!({"veto": true}));
    scratch.write_json(".hexward/settings.json", &json!({"hooks": {"PreToolUse": [{"hooks": [handler]}]}}));
    let check = |command| scratch.run(&["check", "--", command]).stdout;
    assert!(!check("ls production").contains("Use staging."));
    assert_has(&scratch.run(&["trust", "--yes"]).ok(), "hook.wasm");
    assert_has(&check("ls production"), "Use staging.");
    assert_has(&check("cp a hook.wasm"), "built-in:programs");
    assert_has(&scratch.run(&["hooks"]).ok(), "wasm      hook.wasm guard production");
    scratch.write("hook.wasm", "something else");
    assert_has(&scratch.run(&["hooks"]).ok(), "its trusted copy runs");
    assert_has(&check("ls production"), "Use staging.");
}

#[test]
#[ignore = "needs clang and wasi-libc; run scripts/test-services"]
fn the_library_registers_a_module() {
    let scratch = project();
    let (guard, module) = (open(&scratch), WasmModule::new("hook.wasm").arg("guard").arg("production"));
    let handle = guard.hooks().register_hook(Event::PreToolUse, Hook::wasm(module).veto());
    assert_eq!(guard.hooks().list_hooks(Event::PreToolUse)[0].kind, "wasm");
    assert_eq!(outcome(&decide(&guard, "ls production")), ("deny", 1));
    assert_eq!(outcome(&decide(&guard, "ls staging")).0, "allow");
    guard.hooks().unregister(handle);
    assert_eq!(outcome(&decide(&guard, "ls production")).0, "allow");
}

#[test]
fn a_missing_or_false_module_fails_and_bad_settings_are_errors() {
    let scratch = with_runner();
    assert_denies(&scratch, &[], json!({}), "hook.wasm: No such file");
    scratch.write("hook.wasm", "#!/bin/sh\nexit 0\n");
    assert_denies(&scratch, &[], json!({}), "it is not a WebAssembly module");
    scratch.write("hook.wasm", b"\0asm\x01\0\0\0");
    assert_denies(&scratch, &[], json!({}), "it has no `_start`");
    for (handler, words) in [
        (json!({"type": "wasm", "command": "hook.wasm"}), "needs a `module`"),
        (json!({"type": "command", "command": "true", "allowRead": []}), "only a `wasm` hook has"),
        (json!({"type": "wasm", "module": "hook.wasm", "fuel": 0}), "fuel"),
    ] {
        scratch.user_settings(&json!({"hooks": {"Stop": [{"hooks": [handler]}]}}));
        assert_has(&builder(&scratch).open().err().unwrap().to_string(), words);
    }
}

#[test]
fn without_the_runner_a_veto_refuses_and_everything_names_the_command_that_adds_it() {
    const COMMAND: &str = "`cargo install --locked --path crates/hexward-cli --features wasm`";
    let elsewhere = scratch();
    elsewhere.sh(&format!("cp {} hexward", env!("CARGO_BIN_EXE_hexward")));
    let scratch = Scratch::new(elsewhere.path("hexward"));
    scratch.write("{H}/hook.wasm", b"\0asm\x01\0\0\0");
    for (veto, action, outcome) in [(true, "deny", "its calls are refused"), (false, "allow", "is skipped")] {
        let hook = json!({"type": "wasm", "module": "{H}/hook.wasm", "veto": veto});
        scratch.user_settings(&json!({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}));
        let call = json!({"tool_name": "Bash", "tool_input": {"command": "ls"}, "cwd": "{W}"});
        assert_eq!(scratch.check(&[call])[0]["action"], action);
        assert_has(&scratch.run(&["run", "--", "ls"]).stderr, COMMAND);
        let doctor = scratch.run(&["doctor"]).stdout;
        assert_has(doctor.lines().find(|line| line.contains(outcome)).unwrap(), COMMAND);
    }
}
