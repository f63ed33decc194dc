//! One process's use of a pod, from finding or making it to leaving it.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use hexward_protocol::pod::{GATEWAY, NO_ROOM, PROGRAM, PodSpec};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{AttachParams, AttachedProcess, PostParams};
use tokio::net::unix::pipe;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::Cluster;
use crate::relay::{self, Outcome};
use crate::{Fault, manifest, status};

const PAUSE: Duration = Duration::from_millis(300);
/// How long the kubelet has to say why a pod has ended.
const INQUEST: Duration = Duration::from_secs(20);
/// A pod that is being replaced counts against its owner for a moment.
const QUOTA_TIMEOUT: Duration = Duration::from_secs(3);
const STREAM_BUFFER: usize = 128 << 10;

struct Attachment<'a> {
    cluster: &'a Cluster,
    spec: &'a PodSpec,
    /// The pod, as it was last seen.
    pod: Option<Pod>,
    /// This process made that pod.
    is_maker: bool,
    /// Why the last attempt to reach it failed.
    setback: Option<Fault>,
}

/// Returns when standard input or the pod has ended.
pub(crate) async fn run(cluster: &Cluster, spec: &PodSpec) -> Result<(), Fault> {
    let input = io::stdin().as_fd().try_clone_to_owned().and_then(pipe::Receiver::from_owned_fd);
    let input = input.map_err(|error| format!("standard input must be a pipe: {error}"))?;
    let mut attachment = Attachment { cluster, spec, pod: None, is_maker: false, setback: None };
    let (is_over, outcome) = attachment.follow(&input).await;
    let is_private = spec.keep_warm.is_zero();
    match attachment.pod.filter(|_| is_over || is_private) {
        Some(pod) => outcome.and(cluster.delete(&pod).await),
        None => outcome,
    }
}

impl Attachment<'_> {
    /// Also says whether the pod is of no more use to anybody.
    async fn follow(&mut self, input: &pipe::Receiver) -> (bool, Result<(), Fault>) {
        let since = Instant::now();
        loop {
            let left = self.spec.start_timeout.saturating_sub(since.elapsed());
            let reached = tokio::select! {
                reached = timeout(left, self.reach()) => reached,
                _ = input.readable() => return (self.is_maker, Ok(())),
            };
            let stream = match reached.unwrap_or_else(|_| Err(self.lateness())) {
                Ok(stream) => stream,
                Err(fault) => return (self.is_maker, Err(fault)),
            };
            match relay::run(stream).await {
                Outcome::Left { was_last } => return (was_last, Ok(())),
                Outcome::Refused(fault) => return (true, Err(fault)),
                // It may have been ending, which its status will show.
                Outcome::Unanswered(error) => {
                    self.setback = Some(format!("its gateway does not answer ({error})"))
                }
                Outcome::Broken(error) => {
                    let ending = tokio::select! {
                        ending = timeout(INQUEST, self.await_ending()) => ending.ok(),
                        _ = input.readable() => None,
                    };
                    return match ending {
                        Some(ending) => (true, Err(format!("the pod has ended: {ending}"))),
                        None => (false, Err(format!("the stream to the pod has broken: {error}"))),
                    };
                }
            }
            sleep(PAUSE).await;
        }
    }

    /// Makes the pod unless it is there, waits until it runs, and opens a stream to its gateway.
    async fn reach(&mut self) -> Result<AttachedProcess, Fault> {
        let (cluster, wanted) = (self.cluster, manifest::pod(self.spec)?);
        loop {
            let found = cluster.find(&self.spec.name).await?;
            let is_same = |pod: &Pod| self.pod.as_ref().is_some_and(|known| known.uid() == pod.uid());
            if self.is_maker && !found.as_ref().is_some_and(is_same) {
                return Err("the pod was deleted while it started; run the command again".into());
            }
            self.pod.clone_from(&found);
            let Some(pod) = found else {
                self.make(&wanted).await?;
                continue;
            };
            match (status::ending(&pod), status::obstacle(&pod)) {
                (Some(_), _) if !self.is_maker => cluster.delete(&pod).await?,
                (Some(why), _) | (_, Some(why)) => {
                    return Err(format!(
                        "the pod cannot start: {why}; check the images in sandbox.kubernetes"
                    ));
                }
                (None, None) => {
                    manifest::require_unchanged(&wanted, &pod)?;
                    if status::can_be_reached(&pod)
                        && let Some(stream) = self.open_stream().await?
                    {
                        return Ok(stream);
                    }
                }
            }
            sleep(PAUSE).await;
        }
    }

    async fn make(&mut self, wanted: &Pod) -> Result<(), Fault> {
        let cluster = self.cluster;
        cluster.collect().await?;
        let since = Instant::now();
        while let Err(fault) = self.require_room(1).await {
            if since.elapsed() > QUOTA_TIMEOUT {
                return Err(fault);
            }
            sleep(PAUSE).await;
        }
        match cluster.pods.create(&PostParams::default(), wanted).await {
            // Another replica was quicker.
            Err(kube::Error::Api(answer)) if answer.code == 409 => Ok(()),
            made => {
                (self.pod, self.is_maker) = (Some(made.map_err(cluster.at("make a pod"))?), true);
                // Others may have counted at the same time.
                self.require_room(0).await
            }
        }
    }

    async fn require_room(&self, more: u64) -> Result<(), Fault> {
        match self.spec.most_pods {
            Some(most) if self.cluster.count(&self.spec.session).await? + more > most => Err(NO_ROOM.into()),
            _ => Ok(()),
        }
    }

    /// `None` if another attempt may succeed.
    async fn open_stream(&mut self) -> Result<Option<AttachedProcess>, Fault> {
        let streams = AttachParams {
            container: Some(GATEWAY.into()),
            stdin: true,
            stderr: false,
            max_stdin_buf_size: Some(STREAM_BUFFER),
            max_stdout_buf_size: Some(STREAM_BUFFER),
            ..AttachParams::default()
        };
        let error = match self.cluster.pods.exec(&self.spec.name, [PROGRAM, "pod-bridge"], &streams).await {
            Ok(stream) => return Ok(Some(stream)),
            Err(error) => error,
        };
        let is_forbidden = matches!(
            &error,
            kube::Error::UpgradeConnection(kube::client::UpgradeConnectionError::ProtocolSwitch(code))
                if matches!(code.as_u16(), 401 | 403)
        );
        let fault = self.cluster.at("open a stream to the pod")(error);
        if is_forbidden {
            return Err(fault);
        }
        self.setback = Some(fault);
        Ok(None)
    }

    fn lateness(&self) -> Fault {
        let why = self.setback.clone().or_else(|| self.pod.as_ref().map(status::delay));
        format!(
            "the pod {} did not start within {} seconds: {}; see its events, or raise \
             sandbox.kubernetes.startTimeoutSeconds",
            self.spec.name,
            self.spec.start_timeout.as_secs(),
            why.as_deref().unwrap_or("the cluster does not answer")
        )
    }

    async fn await_ending(&self) -> String {
        let known = self.pod.as_ref().and_then(ResourceExt::uid);
        loop {
            if let Ok(found) = self.cluster.find(&self.spec.name).await {
                let same = found.filter(|pod| pod.uid() == known);
                if let Some(ending) = same.as_ref().map_or(Some("it was deleted".into()), status::ending) {
                    return ending;
                }
            }
            sleep(PAUSE).await;
        }
    }
}
