//! The `kubernetes` back end. Most cases use a stand-in for the cluster; `in_guest.py` uses a real one.

mod network;
mod sessions;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use hexward_testkit::manual::repository;
use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

use crate::suite::{Engine, Guest, HEXWARD, Rig};

pub struct Kubernetes {
    cluster: Child,
    address: String,
}

impl Engine for Kubernetes {
    const NAME: &str = "kubernetes";
    const GUEST: Guest = Guest::Minimal;
    const SEES_WRITES: bool = true;

    fn unenforced() -> Vec<&'static str> {
        vec!["strict-profile"]
    }

    fn start(scratch: &mut Scratch) -> (Self, Value) {
        let mut python = Command::new("python3");
        python.args(["-c", include_str!("cluster.py"), env!("CARGO_BIN_EXE_hexward-guest")]);
        python.arg(scratch.root.join("node")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut cluster, mut port) = (python.spawn().unwrap(), String::new());
        BufReader::new(cluster.stdout.take().unwrap()).read_line(&mut port).unwrap();
        let address = format!("http://127.0.0.1:{}", port.trim());
        let kubeconfig = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": address}}],
        });
        scratch.write_json("{H}/.kube/config", &kubeconfig);
        (Self { cluster, address }, json!({"kubernetes": {"image": "test"}}))
    }

    fn missing() -> Option<(Value, &'static str)> {
        Some((json!({"kubernetes": {"kubeconfig": "/nowhere"}}), "set sandbox.kubernetes.kubeconfig"))
    }

    fn leftovers(&self, _: &Scratch) -> Vec<String> {
        self.pods().iter().map(|pod| pod["metadata"]["name"].to_string()).collect()
    }
}

impl Kubernetes {
    fn pods(&self) -> Vec<Value> {
        let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
        let listed = agent.get(format!("{}/api/v1/namespaces/default/pods", self.address)).call().unwrap();
        let listed: Value = serde_json::from_reader(listed.into_body().into_reader()).unwrap();
        listed["items"].as_array().unwrap().clone()
    }
}

impl Drop for Kubernetes {
    fn drop(&mut self) {
        let _ = self.cluster.wait();
    }
}

impl Rig<Kubernetes> {
    /// Runs a script in a pod that stays warm.
    fn warm(&self, script: &str) -> Ran {
        self.script(&["--session", "warm"], script)
    }
}

conformance!(Kubernetes, #[ignore = "needs root and bwrap; run scripts/test-services"]);

#[test]
#[ignore = "needs root, QEMU and Podman; run scripts/test-services"]
fn the_image_and_the_manifests_run_commands_on_a_real_node() {
    let (scratch, scripts) = (Scratch::new(HEXWARD), repository().join("scripts/guest"));
    let (programs, image) = (Path::new(HEXWARD).parent().unwrap(), scratch.root.join("image.tar"));
    Ran::of(Command::new(scripts.join("build-image.sh")).arg(programs).arg(&image), "").ok();
    let mut guest = Command::new(scripts.join("with-guest.py"));
    guest.args(["--kubernetes", "--cpus", "2", "python3"]);
    guest.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/backends/kubernetes/in_guest.py"));
    let ran = Ran::of(guest.env("HEXWARD", HEXWARD).env("IMAGE_ARCHIVE", image), "");
    assert_eq!(ran.status, 0, "{}", ran.stderr);
}
