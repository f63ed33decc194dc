//! What a pod's status says.

use hexward_protocol::pod::GATEWAY;
use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus, Pod};

/// Reasons for a wait that more waiting seldom ends.
const HOPELESS: [&str; 4] =
    ["ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"];

/// The status after `SIGKILL`.
const KILLED: i32 = 137;

pub(crate) fn can_be_reached(pod: &Pod) -> bool {
    states(pod).any(|(name, state)| name == GATEWAY && state.running.is_some())
}

/// How it has ended, if it has or is about to. Neither of its containers goes on without the other.
pub(crate) fn ending(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    if let Some(reason) = status.reason.as_deref().filter(|_| status.phase.as_deref() == Some("Failed")) {
        return Some(described(reason, status.message.as_deref()));
    }
    let failure = states(pod).find_map(|(name, state)| {
        let end = state.terminated.as_ref().filter(|end| end.exit_code != 0)?;
        Some(match (end.reason.as_deref(), end.exit_code) {
            (Some("OOMKilled"), _) => format!("its container {name} passed its memory limit (OOMKilled)"),
            // A runtime can miss the kernel's notice.
            (_, KILLED) => format!("its container {name} was killed, most likely at its memory limit"),
            (_, code) => {
                described(&format!("its container {name} failed with {code}"), end.message.as_deref())
            }
        })
    });
    let mut containers = status.container_statuses.iter().flatten();
    let is_over = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"))
        || containers.any(|one| one.state.as_ref().is_some_and(|state| state.terminated.is_some()));
    let deleted = pod.metadata.deletion_timestamp.as_ref().map(|_| "it was deleted".into());
    failure.or(deleted).or(is_over.then(|| "it was no longer in use".into()))
}

/// Why it will not start, if that is clear by now.
pub(crate) fn obstacle(pod: &Pod) -> Option<String> {
    waits(pod)
        .find(|(reason, _)| HOPELESS.contains(reason))
        .map(|(reason, message)| described(reason, message))
}

/// What it is waiting for.
pub(crate) fn delay(pod: &Pod) -> String {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let unscheduled = conditions.find(|one| one.type_ == "PodScheduled" && one.status == "False");
    let unscheduled = unscheduled.map(|one| ("Unschedulable", one.message.as_deref()));
    let (reason, message) = unscheduled.or_else(|| waits(pod).next()).unwrap_or(("Pending", None));
    described(reason, message)
}

fn waits(pod: &Pod) -> impl Iterator<Item = (&str, Option<&str>)> {
    let waits = states(pod).filter_map(|(_, state)| state.waiting.as_ref());
    waits.filter_map(|wait| Some((wait.reason.as_deref()?, wait.message.as_deref())))
}

fn states(pod: &Pod) -> impl Iterator<Item = (&str, &ContainerState)> {
    let lists = pod.status.iter().flat_map(|all| [&all.init_container_statuses, &all.container_statuses]);
    lists
        .flatten()
        .flatten()
        .filter_map(|one: &ContainerStatus| Some((one.name.as_str(), one.state.as_ref()?)))
}

fn described(reason: &str, message: Option<&str>) -> String {
    match message.map(str::trim).filter(|message| !message.is_empty()) {
        Some(message) => format!("{reason} ({})", String::from_iter(message.chars().take(300))),
        None => reason.into(),
    }
}
