//! Works out the status that a kubelet would report for a pod.
//!
//! Times and counts are carried over from the pod's present status, so asking again about
//! an unchanged pod gives an unchanged answer.

use serde_json::{Value, json};

use super::SIMULATE_ANNOTATION;
use super::cluster::{items, text};

/// A Job's default `backoffLimit`, so that a crashing Job fails as it would in the end.
const CRASH_RESTARTS: u64 = 6;
const SIGKILLED: u8 = 137;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ready,
    Unready,
    Exited(u8),
    CrashLooping,
    MissingImage,
    BadAnnotation,
}

pub(super) fn simulated(pod: &Value, now: &str) -> Value {
    let annotation = pod["metadata"]["annotations"][SIMULATE_ANNOTATION].as_str();
    let annotation = annotation.filter(|how| !how.is_empty());
    let state = match (annotation, text(&pod["spec"]["restartPolicy"])) {
        (None, "Never" | "OnFailure") => State::Exited(0),
        (None, _) => State::Ready,
        (Some("fail"), "Never") => State::Exited(1),
        (Some("fail"), _) => State::CrashLooping,
        (Some("hang"), _) => State::Unready,
        (Some("missing-image"), _) => State::MissingImage,
        (Some(_), _) => State::BadAnnotation,
    };
    status(pod, state, now)
}

pub(super) fn killed(pod: &Value, now: &str) -> Value {
    status(pod, State::Exited(SIGKILLED), now)
}

fn status(pod: &Value, state: State, now: &str) -> Value {
    let (spec, before) = (&pod["spec"], &pod["status"]);
    let started = before["startTime"].as_str().unwrap_or(now);
    let containers = items(&spec["containers"]).iter().map(|container| {
        container_status(container, state, &before["containerStatuses"], started, now)
    });
    let init_containers = items(&spec["initContainers"]).iter().map(|container| {
        let runs_beside =
            container["restartPolicy"] == "Always" && !matches!(state, State::Exited(_));
        let state = if runs_beside {
            State::Ready
        } else {
            State::Exited(0)
        };
        let mut status = container_status(
            container,
            state,
            &before["initContainerStatuses"],
            started,
            now,
        );
        status["ready"] = true.into();
        status
    });
    json!({
        "phase": match state {
            State::Ready | State::Unready | State::CrashLooping => "Running",
            State::Exited(0) => "Succeeded",
            State::Exited(_) => "Failed",
            State::MissingImage | State::BadAnnotation => "Pending",
        },
        "startTime": started,
        "hostIP": "127.0.0.1",
        "podIP": "127.0.0.1",
        "conditions": conditions(pod, state, now),
        "initContainerStatuses": init_containers.collect::<Value>(),
        "containerStatuses": containers.collect::<Value>(),
    })
}

fn container_status(
    container: &Value,
    state: State,
    before: &Value,
    started: &str,
    now: &str,
) -> Value {
    let (name, image) = (text(&container["name"]), text(&container["image"]));
    let before = find(before, "name", name);
    let exited = |code, before: &Value| {
        json!({"terminated": {
            "exitCode": code,
            "reason": if code == 0 { "Completed" } else { "Error" },
            "startedAt": started,
            "finishedAt": before["terminated"]["finishedAt"].as_str().unwrap_or(now),
        }})
    };
    let waiting =
        |reason, message: &str| json!({"waiting": {"reason": reason, "message": message}});
    let mut status = json!({
        "name": name,
        "image": image,
        "ready": state == State::Ready,
        "started": matches!(state, State::Ready | State::Unready),
        "restartCount": before["restartCount"].as_u64().unwrap_or(0),
        "state": match state {
            State::Ready | State::Unready => json!({"running": {"startedAt": started}}),
            State::Exited(code) => exited(code, &before["state"]),
            State::CrashLooping => waiting(
                "CrashLoopBackOff",
                &format!("container {name} keeps exiting with code 1 ({SIMULATE_ANNOTATION}: fail)"),
            ),
            State::MissingImage => waiting(
                "ImagePullBackOff",
                &format!("image {image:?} was not found ({SIMULATE_ANNOTATION}: missing-image)"),
            ),
            State::BadAnnotation => waiting(
                "CreateContainerConfigError",
                &format!("the annotation {SIMULATE_ANNOTATION} must be fail, hang or missing-image"),
            ),
        },
    });
    if state == State::CrashLooping {
        status["restartCount"] = CRASH_RESTARTS.into();
        status["lastState"] = exited(1, &before["lastState"]);
    }
    status
}

