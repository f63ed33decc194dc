//! The tenants' quotas.

mod engines;
mod own_work;
mod scenarios;
mod systemd;

use std::fs;

use hexward_testkit::wait_until;
use serde_json::{Value, json};

use self::scenarios::{Holder, Operator, runs_into, succeeds};
use crate::fixture::{Client, Daemon, Site, World, bash, free_port, text};
use crate::runs;

/// A service on this machine.
struct Local {
    url: String,
    daemon: Daemon,
    site: Site,
}

impl Local {
    fn new() -> Self {
        Self::start(Site::new(), &json!({}), "exec \"$@\"")
    }

    /// `launcher` is a script that starts the service's words.
    fn start(site: Site, sandbox: &Value, launcher: &str) -> Self {
        let mut settings = scenarios::settings();
        settings["sandbox"] = sandbox.clone();
        site.user_settings(&settings);
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = site.command("sh");
        command.args(["-c", launcher, "sh", env!("CARGO_BIN_EXE_hexward"), "serve", "--listen", &address]);
        let local = Self {
            daemon: Daemon::start(&mut command, &site.root.join("log")),
            url: format!("http://{address}"),
            site,
        };
        wait_until("the service answers", || {
            Client::new(&local.url, "").try_send("GET", "/healthz", &[]).is_ok()
        });
        local
    }

    fn log(&self) -> String {
        fs::read_to_string(self.site.root.join("log")).unwrap()
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.daemon.signal(rustix::process::Signal::TERM);
        let _ = self.daemon.0.wait();
    }
}

impl Operator for Local {
    fn add(&self, name: &str, options: &str) -> Client {
        Client::new(&self.url, &self.site.add(name, &options.split_whitespace().collect::<Vec<_>>()))
    }

    fn set(&self, name: &str, options: &str) {
        self.site.tenant(&["set", name].into_iter().chain(options.split_whitespace()).collect::<Vec<_>>());
    }

    fn sh(&self, name: &str, script: &str) -> String {
        self.site.sh(&format!("cd {} && {script}", self.site.worktree(name).display()))
    }
}

#[test]
fn processes_and_memory_count_across_a_tenants_commands() {
    let local = Local::new();
    let neighbour = local.add("neighbour", "");
    scenarios::processes_count_across_commands(&local, &neighbour);
    scenarios::memory_counts_across_commands(&local, &neighbour);
}

#[test]
#[ignore = "needs root, to hide the cgroups; run scripts/test-services"]
fn without_cgroups_they_are_watched_and_the_operator_is_told() {
    let hidden = "exec unshare --mount sh -c 'mount -t tmpfs none /sys/fs/cgroup && exec \"$@\"' sh \"$@\"";
    let local = Local::start(Site::new(), &json!({}), hidden);
    assert!(
        ["memory is watched", "processes are watched", "Delegate=yes"]
            .iter()
            .all(|words| local.log().contains(words)),
        "{}",
        local.log()
    );
    let neighbour = local.add("neighbour", "");
    scenarios::processes_count_across_commands(&local, &neighbour);
    scenarios::memory_counts_across_commands(&local, &neighbour);
    let sharer = local.add("shares", "--memory-mb 32");
    local.sh("shares", "echo 'head -c 48M /dev/zero >/dev/shm/kept' >fill");
    runs_into(&sharer, "sh fill; sleep 40", "memory quota of 32 MB");
}

#[test]
fn a_lower_quota_reaches_a_command_that_runs() {
    let local = Local::new();
    let tenant = local.add("acme", "");
    let mut holder = Holder::start(&tenant, "echo waiting; sleep 300; touch late");
    let mut writer = Holder::start(&tenant, "head -c 8M /dev/zero >data; echo written; sleep 300");
    local.set("acme", "--disk-mb 4");
    for lines in [&mut holder.lines, &mut writer.lines] {
        let said: Vec<Value> = lines.collect();
        assert!(
            said.last().unwrap()["exit_code"] == 137
                && json!(said).to_string().contains("disk quota of 4 MB"),
            "{said:#?}"
        );
    }
}

#[test]
fn a_fast_writer_is_stopped_near_the_limit_and_can_delete() {
    let local = Local::new();
    scenarios::a_fast_writer_is_stopped_and_can_delete(&local, &local.add("neighbour", ""));
    scenarios::files_without_a_name_or_a_mode_count(&local);
}

#[test]
fn every_way_to_fill_the_disk_counts_and_can_be_taken_back() {
    let local = Local::new();
    let pieces = |folder| format!("for i in $(seq 40); do head -c 1M /dev/zero >{folder}/$i; done; sleep 40");
    let ways = [
        ("mkdir d; for i in $(seq 20000); do : >d/$i; done; sleep 40".to_owned(), "find d -type f -delete"),
        (pieces("/tmp"), "ls -d /tmp/* | xargs rm"),
        (format!("mkdir -p ~/.cache/pip; {}", pieces("~/.cache/pip")), "rm -r ~/.cache/pip/*"),
        ("for i in $(seq 40); do fallocate -l 2M $i; done; sleep 40".to_owned(), "git clean -fdq"),
        ("yes >log".to_owned(), ": >log"),
        ("yes >log".to_owned(), "truncate -s 0 log"),
    ];
    for (number, (fill, free)) in ways.iter().enumerate() {
        let tenant = local.add(&format!("way-{number}"), "--disk-mb 6");
        runs_into(&tenant, fill, "disk quota of 6 MB");
        // Undo's journal counted while the command ran, so a little room may be left.
        local.set(&format!("way-{number}"), "--disk-mb 4");
        for growth in ["touch new", ": >new", "truncate -s 0 new", "{ yes; } >log", "rm -f x; cp /bin/sh ."] {
            assert_eq!(runs_into(&tenant, growth, "disk quota of 4 MB")["ran"], false, "{fill}: {growth}");
        }
        succeeds(&tenant, free);
        succeeds(&tenant, "head -c 3M /dev/zero >fits");
    }
}

