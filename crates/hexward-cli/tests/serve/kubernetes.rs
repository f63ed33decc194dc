//! The manifests and the `kubernetes` back end against a real API server. There is no kubelet, so no pod runs.

use hexward_testkit::{Ran, tools_dir, wait_until};
use serde_json::{Value, json};

use crate::fixture::{Daemon, Site, free_port, repository, text};

struct Cluster {
    _daemons: [Daemon; 2],
    port: u16,
    site: Site,
}

impl Cluster {
    fn start() -> Self {
        let (site, [client, peer, port]) = (Site::new(), [(); 3].map(|()| free_port()));
        let key = rcgen::KeyPair::generate().unwrap();
        site.write("accounts.key", key.serialize_pem());
        site.write("accounts.pub", key.public_key_pem());
        let account = |name| format!("{name},system:serviceaccount:hexward:{name},{name}\n");
        site.write(
            "tokens.csv",
            ["test-token,admin,1,system:masters\n".into(), account("hexward"), account("hexward-collect")]
                .concat(),
        );
        let start = |program: &str, args: String| {
            let mut command = site.command(tools_dir().join("kubernetes/bin").join(program));
            Daemon::start(command.args(args.split_whitespace()), &site.root.join(format!("{program}.log")))
        };
        let (store, peer) = (format!("http://127.0.0.1:{client}"), format!("http://127.0.0.1:{peer}"));
        let etcd = format!(
            "--data-dir etcd --listen-client-urls {store} --advertise-client-urls {store} --listen-peer-urls {peer}
             --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        );
        let api = format!(
            "--etcd-servers={store} --cert-dir=certs --bind-address=127.0.0.1 --secure-port={port}
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
             --service-account-issuer=https://localhost --token-auth-file=tokens.csv --authorization-mode=RBAC
             --disable-admission-plugins=ServiceAccount"
        );
        let cluster = Self { _daemons: [start("kube-apiserver", api), start("etcd", etcd)], port, site };
        wait_until("the API server is ready", || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            cluster.kubectl("get --raw /readyz", "").status == 0
        });
        cluster
    }

    fn kubectl(&self, args: &str, input: &str) -> Ran {
        let mut command = self.site.command(tools_dir().join("kubernetes/bin/kubectl"));
        command.arg(format!("--server=https://127.0.0.1:{}", self.port));
        command.args([
            "--certificate-authority=certs/apiserver.crt",
            "--token=test-token",
            "--warnings-as-errors",
        ]);
        Ran::of(command.args(args.split_whitespace()), input)
    }

    fn apply(&self, folder: &str) {
        let folder = repository().join("deploy/kubernetes").join(folder);
        let mut render = self.site.command(tools_dir().join("kubernetes/bin/kubectl"));
        let manifests = Ran::of(render.arg("kustomize").arg(folder), "").ok();
        self.kubectl("apply --validate=strict -f -", &manifests).ok();
    }

    /// The pod that a controller would make of a workload.
    fn pod_of(&self, workload: &str) -> Value {
        let found: Value =
            serde_json::from_str(&self.kubectl(&format!("-n hexward get {workload} -o json"), "").ok())
                .unwrap();
        let workload = found["spec"].get("jobTemplate").unwrap_or(&found);
        json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "trial" }, "spec": workload["spec"]["template"]["spec"] })
    }

    fn admit(&self, pod: &Value) -> Ran {
        self.kubectl("-n hexward create --dry-run=server -f -", &pod.to_string())
    }

    /// Makes hexward's programs act as one of the manifests' service accounts.
    #[cfg(feature = "kubernetes")]
    fn sign_in_as(&self, account: &str) {
        let (server, authority) =
            (format!("https://127.0.0.1:{}", self.port), self.site.path("certs/apiserver.crt"));
        let kubeconfig = json!({
            "current-context": "test",
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
            "clusters": [{ "name": "test", "cluster": { "server": server, "certificate-authority": authority } }],
            "users": [{ "name": "test", "user": { "token": account } }],
        });
        self.site.write_json("{H}/.kube/config", &kubeconfig);
    }
}

