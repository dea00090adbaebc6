use serde_json::{Value, json};

use super::{Health, assess};

/// Each case changes the ready object `base` at some JSON pointers; null removes a field.
fn check(base: Value, cases: &[(Value, &str)]) {
    assert_eq!(assess(&base), Health::Ready, "{base}");
    for (changes, want) in cases {
        let mut object = base.clone();
        for (pointer, value) in changes.as_object().unwrap() {
            let place = pointer
                .split('/')
                .fold(&mut object, |at, name| &mut at[name]);
            *place = value.clone();
        }
        let got = match assess(&object) {
            Health::Ready => "ready".to_owned(),
            Health::Progressing(message) => format!("wait: {message}"),
            Health::Failed(message) => format!("fail: {message}"),
            other => format!("{other:?}"),
        };
        assert_eq!(got, *want, "{changes}");
    }
}

fn object(api_version: &str, kind: &str, spec: Value, mut status: Value) -> Value {
    status["observedGeneration"] = json!(2);
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status})
}

/// Each condition is written `Type Status Reason`.
fn conditions(all: &[&str]) -> Value {
    let one = |words: &&str| {
        let words: Vec<&str> = words.split(' ').collect();
        json!({"type": words[0], "status": words[1], "reason": words.get(2)})
    };
    all.iter().map(one).collect()
}

fn with(all: &[&str]) -> Value {
    json!({"status/conditions": conditions(all)})
}

#[test]
#[rustfmt::skip]
fn any_kind() {
    check(object("example.com/v1", "Deployment", json!({}), json!({})), &[
        (json!({"status": null}), "ready"),
        (json!({"status": "odd"}), "ready"),
        (json!({"metadata/deletionTimestamp": "2030-01-01T00:00:00Z"}), "wait: it is being deleted"),
        (json!({"status/observedGeneration": 1}), "wait: its controller has not yet seen generation 2"),
        (json!({"status/observedGeneration": "2"}), "wait: status.observedGeneration is not an integer"),
        (json!({"status/observedGeneration": 1, "metadata/generation": null}), "ready"),
        (with(&["Ready True", "Synced False"]), "ready"),
        (with(&["Ready False NoKey"]), "wait: NoKey"),
        (with(&["Ready Unknown"]), "wait: Ready is Unknown"),
        (with(&["Ready True", "Reconciling True Busy"]), "wait: Busy"),
        (with(&["Ready True", "Reconciling False", "Stalled False"]), "ready"),
        (with(&["Ready False", "Stalled True BadSpec"]), "fail: BadSpec"),
    ]);
}

