use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{pods, trace};
use crate::objects::fake::{Edit, Fake, id_of, object, platform, source, unit};

const BLOCKED: &str = "False DependencyNotReady waiting";

/// Explains the first of the objects.
fn why(objects: &[Value]) -> String {
    let found = futures::executor::block_on(trace(&Fake(objects.to_vec()), &id_of(&objects[0])));
    found.lines.join("\n") + if found.stuck { "\n(stuck)" } else { "" }
}

fn deployment() -> Value {
    object("apps/v1", "Deployment", "web").with("spec/selector/matchLabels/app", json!("web"))
}

fn pod(name: &str, status: Value) -> Value {
    object("v1", "Pod", name)
        .with("metadata/labels/app", json!("web"))
        .with("status", status)
}

fn waiting(name: &str, reason: &str) -> Value {
    json!({"name": name, "state": {"waiting": {"reason": reason, "message": "no such tag"}}})
}

#[test]
fn a_chain_is_followed_down_to_the_container() {
    let child = unit("child", "Unknown Progressing checking").with(
        "spec/healthChecks",
        json!([{"kind": "Deployment", "name": "web"}]),
    );
    let fine = object("v1", "ConfigMap", "fine");
    let pulling = json!({"containerStatuses": [waiting("proxy", "ContainerCreating"), waiting("web", "ImagePullBackOff")]});
    assert_snapshot!(why(&[
        unit("apps", BLOCKED).needing(&["done", "infra"]),
        unit("done", "True"),
        unit("infra", "Unknown Progressing checking").with("spec/wait", json!(true)).managing(&[&child, &fine]),
        child,
        fine,
        source("True"),
        deployment(),
        pod("web-1", pulling.clone()),
        pod("web-2", pulling),
        pod("web-old", json!({"conditions": [{"type": "Ready", "status": "True"}]})),
    ]), @r"
    Kustomization/ns/apps is not ready (DependencyNotReady): waiting
      its dependency Kustomization/ns/infra is not ready (Progressing): checking
        its object Kustomization/ns/child is not ready (Progressing): checking
          its object Deployment/ns/web is not ready: 0 of 1 pods are created
            Pod/ns/web-1 and 1 more: the container web is waiting (ImagePullBackOff): no such tag
    ");
}

#[test]
fn a_cycle_is_named_and_a_shared_cause_is_told_once() {
    assert_snapshot!(why(&[
        unit("top", BLOCKED).needing(&["a", "b", "typo", "forbidden"]),
        unit("a", BLOCKED).needing(&["b"]),
        unit("b", BLOCKED).needing(&["a"]),
        source("True"),
    ]), @r"
    Kustomization/ns/top is not ready (DependencyNotReady): waiting
      its dependency Kustomization/ns/a is not ready (DependencyNotReady): waiting
        its dependency Kustomization/ns/b is not ready (DependencyNotReady): waiting
          these wait for each other in a cycle: Kustomization/ns/a -> Kustomization/ns/b -> Kustomization/ns/a
      its dependency Kustomization/ns/b is not ready: see above
      its dependency Kustomization/ns/typo does not exist
      its dependency Kustomization/ns/forbidden cannot be read: access is denied
    (stuck)
    ");
}

#[test]
fn a_failed_build_is_not_blamed_on_objects() {
    assert_snapshot!(why(&[
        unit("a", "False BuildFailed a.yaml:3: bad").with("spec/wait", json!(true)).managing(&[&deployment()]),
        source("False AuthenticationFailed wrong password"),
    ]), @r"
    Kustomization/ns/a is not ready (BuildFailed): a.yaml:3: bad
      its source GitRepository/ns/git is not ready (AuthenticationFailed): wrong password
    (stuck)
    ");
}

#[test]
fn a_ready_dependency_can_be_behind() {
    assert_snapshot!(why(&[
        unit("a", BLOCKED).needing(&["b"]),
        unit("b", "True").with("status/lastAppliedRevision", json!("r1")).suspended_until("indefinitely"),
        source("True"),
    ]), @r"
    Kustomization/ns/a is not ready (DependencyNotReady): waiting
      its dependency Kustomization/ns/b is still at r1, behind their source
        it is suspended indefinitely; `hawser resume Kustomization/ns/b` ends that
    (stuck)
    ");
}

#[test]
fn a_ready_unit_shows_its_notices_and_what_it_did_not_wait_for() {
    let claim = object("v1", "PersistentVolumeClaim", "data")
        .with("metadata/deletionTimestamp", json!("now"))
        .with(
            "metadata/finalizers",
            json!(["kubernetes.io/pvc-protection"]),
        );
    let root = unit("a", "True").noting("Held", "deleting a volume");
    assert_snapshot!(why(&[root.clone().managing(&[&root, &claim]), claim, source("True")]), @r"
    Kustomization/ns/a is ready at r2
      Held: deleting a volume
      although its object PersistentVolumeClaim/ns/data is not ready: it is being deleted
        it waits for the finalizers kubernetes.io/pvc-protection
    ");
}

#[test]
fn each_way_for_a_pod_to_fail_has_its_words() {
    let exit = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
    for (status, want) in [
        (json!({}), "it has not started"),
        (
            json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "no node"}]}),
            "it is not scheduled: no node",
        ),
        (
            json!({"phase": "Failed", "message": "evicted"}),
            "it is Failed and not ready: evicted",
        ),
        (
            json!({"containerStatuses": [{"name": "a", "ready": false}]}),
            "the container a is running but not ready",
        ),
        (
            json!({"initContainerStatuses": [{"name": "init", "state": exit}], "containerStatuses": [waiting("a", "PodInitializing")]}),
            "the container init exited with 137 (OOMKilled)",
        ),
        (
            json!({"containerStatuses": [waiting("a", "CrashLoopBackOff").with("lastState", exit.clone())]}),
            "the container a is waiting (CrashLoopBackOff): it last exited with 137 (OOMKilled)",
        ),
    ] {
        let text = why(&[deployment(), pod("p", status)]);
        assert_eq!(text.lines().last().unwrap(), format!("  Pod/ns/p: {want}"));
    }
}

#[test]
fn a_selector_becomes_a_query() {
    let selector = json!({"matchLabels": {"a": "1"}, "matchExpressions": [
        {"key": "b", "operator": "In", "values": ["x", "y"]},
        {"key": "c", "operator": "NotIn", "values": ["z"]},
        {"key": "d", "operator": "Exists"},
        {"key": "e", "operator": "DoesNotExist"},
    ]});
    assert_eq!(pods::selector(&selector), "a=1,b in (x,y),c notin (z),d,!e");
}

#[test]
fn a_claim_is_followed_to_its_failing_resource_on_any_cluster_that_can_be_read() {
    assert_snapshot!(why(&platform("near")), @r"
    Application/ns/platform is not ready (OutOfSync): OutOfSync and Progressing
      its object Secret/ns/old is to be pruned
      on the cluster near:
        its object Db/ns/new is not ready: as recorded
        its object Db/ns/shop is not ready: as recorded
          its composite XDb/shop-x is not ready: Ready is False
            its resource Instance/shop-x is not ready: Synced is False: no quota
    (stuck)
    ");
    assert_snapshot!(why(&platform("far")), @r"
    Application/ns/platform is not ready (OutOfSync): OutOfSync and Progressing
      its object Secret/ns/old is to be pruned
      the cluster far is not read: access is denied
      its object Db/ns/new is not ready: as recorded
      its object Db/ns/shop is not ready: as recorded
    (stuck)
    ");
    assert_snapshot!(why(&platform("near")[1..]), @"Db/ns/new is not ready: Crossplane has not reported Synced yet");
}
