//! Which kinds have a health, and by what signs.

use engine::health::{Health, conditions, items};
use serde_json::Value;

use super::table::Sign::{False, Otherwise, Phase, Reason, That, True};
use super::table::Verdict::{Degraded, Healthy, Progressing, Suspended, Unknown};
use super::table::{Signs, judge};
use super::{rollout, workloads};

/// `None` for a kind that is not listed.
pub fn assess(group: &str, kind: &str, object: &Value) -> Option<Health> {
    Some(match (group, kind) {
        ("apps", "Deployment") => workloads::deployment(object),
        ("apps", "StatefulSet") => workloads::stateful_set(object),
        ("apps", "DaemonSet") => workloads::daemon_set(object),
        ("apps", "ReplicaSet") => workloads::replica_set(object),
        ("", "Pod") => workloads::pod(object),
        ("argoproj.io", "Rollout") => rollout::assess(object),
        ("autoscaling", "HorizontalPodAutoscaler") => autoscaler(object),
        _ => judge(signs(group, kind)?, object),
    })
}

#[rustfmt::skip]
fn signs(group: &str, kind: &str) -> Option<Signs> {
    const READY: Signs = &[(False("Ready"), Degraded), (True("Ready"), Healthy)];
    Some(match (group, kind) {
        ("", "Service") => &[
            (That(|it| it["spec"]["type"] == "LoadBalancer" && lacks_address(it), NO_ADDRESS), Progressing),
            (Otherwise, Healthy),
        ],
        ("networking.k8s.io" | "extensions", "Ingress") => &[
            (That(lacks_address, NO_ADDRESS), Progressing),
            (Otherwise, Healthy),
        ],
        ("", "PersistentVolumeClaim") => &[
            (Phase(&["Bound"]), Healthy),
            (Phase(&["Pending"]), Progressing),
            (Phase(&["Lost"]), Degraded),
            (Otherwise, Unknown),
        ],
        ("batch", "Job") => &[
            (True("Failed"), Degraded),
            (True("Suspended"), Suspended),
            (True("Complete"), Healthy),
            (That(|_| true, "it has not finished"), Progressing),
        ],
        ("batch", "CronJob") => &[
            (That(|it| it["spec"]["suspend"] == true, ""), Healthy),
            (That(|it| it["status"].is_null(), "it has no status"), Progressing),
            (That(last_run_failed, "its last run did not succeed"), Degraded),
            (Otherwise, Healthy),
        ],
        ("policy", "PodDisruptionBudget") => &[
            (Reason("DisruptionAllowed", &["InsufficientPods"]), Healthy),
            (False("DisruptionAllowed"), Degraded),
            (True("DisruptionAllowed"), Healthy),
        ],
        ("apiregistration.k8s.io", "APIService") => &[(True("Available"), Healthy)],
        ("apiextensions.k8s.io", "CustomResourceDefinition") => &[
            (True("Terminating"), Progressing),
            (False("NamesAccepted"), Degraded),
            (True("NonStructuralSchema"), Degraded),
            (True("Established"), Healthy),
            (Reason("Established", &["Installing"]), Progressing),
            (That(|it| conditions(it).next().is_some(), "it is not established"), Degraded),
        ],

        ("cert-manager.io", "Certificate") => &[
            (True("Issuing"), Progressing),
            (False("Ready"), Degraded),
            (True("Ready"), Healthy),
        ],
        ("cert-manager.io", "Issuer" | "ClusterIssuer")
        | ("certmanager.k8s.io", "Certificate" | "Issuer")
        | ("external-secrets.io", "ExternalSecret" | "PushSecret" | "SecretStore" | "ClusterSecretStore") => READY,
        // It appends its conditions, and leaves the earlier ones true.
        ("external-secrets.io", "ClusterExternalSecret") => &[
            (That(|it| newest_is(it, &["Ready"]), ""), Healthy),
            (That(|it| newest_is(it, &["PartiallyReady", "NotReady"]), "some of its namespaces failed"), Degraded),
        ],

        ("argoproj.io", "Workflow") => &[
            (Phase(&["Succeeded"]), Healthy),
            (Phase(&["Failed", "Error"]), Degraded),
            (Phase(&["", "Pending", "Running"]), Progressing),
            (Otherwise, Unknown),
        ],
        ("argoproj.io", "CronWorkflow") => &[
            (True("SpecError"), Degraded),
            (True("SubmissionError"), Degraded),
            (Otherwise, Healthy),
        ],
        ("argoproj.io", "AnalysisRun" | "Experiment") => &[
            (Phase(&["Successful"]), Healthy),
            (Phase(&["Failed", "Error"]), Degraded),
            (Phase(&["Inconclusive"]), Unknown),
        ],
        ("argoproj.io", "EventBus") => &[(False("Deployed"), Degraded), (True("Deployed"), Healthy)],
        ("argoproj.io", "ApplicationSet") => &[
            (True("ErrorOccurred"), Degraded),
            (False("ResourcesUpToDate"), Degraded),
            (True("RolloutProgressing"), Progressing),
            (True("ResourcesUpToDate"), Healthy),
        ],
        ("flagger.app", "Canary") => &[
            (Phase(&["Succeeded", "Initialized"]), Healthy),
            (Phase(&["Progressing", "Promoting", "Finalising"]), Progressing),
            (Phase(&["Failed"]), Degraded),
            (Otherwise, Unknown),
        ],

        ("cluster.x-k8s.io", "Cluster") => &[
            (That(is_paused, "it is paused"), Suspended),
            (False("Ready"), Degraded),
            (Phase(&["Failed"]), Degraded),
            (Phase(&["Provisioned"]), Healthy),
        ],
        ("cluster.x-k8s.io", "MachineDeployment") => &[
            (That(is_paused, "it is paused"), Suspended),
            (Phase(&["Failed"]), Degraded),
            (Phase(&["Running"]), Healthy),
        ],
        ("cluster.x-k8s.io", "Machine") => &[(Phase(&["Failed"]), Degraded), (Phase(&["Running"]), Healthy)],
        ("cluster.x-k8s.io", "MachinePool") => &[
            (Phase(&["Failed", "Unknown"]), Degraded),
            (Phase(&["Running", "Scaling"]), Healthy),
        ],
        ("cluster.x-k8s.io", "MachineHealthCheck") => &[
            (That(|it| it["status"]["currentHealthy"].is_null(), "it has not counted its machines"), Progressing),
            (That(|it| it["status"]["currentHealthy"] != it["status"]["expectedMachines"], "some machines are unhealthy"), Degraded),
            (Otherwise, Healthy),
        ],
        ("addons.cluster.x-k8s.io", "ClusterResourceSet") => &[
            (False("ResourcesApplied"), Degraded),
            (True("ResourcesApplied"), Healthy),
        ],
        ("controlplane.cluster.x-k8s.io", "AWSManagedControlPlane") => &[
            (True("Ready"), Healthy),
            (That(has_severe_condition, "a condition of severity Error is false"), Degraded),
        ],
        _ => return None,
    })
}