#[test]
#[rustfmt::skip]
fn deployment() {
    let done = conditions(&["Available True", "Progressing True NewReplicaSetAvailable"]);
    let status = json!({"replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2, "conditions": done});
    check(object("apps/v1", "Deployment", json!({"replicas": 2, "progressDeadlineSeconds": 600}), status), &[
        (json!({"status": {}}), "wait: 0 of 2 pods are created"),
        (json!({"status": {}, "spec/replicas": 0}), "wait: the new ReplicaSet is not available yet"),
        (json!({"status/updatedReplicas": 1}), "wait: 1 of 2 pods are updated"),
        (json!({"status/replicas": 3}), "wait: old pods still to stop: 1"),
        (json!({"spec/replicas": null}), "wait: old pods still to stop: 1"),
        (json!({"status/availableReplicas": 1}), "wait: 1 of 2 pods are available"),
        (json!({"status/readyReplicas": 1}), "wait: 1 of 2 pods are ready"),
        (with(&["Available True", "Progressing True ReplicaSetUpdated"]), "wait: the new ReplicaSet is not available yet"),
        (with(&["Progressing True NewReplicaSetAvailable"]), "wait: it is not available yet"),
        (json!({"spec/progressDeadlineSeconds": i32::MAX, "status/conditions": conditions(&["Available True"])}), "ready"),
        (with(&["Progressing False ProgressDeadlineExceeded"]), "fail: the rollout passed its deadline: ProgressDeadlineExceeded"),
        (json!({"metadata/generation": 3, "status/conditions": conditions(&["Progressing False ProgressDeadlineExceeded"])}), "wait: its controller has not yet seen generation 3"),
    ]);
}

#[test]
#[rustfmt::skip]
fn stateful_set() {
    let status = json!({"replicas": 3, "readyReplicas": 3, "currentReplicas": 3, "updatedReplicas": 1, "currentRevision": "a", "updateRevision": "a"});
    check(object("apps/v1", "StatefulSet", json!({"replicas": 3}), status), &[
        (json!({"status": {}, "spec/updateStrategy/type": "OnDelete"}), "ready"),
        (json!({"status/replicas": 2}), "wait: 2 of 3 pods are created"),
        (json!({"status/readyReplicas": 2}), "wait: 2 of 3 pods are ready"),
        (json!({"status/replicas": 5}), "wait: old pods still to stop: 2"),
        (json!({"status/currentReplicas": 2}), "wait: 2 of 3 pods are current"),
        (json!({"status/updateRevision": "b"}), "wait: the pods are not all at the new revision"),
        (json!({"status/updateRevision": "b", "spec/updateStrategy/rollingUpdate/partition": 2}), "ready"),
        (json!({"spec/updateStrategy/rollingUpdate/partition": 1}), "wait: 1 of 2 pods are updated"),
    ]);
}

#[test]
#[rustfmt::skip]
fn daemon_set_and_replica_set() {
    let status = json!({"desiredNumberScheduled": 2, "currentNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": 2, "numberReady": 2});
    check(object("apps/v1", "DaemonSet", json!({}), status), &[
        (json!({"status": {"desiredNumberScheduled": 0}}), "wait: its controller has not yet seen generation 2"),
        (json!({"status": {"desiredNumberScheduled": 0, "observedGeneration": 2}}), "ready"),
        (json!({"status/currentNumberScheduled": 1}), "wait: 1 of 2 pods are scheduled"),
        (json!({"status/updatedNumberScheduled": 1}), "wait: 1 of 2 pods are updated"),
        (json!({"status/numberAvailable": 1}), "wait: 1 of 2 pods are available"),
        (json!({"status/numberReady": 1}), "wait: 1 of 2 pods are ready"),
    ]);
    let status = json!({"replicas": 2, "fullyLabeledReplicas": 2, "availableReplicas": 2, "readyReplicas": 2});
    check(object("apps/v1", "ReplicaSet", json!({"replicas": 2}), status), &[
        (with(&["ReplicaFailure True FailedCreate"]), "wait: FailedCreate"),
        (json!({"status/fullyLabeledReplicas": 1}), "wait: 1 of 2 pods are created"),
        (json!({"status/availableReplicas": 1}), "wait: 1 of 2 pods are available"),
        (json!({"status/readyReplicas": 1}), "wait: 1 of 2 pods are ready"),
        (json!({"status/replicas": 3}), "wait: old pods still to stop: 1"),
    ]);
}

#[test]
#[rustfmt::skip]
fn job() {
    check(object("batch/v1", "Job", json!({}), json!({"conditions": conditions(&["Complete True"])})), &[
        (json!({"status": {}}), "wait: it has not started"),
        (json!({"status": {}, "spec/suspend": true}), "ready"),
        (json!({"status": {"startTime": "2030-01-01T00:00:00Z", "active": 1, "failed": 2}}), "wait: pods: 1 active, 0 succeeded, 2 failed"),
        (with(&["Complete False", "Failed True BackoffLimitExceeded"]), "fail: BackoffLimitExceeded"),
        (json!({"metadata/deletionTimestamp": "2030-01-01T00:00:00Z"}), "ready"),
    ]);
}

#[test]
#[rustfmt::skip]
fn pod() {
    let crashing = json!([{"name": "web", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}, {"name": "proxy"}]);
    check(object("v1", "Pod", json!({}), json!({"phase": "Running", "conditions": conditions(&["Ready True"])})), &[
        (json!({"status": {"phase": "Succeeded"}}), "ready"),
        (json!({"status": {"phase": "Failed"}}), "ready"),
        (json!({"status": {}}), "wait: it has not started"),
        (json!({"status/phase": "Unknown"}), "wait: its phase is Unknown"),
        (with(&["Ready False"]), "wait: it is running but not ready"),
        (json!({"status/conditions": [], "status/containerStatuses": crashing}), "fail: containers keep crashing: web"),
        (json!({"status/phase": "Pending", "status/conditions": conditions(&["PodScheduled False Unschedulable"])}), "wait: it is not scheduled: Unschedulable"),
    ]);
}

#[test]
#[rustfmt::skip]
fn other_built_in_kinds() {
    check(object("v1", "PersistentVolumeClaim", json!({}), json!({"phase": "Bound"})), &[
        (json!({"status/phase": "Pending"}), "wait: it is not bound to a volume"),
        (json!({"status/phase": "Lost"}), "wait: its volume is lost"),
    ]);
    check(object("v1", "Service", json!({}), json!({})), &[
        (json!({"spec/type": "LoadBalancer"}), "wait: it has no cluster IP"),
        (json!({"spec/type": "LoadBalancer", "spec/clusterIP": "10.0.0.7"}), "ready"),
    ]);
    check(object("policy/v1", "PodDisruptionBudget", json!({}), json!({})), &[
        (with(&["Ready False"]), "ready"),
        (json!({"status/observedGeneration": 1}), "wait: its controller has not yet seen generation 2"),
    ]);
    let established = json!({"conditions": conditions(&["NamesAccepted True", "Established True"])});
    check(object("apiextensions.k8s.io/v1", "CustomResourceDefinition", json!({}), established), &[
        (with(&[]), "wait: it is not established yet"),
        (with(&["NamesAccepted True", "Established False Installing"]), "wait: it is not established yet"),
        (with(&["Established False NotAccepted"]), "fail: NotAccepted"),
        (with(&["NamesAccepted False PluralConflict"]), "fail: PluralConflict"),
    ]);
}

#[test]
#[rustfmt::skip]
fn crossplanes_kinds_need_all_of_their_conditions() {
    let of = |api_version, kind, spec, all: &[&str]| object(api_version, kind, spec, json!({"conditions": conditions(all)}));
    for kind in ["Provider", "Function", "Configuration"] {
        check(of("pkg.crossplane.io/v1", kind, json!({}), &["Installed True", "Healthy True"]), &[
            (json!({"status": null}), "wait: Crossplane has not reported Installed yet"),
            (with(&["Installed True", "Healthy Unknown Pulling"]), "wait: Healthy is Unknown: Pulling"),
            (with(&["Installed False", "Healthy True"]), "wait: Installed is False"),
        ]);
    }
    check(of("apiextensions.crossplane.io/v2", "CompositeResourceDefinition", json!({}), &["Established True"]), &[
        (with(&[]), "wait: Crossplane has not reported Established yet"),
        (json!({"spec/claimNames/kind": "Db"}), "wait: Crossplane has not reported Offered yet"),
        (json!({"spec/claimNames/kind": "Db", "status/conditions": conditions(&["Established True", "Offered True"])}), "ready"),
    ]);
    for spec in [json!({"forProvider": {}}), json!({"compositeDeletePolicy": "Background"}), json!({"crossplane": {"compositionRef": {}}})] {
        check(of("team.example/v1", "Db", spec, &["Ready True", "Synced True"]), &[
            (json!({"status": null}), "wait: Crossplane has not reported Synced yet"),
            (with(&["Synced True"]), "wait: Crossplane has not reported Ready yet"),
            (with(&["Synced True", "Ready False Creating"]), "wait: Ready is False: Creating"),
            (with(&["Ready True", "Synced False ReconcileError"]), "wait: Synced is False: ReconcileError"),
            (with(&["Synced True", "Ready False Creating", "LastAsyncOperation False NoQuota"]), "wait: LastAsyncOperation is False: NoQuota"),
            (with(&["Ready True", "Synced False ReconcilePaused"]), "ready"),
            (json!({"status/conditions": [{"type": "Synced", "status": "True", "observedGeneration": 1}]}), "wait: its controller has not yet seen generation 2"),
            (json!({"status": null, "spec": {"crossplane": {"version": "2"}}}), "ready"),
            (json!({"status": null, "spec": {}, "metadata/finalizers": ["finalizer.apiextensions.crossplane.io"]}), "wait: Crossplane has not reported Synced yet"),
        ]);
    }
    check(of("apiextensions.crossplane.io/v1", "Composition", json!({"compositeTypeRef": {}}), &[]), &[]);
    check(of("aws.upbound.io/v1beta1", "ProviderConfig", json!({"credentials": {}}), &[]), &[]);
}