#[test]
#[ignore = "needs kube-apiserver and etcd; run scripts/test-services"]
fn the_api_server_accepts_the_manifests_and_admits_their_pods() {
    let cluster = Cluster::start();
    cluster.apply("base");
    for workload in ["deployment/hexward", "job/hexward-migrate"] {
        let mut pod = cluster.pod_of(workload);
        cluster.admit(&pod).ok();
        let args: Vec<&str> =
            pod["spec"]["containers"][0]["args"].as_array().unwrap().iter().map(text).collect();
        cluster.site.run(&[&args[..], &["--help"]].concat()).ok();

        pod["spec"]["securityContext"]["runAsNonRoot"] = false.into();
        assert!(cluster.admit(&pod).stderr.contains("violates PodSecurity"), "the namespace does enforce");
    }
    cluster.admit(&cluster.pod_of("cronjob/hexward-collect")).ok();
    for (question, answer) in [
        ("-n hexward-sandboxes create pods", "yes"),
        ("-n hexward-sandboxes patch pods", "no"),
        ("-n hexward-sandboxes get secrets", "no"),
        ("-n hexward get pods", "no"),
        ("-n hexward create pods --subresource exec", "no"),
    ] {
        let asked =
            cluster.kubectl(&format!("auth can-i --as system:serviceaccount:hexward:hexward {question}"), "");
        assert_eq!(asked.stdout.trim(), answer, "{question}");
    }
    #[cfg(feature = "kubernetes")]
    {
        the_role_suffices_for_the_back_end(&cluster);
        only_hexwards_overdue_pods_are_collected(&cluster);
    }

    cluster.apply("with-sandbox");
    let pod = cluster.pod_of("deployment/hexward");
    assert_eq!(pod["spec"]["hostUsers"], false);
    cluster.admit(&pod).ok();
    // A claim's access mode cannot be changed.
    cluster
        .kubectl(
            "-n hexward patch pvc hexward-worktrees hexward-cache -p {\"metadata\":{\"finalizers\":null}}",
            "",
        )
        .ok();
    cluster.kubectl("-n hexward delete pvc,deployment --all", "").ok();
    cluster.apply("with-sandbox-on-block-storage");
    let made = cluster
        .kubectl("-n hexward get deployment,pvc -o jsonpath={..spec.replicas}{..spec.accessModes[0]}", "");
    assert_eq!(made.ok(), "1ReadWriteOnce ReadWriteOnce");
}

#[cfg(feature = "kubernetes")]
fn the_role_suffices_for_the_back_end(cluster: &Cluster) {
    let site = &cluster.site;
    let settings =
        std::fs::read_to_string(repository().join("deploy/kubernetes/base/settings.json")).unwrap();
    let configure = |key: &str, value: Value| {
        let mut settings: Value = serde_json::from_str(&settings).unwrap();
        settings["sandbox"]["kubernetes"][key] = value;
        site.user_settings(&json!({ "sandbox": settings["sandbox"] }));
    };
    configure("startTimeoutSeconds", 5.into());
    cluster.sign_in_as("hexward-collect");
    let doctor = site.run(&["doctor"]);
    assert!(doctor.status == 1 && doctor.stdout.contains("may not create pods, nor get pods"), "{doctor:#?}");
    cluster.sign_in_as("hexward");
    assert!(site.run(&["doctor"]).ok().contains("admits the pods to the namespace hexward-sandboxes"));

    let ran = site.run(&["run", "--session", "late", "--", "true"]);
    assert!(ran.status == 125 && ran.stderr.contains("did not start within 5 seconds"), "{ran:#?}");
    assert_eq!(cluster.kubectl("-n hexward-sandboxes get pods -o name", "").ok(), "");
    configure("runtimeClass", "absent".into());
    let ran = site.run(&["run", "--", "true"]);
    assert!(ran.status == 125 && ran.stderr.contains(r#"RuntimeClass "absent" not found"#), "{ran:#?}");
}

#[cfg(feature = "kubernetes")]
fn only_hexwards_overdue_pods_are_collected(cluster: &Cluster) {
    let own =
        json!({ "app.kubernetes.io/managed-by": "hexward", "hexward-owner": "a", "hexward-session": "b" });
    for (name, labels, year) in
        [("foreign", &json!({}), 2001), ("overdue", &own, 2001), ("starting", &own, 2999)]
    {
        let mut pod = cluster.pod_of("cronjob/hexward-collect");
        let annotations = json!({ "hexward-start-by": format!("{year}-01-01T00:00:00Z") });
        pod["metadata"] = json!({ "name": name, "labels": labels, "annotations": annotations });
        cluster.kubectl("-n hexward-sandboxes create -f -", &pod.to_string()).ok();
    }
    cluster.sign_in_as("hexward-collect");
    let mut collect = cluster.site.command(env!("CARGO_BIN_EXE_hexward-kubernetes"));
    assert_eq!(Ran::of(collect.args(["collect", "hexward-sandboxes"]), "").ok(), "deleted pods: 1\n");
    assert_eq!(
        cluster.kubectl("-n hexward-sandboxes get pods -o name", "").ok(),
        "pod/foreign\npod/starting\n"
    );
}
