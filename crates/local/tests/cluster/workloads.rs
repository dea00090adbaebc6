//! Workloads become ready, or fail as their annotation says.

use serde_json::{Value, json};

use crate::world::{World, pod, with_kind};

const CONTAINER: &str = "/status/containerStatuses/0";

fn workload(kind: &str, template: Value) -> Value {
    json!({"kind": kind, "spec": {"selector": {"matchLabels": {"app": "shop"}}, "template": template}})
}

#[tokio::test]
async fn a_deployment_that_no_real_node_would_take_rolls_out_twice() {
    let world = World::shared("deployment").await;
    let mut template = pod("Always", None);
    template["spec"]["nodeSelector"] = json!({"gpu": "large"});
    template["spec"]["readinessGates"] = json!([{"conditionType": "example.com/registered"}]);
    template["spec"]["containers"][0]["securityContext"] = json!({"privileged": true});
    template["spec"]["initContainers"] = json!([
        {"name": "migrate", "image": "shop:1"},
        {"name": "proxy", "image": "proxy:1", "restartPolicy": "Always"},
    ]);
    let (path, mut deployment) = ("apps:deployments/web", workload("Deployment", template));
    deployment["spec"]["replicas"] = 2.into();
    world.apply(path, deployment.clone()).await;
    let ready = world.until(path, "/status/availableReplicas", 2).await;
    assert_eq!(ready["status"]["readyReplicas"], 2);
    let first = world.get("pods").await["items"].take();

    deployment["spec"]["template"]["spec"]["containers"][0]["image"] = "shop:2".into();
    world.apply(path, deployment).await;
    for old in first.as_array().unwrap() {
        world
            .until_gone(&format!(
                "pods/{}",
                old["metadata"]["name"].as_str().unwrap()
            ))
            .await;
    }
    world.until(path, "/status/updatedReplicas", 2).await;
    world.until(path, "/status/availableReplicas", 2).await;
}

#[tokio::test]
async fn a_stateful_set_gets_its_pods_and_volumes() {
    let world = World::shared("stateful-set").await;
    let mut set = workload("StatefulSet", pod("Always", None));
    set["spec"]["replicas"] = 2.into();
    set["spec"]["volumeClaimTemplates"] = json!([{
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }]);
    world.apply("apps:statefulsets/db", set).await;
    world
        .until("apps:statefulsets/db", "/status/readyReplicas", 2)
        .await;
    let claim = world
        .until("persistentvolumeclaims/data-db-1", "/status/phase", "Bound")
        .await;
    assert_eq!(claim["spec"]["storageClassName"], "simulated");
}

#[tokio::test]
async fn a_daemon_set_runs_where_its_selector_matches() {
    for (namespace, selector, pods) in [
        (
            "daemons-linux",
            json!({"kubernetes.io/os": "linux", "hawser.dev/simulated": "true"}),
            1,
        ),
        ("daemons-gpu", json!({"gpu": "large"}), 0),
    ] {
        let world = World::shared(namespace).await;
        let mut template = pod("Always", None);
        template["spec"]["nodeSelector"] = selector;
        world
            .apply("apps:daemonsets/agent", workload("DaemonSet", template))
            .await;
        world
            .until("apps:daemonsets/agent", "/status/observedGeneration", 1)
            .await;
        let set = world
            .until("apps:daemonsets/agent", "/status/numberReady", pods)
            .await;
        assert_eq!(set["status"]["desiredNumberScheduled"], pods);
    }
}

#[tokio::test]
async fn a_job_completes_or_fails() {
    let world = World::shared("jobs").await;
    let cases = [
        ("works", pod("Never", None), 0, "Complete"),
        ("exits", pod("Never", Some("fail")), 0, "Failed"),
        ("crashes", pod("OnFailure", Some("fail")), 6, "Failed"),
    ];
    for (name, template, limit, _) in &cases {
        let job = json!({"kind": "Job", "spec": {"backoffLimit": limit, "template": template}});
        world.apply(&format!("batch:jobs/{name}"), job).await;
    }
    for (name, _, _, want) in cases {
        world
            .until(
                &format!("batch:jobs/{name}"),
                "/status/conditions/1/type",
                want,
            )
            .await;
    }
}

#[tokio::test]
async fn a_finished_job_is_removed_after_its_ttl() {
    let world = World::shared("ttl").await;
    let job = json!({"kind": "Job", "spec": {"ttlSecondsAfterFinished": 0, "template": pod("Never", None)}});
    world.apply("batch:jobs/once", job).await;
    world.until_gone("batch:jobs/once").await;
}

#[tokio::test]
async fn a_pod_misbehaves_until_its_annotation_is_removed() {
    let world = World::shared("annotations").await;
    for (simulate, policy, field, value, in_the_end) in [
        (
            "fail",
            "Always",
            "state/waiting/reason",
            json!("CrashLoopBackOff"),
            "/state/running",
        ),
        (
            "missing-image",
            "Always",
            "state/waiting/reason",
            json!("ImagePullBackOff"),
            "/state/running",
        ),
        ("hang", "Never", "started", json!(true), "/state/terminated"),
    ] {
        let path = format!("pods/{simulate}");
        world
            .apply(&path, with_kind("Pod", pod(policy, Some(simulate))))
            .await;
        let stuck = world
            .until(&path, &format!("{CONTAINER}/{field}"), value)
            .await;
        assert_eq!(
            stuck.pointer(CONTAINER).unwrap()["ready"],
            false,
            "{simulate}"
        );

        world
            .apply(&path, with_kind("Pod", pod(policy, None)))
            .await;
        let freed = match policy {
            "Always" => {
                world
                    .until(&path, &format!("{CONTAINER}/ready"), true)
                    .await
            }
            _ => world.until(&path, "/status/phase", "Succeeded").await,
        };
        assert!(
            freed.pointer(&format!("{CONTAINER}{in_the_end}")).is_some(),
            "{freed}"
        );
    }
}

#[tokio::test]
async fn a_deleted_pod_goes_without_its_grace_period() {
    let world = World::shared("deletion").await;
    let mut slow = with_kind("Pod", pod("Always", None));
    slow["spec"]["terminationGracePeriodSeconds"] = 3600.into();
    world.apply("pods/slow", slow).await;
    world.until("pods/slow", "/status/phase", "Running").await;
    world.delete("pods/slow").await;
    world.until_gone("pods/slow").await;
}

#[tokio::test]
async fn a_load_balancer_gets_a_loopback_address() {
    let world = World::shared("load-balancer").await;
    let service =
        json!({"kind": "Service", "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}});
    world.apply("services/web", service).await;
    world
        .until(
            "services/web",
            "/status/loadBalancer/ingress/0/ip",
            "127.0.0.1",
        )
        .await;
    world
        .until("configmaps/kube-root-ca.crt", "/kind", "ConfigMap")
        .await;
}
