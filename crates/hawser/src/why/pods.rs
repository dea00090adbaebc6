//! Finds what is wrong with the pods of a workload.

use manifest::ObjectId;
use serde_json::Value;

use crate::objects::{Objects, items, text};
use crate::output::describe;

const MAX_TROUBLES: usize = 3;

/// Lines about a pod, or about the pods of a workload. Other kinds have none.
pub async fn troubles(objects: &impl Objects, id: &ObjectId, object: &Value) -> Vec<String> {
    match (&*id.kind.group, &*id.kind.kind) {
        ("", "Pod") => {
            return trouble(object)
                .map(|it| it.to_string())
                .into_iter()
                .collect();
        }
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") | ("batch", "Job") => {}
        _ => return Vec::new(),
    }
    let refusal = condition(object, "ReplicaFailure", "True");
    let refusal =
        refusal.map(|found| format!("its pods cannot be created: {}", text(&found["message"])));
    let mut lines = Vec::from_iter(refusal);
    let selector = selector(&object["spec"]["selector"]);
    if !selector.is_empty() {
        match objects.pods(&id.namespace, &selector).await {
            Ok(pods) => lines.extend(grouped(&id.namespace, &pods)),
            Err(error) => lines.push(format!("its pods cannot be read: {}", describe(&error))),
        }
    }
    lines
}

struct Trouble {
    /// The same for pods that fail alike.
    what: String,
    detail: String,
}

impl std::fmt::Display for Trouble {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &*self.detail {
            "" => f.write_str(&self.what),
            detail => write!(f, "{}: {detail}", self.what),
        }
    }
}

/// One line for each distinct trouble, with the first pod that has it.
fn grouped(namespace: &str, pods: &[Value]) -> Vec<String> {
    let mut groups: Vec<(Trouble, &str, usize)> = Vec::new();
    for (pod, trouble) in pods.iter().filter_map(|pod| Some((pod, trouble(pod)?))) {
        match groups
            .iter_mut()
            .find(|(known, ..)| known.what == trouble.what)
        {
            Some((.., others)) => *others += 1,
            None => groups.push((trouble, text(&pod["metadata"]["name"]), 0)),
        }
    }
    let line = |(trouble, name, others)| match others {
        0 => format!("Pod/{namespace}/{name}: {trouble}"),
        _ => format!("Pod/{namespace}/{name} and {others} more: {trouble}"),
    };
    groups.into_iter().take(MAX_TROUBLES).map(line).collect()
}

fn trouble(pod: &Value) -> Option<Trouble> {
    let status = &pod["status"];
    if status["phase"] == "Succeeded" || condition(pod, "Ready", "True").is_some() {
        return None;
    }
    let because = |what: &str, detail: &Value| Trouble {
        what: what.to_owned(),
        detail: text(detail).to_owned(),
    };
    if !pod["metadata"]["deletionTimestamp"].is_null() {
        return Some(because("it is stopping", &Value::Null));
    }
    if let Some(unscheduled) = condition(pod, "PodScheduled", "False") {
        return Some(because("it is not scheduled", &unscheduled["message"]));
    }
    let containers =
        items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
    // A container that only waits its turn is not the cause.
    let worst = containers
        .filter_map(container_trouble)
        .min_by_key(|(is_mild, _)| *is_mild);
    Some(worst.map_or_else(
        || match text(&status["phase"]) {
            "" | "Pending" => because("it has not started", &status["message"]),
            phase => because(&format!("it is {phase} and not ready"), &status["message"]),
        },
        |(_, trouble)| trouble,
    ))
}

/// Also says whether the trouble is one that every container has on its way up.
fn container_trouble(container: &Value) -> Option<(bool, Trouble)> {
    let exit = |ended: &Value| {
        let code = ended["exitCode"].as_i64().filter(|code| *code != 0)?;
        Some(match text(&ended["reason"]) {
            "" => format!("exited with {code}"),
            reason => format!("exited with {code} ({reason})"),
        })
    };
    let (waiting, ended) = (
        &container["state"]["waiting"],
        &container["state"]["terminated"],
    );
    let (is_mild, what, detail) = if let Some(reason) = waiting["reason"].as_str() {
        let last =
            exit(&container["lastState"]["terminated"]).map(|exit| format!("it last {exit}"));
        let detail = last.filter(|_| reason == "CrashLoopBackOff");
        let is_mild = matches!(reason, "PodInitializing" | "ContainerCreating");
        (
            is_mild,
            format!("is waiting ({reason})"),
            detail.unwrap_or(text(&waiting["message"]).to_owned()),
        )
    } else if !ended.is_null() {
        (false, exit(ended)?, text(&ended["message"]).to_owned())
    } else if container["ready"] == false {
        (true, "is running but not ready".to_owned(), String::new())
    } else {
        return None;
    };
    let what = format!("the container {} {what}", text(&container["name"]));
    Some((is_mild, Trouble { what, detail }))
}

fn condition<'a>(object: &'a Value, name: &str, status: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"])
        .find(|found| found["type"] == name && found["status"] == status)
}

/// A label selector in the syntax of a query.
pub(super) fn selector(selector: &Value) -> String {
    let labels = selector["matchLabels"].as_object().into_iter().flatten();
    let expressions = items(&selector["matchExpressions"]).map(|expression| {
        let key = text(&expression["key"]);
        let values = items(&expression["values"])
            .map(text)
            .collect::<Vec<_>>()
            .join(",");
        match text(&expression["operator"]) {
            "In" => format!("{key} in ({values})"),
            "NotIn" => format!("{key} notin ({values})"),
            "DoesNotExist" => format!("!{key}"),
            _ => key.to_owned(),
        }
    });
    let terms = labels
        .map(|(key, value)| format!("{key}={}", text(value)))
        .chain(expressions);
    terms.collect::<Vec<_>>().join(",")
}