#[test]
fn undo_gives_way_to_files_and_keeps_its_small_calls() {
    let site = Site::new();
    site.write_json("../limits.json", &json!({ "undo": { "maxSizeMB": 10 } }));
    let local = Local::start(site, &json!({}), "exec \"$@\" --settings ../limits.json");
    let tenant = local.add("acme", "--disk-mb 16");
    local.sh("acme", "echo work >notes");
    succeeds(&tenant, "rm notes");
    runs_into(&tenant, "yes >big", "disk quota");
    // It is more than undo may save of one call.
    assert!(
        text(&succeeds(&tenant, "rm big")["stderr"]).lines().all(|line| !line.contains("cannot be saved"))
    );
    succeeds(&tenant, "head -c 12M /dev/zero >fits");
    let taken = local
        .sh("acme", "du -smc . {H}/.local/state/hexward/service/state/acme/hexward/undo | tail -1 | cut -f1");
    assert!(taken.parse::<u32>().unwrap() <= 16, "{taken}");
    let commands: Vec<Value> = tenant.list("changes").iter().map(|call| call["command"].clone()).collect();
    assert!(commands.contains(&json!("rm notes")) && !commands.contains(&json!("rm big")), "{commands:?}");
}

#[test]
fn the_file_tools_and_uploads_fill_the_quota_no_further() {
    let local = Local::new();
    let (tenant, content) = (local.add("acme", "--disk-mb 2"), "x".repeat(800 << 10));
    let write = |name: &str| tenant.post("/v1/files/write", json!({ "file_path": name, "content": content }));
    write("one").ok();
    write("/tmp/two").ok();
    write("three").fails(507, "--disk-mb");
    local.sh("acme", "echo old >small");
    let edit = json!({ "file_path": "small", "old_string": "old", "new_string": content });
    tenant.post("/v1/files/edit", edit).fails(507, "--disk-mb");
    assert_eq!(local.sh("acme", "ls; cat small"), "one\nsmall\nold");
    let upload = || tenant.try_send("PUT", "/v1/files/content?file_path=four", &[0; 600 << 10]).unwrap();
    upload().fails(507, "--disk-mb");
    local.set("acme", "--disk-mb 0");
    write("three").ok();
    upload().ok();
}

#[test]
fn sessions_are_limited_but_an_admin_always_has_one() {
    let world = World::new(&["--sessions", "2"]);
    let open = || world.agent.post("/v1/sessions", json!({}));
    let [first, _] = [open().ok(), open().ok()];
    assert_eq!(open().fails(429, "--sessions")["code"], "quota_exceeded");
    world.agent.post("/v1/check", bash("ls")).fails(429, "--sessions");
    world.agent.delete(&format!("/v1/sessions/{}", text(&first["id"]))).ok();
    open().ok();
    assert_eq!(world.admin.action("ls"), "allow");
}

#[test]
fn the_log_grows_only_so_fast() {
    let world = World::new(&["--daily-log-mb", "1"]);
    let call = bash(&format!("echo {}", "word ".repeat(600)));
    let refusal =
        (0..2000).map(|_| world.agent.post("/v1/check", call.clone())).find(|answer| answer.status != 200);
    refusal.unwrap().fails(429, "--daily-log-mb");
    let kilobytes = world.site.sh("du -sk --apparent-size $(find {H} -name 'standing-*.jsonl') | cut -f1");
    assert!((800..1200).contains(&kilobytes.parse::<u32>().unwrap()), "{kilobytes}");
    assert_eq!(world.admin.action("ls"), "allow");
    world.site.tenant(&["set", "acme", "--daily-log-mb", "2"]);
    assert_eq!(world.agent.action("ls"), "allow");
}

#[test]
fn an_agents_flood_leaves_the_approver_and_the_admin_their_share() {
    let world = World::new(&["--concurrency", "1"]);
    let (run, lines) = runs::start(&world.agent);
    world.agent.post("/v1/run", json!({ "command": "true" })).fails(429, "at once");
    world.approver.get("/v1/audit/verify").ok();
    assert_eq!(world.admin.run("true")["exit_code"], 0);

    world.site.tenant(&["set", "acme", "--rate", "3"]);
    wait_until("the agent has used up its rate", || world.agent.get("/v1/whoami").status == 429);
    world.approver.delete(&run).ok();
    world.admin.get("/v1/whoami").ok();
    lines.for_each(drop);
}

#[test]
fn quotas_have_defaults_and_are_set_one_by_one() {
    let site = Site::new();
    site.add("acme", &["--processes", "7"]);
    site.tenant(&["set", "acme", "--disk-mb", "0", "--cpu-percent", "150"]);
    let listed: Value = serde_json::from_str(&site.tenant(&["list", "--json"])).unwrap();
    let quotas = json!({
        "processes": 7, "memory_mb": 4096, "cpu_weight": 100, "cpu_percent": 150,
        "disk_mb": 0, "daily_log_mb": 2048, "sessions": 1000, "machines": 16,
    });
    assert_eq!(listed[0]["profile"]["quotas"], quotas);
    let refused = site.run(&["tenant", "set", "acme", "--cpu-weight", "0"]);
    assert!(refused.status != 0 && refused.stderr.contains("from 1 to 10000"), "{refused:?}");
}