/// Ours, the pod's readiness gates, and whatever others have added.
fn conditions(pod: &Value, state: State, now: &str) -> Vec<Value> {
    let unready = match state {
        State::Ready => None,
        State::Exited(0) => Some("PodCompleted"),
        State::Exited(_) => Some("PodFailed"),
        State::Unready | State::CrashLooping | State::MissingImage | State::BadAnnotation => {
            Some("ContainersNotReady")
        }
    };
    let ours = [
        ("PodScheduled", None),
        ("Initialized", None),
        ("ContainersReady", unready),
        ("Ready", unready),
    ];
    let gates = items(&pod["spec"]["readinessGates"])
        .iter()
        .map(|gate| (text(&gate["conditionType"]), None));

    let mut conditions = items(&pod["status"]["conditions"]).to_vec();
    for (kind, false_because) in gates.chain(ours) {
        let status = if false_because.is_some() {
            "False"
        } else {
            "True"
        };
        let before = find(&pod["status"]["conditions"], "type", kind);
        let since = before["lastTransitionTime"]
            .as_str()
            .filter(|_| before["status"] == status);
        let condition = json!({
            "type": kind,
            "status": status,
            "reason": false_because,
            "lastTransitionTime": since.unwrap_or(now),
        });
        match conditions.iter_mut().find(|old| old["type"] == kind) {
            Some(old) => *old = condition,
            None => conditions.push(condition),
        }
    }
    conditions
}

fn find<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    items(list)
        .iter()
        .find(|item| item[key] == value)
        .unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_status_follows_the_annotation_and_restart_policy_and_then_holds_still() {
        for (annotation, policy, phase, ready, reason) in [
            (None, "Always", "Running", "True", ""),
            (None, "Never", "Succeeded", "False", "Completed"),
            (None, "OnFailure", "Succeeded", "False", "Completed"),
            (
                Some("fail"),
                "Always",
                "Running",
                "False",
                "CrashLoopBackOff",
            ),
            (
                Some("fail"),
                "OnFailure",
                "Running",
                "False",
                "CrashLoopBackOff",
            ),
            (Some("fail"), "Never", "Failed", "False", "Error"),
            (Some("hang"), "Never", "Running", "False", ""),
            (
                Some("missing-image"),
                "Always",
                "Pending",
                "False",
                "ImagePullBackOff",
            ),
            (
                Some("fial"),
                "Always",
                "Pending",
                "False",
                "CreateContainerConfigError",
            ),
        ] {
            let mut pod = json!({
                "metadata": {"annotations": {SIMULATE_ANNOTATION: annotation}},
                "spec": {
                    "restartPolicy": policy,
                    "initContainers": [{"name": "init"}, {"name": "sidecar", "restartPolicy": "Always"}],
                    "containers": [{"name": "app", "image": "app:1"}],
                },
            });
            let status = simulated(&pod, "earlier");
            let state = status["containerStatuses"][0]["state"].as_object().unwrap();
            let got = (
                text(&status["phase"]),
                text(&find(&status["conditions"], "type", "Ready")["status"]),
                text(&state.values().next().unwrap()["reason"]),
            );
            assert_eq!(got, (phase, ready, reason), "{annotation:?} {policy}");
            pod["status"] = status;
            assert_eq!(
                simulated(&pod, "later"),
                pod["status"],
                "{annotation:?} {policy}"
            );
        }
    }
}