const NO_ADDRESS: &str = "its load balancer has no address";

#[rustfmt::skip]
const AUTOSCALER: Signs = &[
    (Reason("AbleToScale", &["FailedGetScale", "FailedUpdateScale"]), Degraded),
    (Reason("ScalingActive", &[
        "FailedComputeMetricsReplicas", "FailedGetExternalMetric", "FailedGetObjectMetric",
        "FailedGetPodsMetric", "FailedGetResourceMetric", "InvalidSelector",
    ]), Degraded),
    (True("AbleToScale"), Healthy),
    (True("ScalingLimited"), Healthy),
];

/// Version 1 keeps its conditions in an annotation.
fn autoscaler(object: &Value) -> Health {
    let annotations = &object["metadata"]["annotations"];
    let Some(text) = annotations["autoscaling.alpha.kubernetes.io/conditions"].as_str() else {
        return judge(AUTOSCALER, object);
    };
    match serde_json::from_str::<Value>(text) {
        Ok(list) => judge(
            AUTOSCALER,
            &serde_json::json!({"status": {"conditions": list}}),
        ),
        Err(_) => Health::Unknown("the annotation with its conditions is not JSON".into()),
    }
}

fn lacks_address(object: &Value) -> bool {
    object["status"]["loadBalancer"]["ingress"][0].is_null()
}

fn is_paused(object: &Value) -> bool {
    object["spec"]["paused"] == true
}

/// Without any success to compare with, a first run that failed cannot be told from one to come.
fn last_run_failed(cron_job: &Value) -> bool {
    let status = &cron_job["status"];
    let times = (status["lastSuccessfulTime"].as_str()).zip(status["lastScheduleTime"].as_str());
    status["active"][0].is_null() && times.is_some_and(|(succeeded, began)| succeeded < began)
}

fn newest_is(object: &Value, names: &[&str]) -> bool {
    (conditions(object).last()).is_some_and(|it| it.status == "True" && names.contains(&it.name))
}

fn has_severe_condition(object: &Value) -> bool {
    items(&object["status"]["conditions"])
        .any(|it| it["status"] == "False" && it["severity"] == "Error")
}
