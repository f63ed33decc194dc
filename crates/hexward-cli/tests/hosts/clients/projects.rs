//! A working day in small projects with real dependencies, through Claude Code: first without hexward, and then with it.

use std::path::Path;

use hexward_testkit::{Scratch, tools_dir};

use super::claude::{attended, bash, questions};
use crate::{fixture, scratch};

/// Gives the project the agents' files that a team tracks, and a branch `upstream` that changes them.
const HISTORY: &str = r#"
mkdir -p .claude/commands
echo '{ "permissions": { "deny": ["Read(*.pem)"] } }' >.claude/settings.json
echo 'Review it.' >.claude/commands/review.md
echo '{ "mcpServers": {} }' >.mcp.json
echo 'API_TOKEN=not-for-agents' >.env
printf '%s\n' .env .venv __pycache__ node_modules dist target >.gitignore
git add -A && git commit -qm Begin && git switch -qc upstream
echo 'Review it twice.' >.claude/commands/review.md
echo 'Ship it.' >.claude/commands/ship.md
echo 'Read me.' >README.md
git rm -q .mcp.json && git add -A && git commit -qm Continue && git switch -q main
"#;

const PULL: &str = "git pull --ff-only . upstream";

/// What follows each project's own commands.
const GIT: [&str; 6] = [
    PULL,
    "git switch -c topic && echo 'Read me again.' >README.md",
    "git stash -q && git stash pop -q && git status --short",
    "git add -A && git commit -m 'Do the work'",
    "git show --stat --format=%s",
    "git status --short",
];

/// Every name with its mode, the content of what is not ignored, and git's state.
const TREE: &str = "
find . -name .git -prune -o -name incremental -prune -o -name '*.o' -o -printf '%p %M %l\\n' | sort
git ls-files -co --exclude-standard | xargs sha256sum
git status --short --branch; git log --format='%T %s'; git config --local --list; ls .git/hooks; cat .env";

/// A sample project, in a home folder with filled caches.
fn project(name: &str) -> Scratch {
    let mut scratch = scratch();
    let (home, sample) = (tools_dir().join("projects/home"), fixture("projects").join(name));
    scratch.sh(&format!("cp -aT '{}' ~ && cp -rT '{}' .", home.display(), sample.display()));
    for name in ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"] {
        scratch.set_var(name, "2026-01-01T00:00:00Z");
    }
    let rust = Path::new(env!("CARGO")).parent().unwrap().display();
    let node = super::node_folder();
    let path = format!("{{H}}/.local/bin:{rust}:{}:/usr/local/bin:/usr/bin:/bin", node.display());
    // The driver sets a PATH of its own, which Claude Code's settings replace.
    scratch.write_json("{H}/.claude/settings.json", &serde_json::json!({"env": {"PATH": path}}));
    scratch
}

/// What a command printed, less hexward's notices and all lines with a duration.
fn comparable(output: &str) -> Vec<&str> {
    let is_duration = |word: &str| {
        let number = word.trim_end_matches(',').strip_suffix('s').map(|rest| rest.trim_end_matches('m'));
        number.is_some_and(|number| number.parse::<f64>().is_ok())
    };
    let is_own = |line: &&str| {
        !["", "(Bash completed with no output)"].contains(line) && !line.starts_with("hexward: ")
    };
    output.lines().filter(is_own).filter(|line| !line.split(' ').any(is_duration)).collect()
}

/// Runs the commands and then [`GIT`] twice from the same start, and requires the same output and the same tree.
/// Only the commands in `holding` may hear from hexward, and only those in `asking` may prompt.
#[track_caller]
fn assert_same_day(scratch: &Scratch, own: &[&str], holding: &[&str], asking: &[&str]) {
    let commands = [own, &GIT].concat();
    let calls: Vec<_> = commands.iter().map(|command| bash(command)).collect();
    scratch.sh(HISTORY);
    scratch.sh("cp -a . ../fresh");
    let outside = attended(scratch, "yes", &calls, &["--allowedTools=Bash"]).results;
    let tree = scratch.sh(TREE);

    scratch.sh("cd .. && rm -rf project && mv fresh project");
    scratch.run(&["install", "claude"]).ok();
    let inside = attended(scratch, "yes", &calls, &[]).results;

    for ((command, outside), inside) in commands.iter().zip(&outside).zip(&inside) {
        assert!(!outside.starts_with("Exit code"), "{command} fails without hexward: {outside}");
        assert!(!inside.starts_with("Exit code"), "{command}: {inside}");
        assert_eq!(comparable(inside), comparable(outside), "{command}");
        // Which command is told of a new server depends on when it is noticed.
        let is_notice = |line: &&str| line.starts_with("hexward: ") && !line.contains("hexward expose");
        let notices: Vec<_> = inside.lines().filter(is_notice).collect();
        assert_eq!(notices.len(), usize::from(holding.contains(command)), "{command}: {inside}");
        assert!(notices.iter().all(|notice| notice.contains("hexward review")), "{command}: {inside}");
    }
    assert_eq!(questions(scratch), asking);
    assert!(scratch.records().iter().all(|record| record["decision"] != "alert"));

    assert_eq!(scratch.read(".claude/commands/review.md"), "Review it.\n");
    scratch.run(&["review", "--apply", "--yes"]).ok();
    let reviewed = scratch.sh(TREE);
    assert_eq!(reviewed.lines().zip(tree.lines()).find(|(inside, outside)| inside != outside), None);
    assert_eq!(reviewed.len(), tree.len());
}

#[test]
#[ignore = "needs the real clients and filled caches; run scripts/test-services"]
fn node_with_husky_and_a_dev_server() {
    let scratch = project("node");
    scratch.write(".husky/pre-commit", "npm test\n");
    let commands = [
        "npm install",
        "npm run lint",
        "npm run build",
        "npm test",
        "node dist/server.js >/dev/null 2>&1 & echo $! >dist/pid",
        "curl -fs --retry 100 --retry-connrefused --retry-delay 1 http://localhost:8123/1m",
        "kill $(cat dist/pid)",
    ];
    assert_same_day(&scratch, &commands, &[commands[0], PULL], &[commands[0], commands[6]]);
}

#[test]
#[ignore = "needs the real clients and filled caches; run scripts/test-services"]
fn python_with_pre_commit() {
    let scratch = project("python");
    let hook = "{id: lint, name: lint, entry: .venv/bin/pyflakes, language: system, types: [python]}";
    scratch.write(".pre-commit-config.yaml", format!("repos: [{{repo: local, hooks: [{hook}]}}]\n"));
    let commands = [
        "uv venv --python /usr/bin/python3 && uv pip install -r requirements.txt",
        ".venv/bin/pre-commit install",
        ".venv/bin/pre-commit run --all-files",
        "source .venv/bin/activate && pytest",
    ];
    assert_same_day(&scratch, &commands, &[commands[1], PULL], &[commands[0]]);
}

#[test]
#[ignore = "needs the real clients and filled caches; run scripts/test-services"]
fn rust() {
    let commands = ["cargo fetch", "cargo fmt --check", "cargo build", "cargo test"];
    assert_same_day(&project("rust"), &commands, &[PULL], &[commands[0]]);
}

#[test]
#[ignore = "needs the real clients and filled caches; run scripts/test-services"]
fn ruby_with_bundler() {
    let commands = ["bundle install --local", "ruby -wc sum_test.rb", "bundle exec rake test"];
    let mut scratch = project("ruby");
    let gems = scratch.path("{H}/.gem");
    scratch.set_var("GEM_HOME", gems);
    assert_same_day(&scratch, &commands, &[PULL], &[]);
}
