//! The namespace of the pods: reaching it, checking what hexward may do there, and deleting pods.

use std::error::Error as _;
use std::time::Duration;

use hexward_protocol::pod::{PodSpec, Session};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams, PostParams, Preconditions};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};

use crate::{Fault, manifest, status};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// All that hexward does in the namespace: a verb, and a subresource of pods. A WebSocket `exec` begins with a GET.
const RIGHTS: [(&str, Option<&str>); 6] = [
    ("create", None),
    ("get", None),
    ("list", None),
    ("delete", None),
    ("get", Some("exec")),
    ("create", Some("exec")),
];

pub(crate) struct Cluster {
    pub pods: Api<Pod>,
    client: Client,
    address: String,
    namespace: String,
}

impl Cluster {
    pub async fn of(session: &Session) -> Result<Self, Fault> {
        let configured = async {
            if session.kubeconfigs.is_empty() {
                return Config::incluster().map_err(|error| {
                    format!("there is no kubeconfig, and this is no pod with a service account ({error})")
                });
            }
            let mut files = session.kubeconfigs.iter().map(Kubeconfig::read_from);
            let merged = files.try_fold(Kubeconfig::default(), |merged, next| merged.merge(next?));
            let config =
                async { Config::from_custom_kubeconfig(merged?, &KubeConfigOptions::default()).await };
            config.await.map_err(|error| error.to_string())
        };
        let config = configured.await.map_err(|why| format!("{why}; set sandbox.kubernetes.kubeconfig"))?;
        Self::new(config, session.namespace.clone())
    }

    /// The one that `kubectl` would use.
    pub async fn usual(namespace: Option<String>) -> Result<Self, Fault> {
        Self::new(Config::infer().await.map_err(|error| error.to_string())?, namespace)
    }

    fn new(mut config: Config, namespace: Option<String>) -> Result<Self, Fault> {
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let namespace = namespace.unwrap_or_else(|| config.default_namespace.clone());
        let address = config.cluster_url.to_string();
        let client = Client::try_from(config).map_err(|error| format!("{error}; correct the kubeconfig"))?;
        Ok(Self { pods: Api::namespaced(client.clone(), &namespace), client, address, namespace })
    }

    /// For `map_err`; `step` follows "cannot".
    pub fn at<'a>(&'a self, step: &'a str) -> impl FnOnce(kube::Error) -> Fault + 'a {
        move |error| match error {
            kube::Error::Api(answer) => format!(
                "cannot {step} in the namespace {}: {}; ask the cluster's administrator, or correct sandbox.kubernetes",
                self.namespace, answer.message
            ),
            _ => {
                let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
                let cause = cause.map_or_else(|| error.to_string(), ToString::to_string);
                format!(
                    "cannot {step} at {}: {cause}; see `hexward doctor --backend kubernetes`",
                    self.address
                )
            }
        }
    }

    pub async fn find(&self, name: &str) -> Result<Option<Pod>, Fault> {
        self.pods.get_opt(name).await.map_err(self.at("look for the pod"))
    }

    async fn list(&self, selection: ListParams) -> Result<Vec<Pod>, Fault> {
        Ok(self.pods.list(&selection).await.map_err(self.at("list the pods"))?.items)
    }

    /// Frees the name at once, and leaves alone a newer pod that has it.
    pub async fn delete(&self, pod: &Pod) -> Result<(), Fault> {
        let same = Preconditions { uid: pod.uid(), resource_version: None };
        let how = DeleteParams::default().grace_period(0).preconditions(same);
        match self.pods.delete(&pod.name_any(), &how).await {
            Err(kube::Error::Api(answer)) if matches!(answer.code, 404 | 409) => Ok(()),
            deleted => deleted.map(drop).map_err(self.at("delete a pod")),
        }
    }

    pub async fn remove(&self, session: &Session) -> Result<(), Fault> {
        for pod in self.list(ListParams::default().labels(&manifest::of_session(session))).await? {
            self.delete(&pod).await?;
        }
        Ok(())
    }

    /// Deletes the pods that have ended, and those for which nobody waits any more. Returns how many they were.
    pub async fn collect(&self) -> Result<usize, Fault> {
        let stopped = ListParams::default().labels(&manifest::of_hexward()).fields("status.phase!=Running");
        let mut pods = self.list(stopped).await?;
        pods.retain(|pod| status::ending(pod).is_some() || manifest::is_overdue(pod));
        for pod in &pods {
            self.delete(pod).await?;
        }
        Ok(pods.len())
    }

    /// How many pods the session's owner has, on all replicas.
    pub async fn count(&self, session: &Session) -> Result<u64, Fault> {
        let pods = self.list(ListParams::default().labels(&manifest::of_owner(session))).await?;
        Ok(pods.iter().filter(|pod| status::ending(pod).is_none()).count() as u64)
    }

    /// Makes nothing. Says where the pods would be.
    pub async fn examine(&self, spec: &PodSpec) -> Result<String, Fault> {
        let mut lacking = Vec::new();
        for (verb, subresource) in RIGHTS {
            if !self.allows(verb, subresource).await? {
                lacking.push(format!(
                    "{verb} pods{}",
                    subresource.map(|name| format!("/{name}")).unwrap_or_default()
                ));
            }
        }
        if !lacking.is_empty() {
            return Err(format!(
                "hexward may not {} in the namespace {}; grant it the role in deploy/kubernetes/sandboxes",
                lacking.join(", nor "),
                self.namespace
            ));
        }
        let (wanted, trial) = (manifest::pod(spec)?, PostParams { dry_run: true, field_manager: None });
        let admitted = self.pods.create(&trial, &wanted).await.map_err(self.at("make a pod"))?;
        manifest::require_unchanged(&wanted, &admitted)?;
        Ok(format!("{} admits the pods to the namespace {}", self.address, self.namespace))
    }

    async fn allows(&self, verb: &str, subresource: Option<&str>) -> Result<bool, Fault> {
        let attributes = ResourceAttributes {
            namespace: Some(self.namespace.clone()),
            verb: Some(verb.into()),
            resource: Some("pods".into()),
            subresource: subresource.map(Into::into),
            ..ResourceAttributes::default()
        };
        let spec =
            SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
        let (reviews, question) =
            (Api::all(self.client.clone()), SelfSubjectAccessReview { spec, ..Default::default() });
        let answer = reviews
            .create(&PostParams::default(), &question)
            .await
            .map_err(self.at("ask for hexward's rights"))?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }
}
