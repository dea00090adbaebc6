use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::prelude::*;

#[tokio::test]
async fn the_spec_overlays_and_substitutes_and_follows_what_it_refers_to() {
    let world = World::start("overlay").await;
    let web = workload(
        "Deployment",
        "web",
        json!({"env": [{"name": "HOST", "value": "${host}:${port}"}]}),
    );
    world
        .repo
        .write("shop/deep/web.yml", manifest::yaml::to_string(&web));
    let patch = json!({"target": {"kind": "Deployment"}, "patch": "- {op: add, path: /spec/replicas, value: 0}"});
    let spec = json!({
        "targetNamespace": "overlay",
        "namePrefix": "eu-",
        "images": [{"name": "app", "newTag": "2"}],
        "patches": [patch],
        "commonMetadata": {"labels": {"team": "a"}},
        "postBuild": {"substitute": {"port": "80"}, "substituteFrom": [{"kind": "Secret", "name": "vars"}]},
    });
    world.follow("shop", spec).await;
    let revision = world.push().await;
    world.says("shop", "Ready", "Secret/overlay/vars").await;

    let vars = |host: &str| {
        object(
            "Secret",
            "vars",
            json!({"stringData": {"host": host, "port": "1"}}),
        )
    };
    world.kube.apply("test", &vars("first")).await;
    let shop = world.ready_at("shop", &revision).await;
    assert_eq!(
        message(&shop, "Ready"),
        format!("Applied revision: {revision}")
    );
    assert_eq!(
        shop["metadata"]["finalizers"],
        json!(["finalizers.fluxcd.io"])
    );
    let web = world.kube.get("Deployment/eu-web").await;
    assert_eq!(
        (&container(&web)["image"], &web["spec"]["replicas"]),
        (&json!("app:2"), &json!(0))
    );
    assert_eq!(container(&web)["env"][0]["value"], "first:80");
    assert_eq!(
        (owner(&web), &web["metadata"]["labels"]["team"]),
        ("shop", &json!("a"))
    );
    assert_eq!(
        web["metadata"]["managedFields"][0]["manager"],
        "kustomize-controller"
    );

    world.kube.apply("test", &vars("second")).await;
    world
        .until("Deployment/eu-web", |web| {
            container(web)["env"][0]["value"] == "second:80"
        })
        .await;
}

#[tokio::test]
async fn per_object_switches_limit_what_is_written() {
    let world = World::start("switches").await;
    let objects = |value: &str| {
        let switches = [
            ("off", "reconcile", "disabled"),
            ("ignored", "ssa", "ignore"),
            ("once", "ssa", "IfNotPresent"),
            ("merged", "ssa", "Merge"),
        ];
        switches.map(|(name, switch, on)| switched(config_map(name, value), switch, on))
    };
    world
        .put("shop/a.yaml", &objects("1"))
        .follow("shop", json!({"wait": true}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    assert_eq!(world.kube.names("ConfigMap").await, ["merged", "once"]);

    world
        .kube
        .patch(
            "kubectl-edit",
            "ConfigMap/merged",
            json!({"data": {"extra": "1"}}),
        )
        .await;
    world
        .ready_at(
            "shop",
            &world.put("shop/a.yaml", &objects("2")).push().await,
        )
        .await;
    assert_eq!(
        world.kube.get("ConfigMap/once").await["data"],
        json!({"key": "1"})
    );
    assert_eq!(
        world.kube.get("ConfigMap/merged").await["data"],
        json!({"key": "2", "extra": "1"})
    );
}

#[tokio::test]
async fn force_recreates_only_what_is_valid_and_holds_no_data() {
    let world = World::start("force").await;
    world
        .put("shop/job.yaml", &[job("migrate", "app:1")])
        .put("shop/data.yaml", &[claim("data")]);
    world.follow("shop", json!({})).await;
    world.ready_at("shop", &world.push().await).await;
    let (job_uid, claim_uid) = (
        world.uid("Job/migrate").await,
        world.uid("PersistentVolumeClaim/data").await,
    );

    world
        .put("shop/job.yaml", &[job("migrate", "app:2")])
        .push()
        .await;
    assert_has!(
        world.reports("shop", "ReconciliationFailed").await,
        "shop/job.yaml:1",
        "immutable"
    );

    world
        .put("shop/job.yaml", &[job("migrate", "")])
        .push()
        .await;
    world.says("shop", "Ready", "Required value").await;
    world.follow("shop", json!({"force": true})).await;
    world.round("shop").await;
    assert_eq!(world.deletes(), NONE);

    world.put("shop/job.yaml", &[job("migrate", "app:2")]);
    world.ready_at("shop", &world.push().await).await;
    assert_ne!(world.uid("Job/migrate").await, job_uid);

    world
        .put(
            "shop/data.yaml",
            &[with(
                claim("data"),
                json!({"spec": {"accessModes": ["ReadWriteMany"]}}),
            )],
        )
        .push()
        .await;
    world
        .says("shop", "Held", "PersistentVolumeClaim/force/data")
        .await;
    assert_eq!(world.uid("PersistentVolumeClaim/data").await, claim_uid);
    assert_eq!(world.deletes(), ["delete jobs/migrate"]);
}

#[tokio::test]
async fn one_unit_can_hold_a_kind_a_namespace_and_what_needs_them() {
    let world = World::start("stages").await;
    let inside = |object| with(object, json!({"metadata": {"namespace": "stages-new"}}));
    let pod = object(
        "Pod",
        "run",
        json!({"spec": {"serviceAccountName": "runner", "containers": [{"name": "a", "image": "a"}]}}),
    );
    let objects = [
        inside(object("Gadget", "one", json!({}))),
        inside(pod),
        inside(object("ServiceAccount", "runner", json!({}))),
        object("Namespace", "stages-new", json!({})),
        crd("Gadget"),
    ];
    let revision = world.put("shop/a.yaml", &objects).push().await;
    world
        .until("GitRepository/git", |git| {
            git["status"]["artifact"]["revision"] == revision
        })
        .await;
    world.follow("shop", json!({"wait": true})).await;
    let shop = world.ready_at("shop", &revision).await;
    assert_eq!(inventory(&shop).len(), 5);
    assert_eq!(condition(&shop, "Healthy")["status"], "True");
}

#[tokio::test]
async fn a_unit_acts_as_its_service_account() {
    let world = World::start("tenant").await;
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]);
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "writer"},
        "subjects": [{"kind": "ServiceAccount", "name": "writer", "namespace": "tenant"}],
    });
    world
        .kube
        .apply("test", &object("Role", "writer", json!({"rules": rules})))
        .await;
    world
        .kube
        .apply("test", &object("RoleBinding", "writer", binding))
        .await;
    // The world's own kubeconfig impersonates already.
    let mut world = world;
    world.controller =
        crate::world::Controller::start_with(world.cluster.kubeconfig_path(), "tenant", &[]);
    world.put("shop/a.yaml", &[config_map("allowed", "1")]);
    world
        .follow("shop", json!({"serviceAccountName": "writer"}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    world.put("shop/b.yaml", &[service("refused")]).push().await;
    assert_has!(
        world.reports("shop", "ReconciliationFailed").await,
        "system:serviceaccount:tenant:writer",
        "forbidden"
    );
}

#[tokio::test]
async fn flux_s_own_controllers_and_definitions_are_skipped() {
    let world = World::start("peer").await;
    let controller = deployment(
        "source-controller",
        "registry.example/fluxcd/source-controller:v1",
    );
    let definition = object(
        "CustomResourceDefinition",
        "kustomizations.kustomize.toolkit.fluxcd.io",
        json!({}),
    );
    world
        .put(
            "shop/a.yaml",
            &[controller, definition, config_map("a", "1")],
        )
        .follow("shop", json!({"wait": true}))
        .await;
    let shop = world.ready_at("shop", &world.push().await).await;
    assert_has!(
        message(&shop, "Skipped"),
        "Deployment/peer/source-controller",
        "CustomResourceDefinition/kustomizations"
    );
    assert_eq!(inventory(&shop), ["peer_a__ConfigMap"]);
}

#[tokio::test]
async fn apply_2_of_two_owners_the_first_keeps_the_object() {
    let world = World::start("apply-2").await;
    let shared = config_map("shared", "1");
    world.put(
        "first/a.yaml",
        &[deployment("web", "app:1"), shared.clone()],
    );
    world.put("second/a.yaml", &[deployment("web", "app:2"), shared]);
    world.follow("first", json!({})).await;
    world.ready_at("first", &world.push().await).await;
    world.follow("second", json!({})).await;
    let second = world
        .says("second", "Conflict", "Kustomization/apply-2/first")
        .await;
    assert!(
        !message(&second, "Conflict").contains("shared"),
        "the same content is no clash"
    );
    world
        .says("first", "Conflict", "Kustomization/apply-2/second")
        .await;
    for _ in 0..10 {
        world.round("second").await;
        world.round("first").await;
    }
    let web = world.kube.get("Deployment/web").await;
    assert_eq!(
        (owner(&web), &web["metadata"]["generation"]),
        ("first", &json!(1))
    );

    world.kube.delete("Kustomization/first").await;
    world
        .until("Deployment/web", |web| {
            owner(web) == "second" && container(web)["image"] == "app:2"
        })
        .await;
    world.gone("Kustomization/first").await;
    assert_eq!(world.deletes(), NONE);
}

#[tokio::test]
async fn apply_3_the_previous_manager_s_fields_become_ours() {
    let world = World::start("apply-3").await;
    let web = |name: &str, variables: &[&str]| {
        let env: Vec<Value> = variables
            .iter()
            .map(|name| json!({"name": name, "value": "1"}))
            .collect();
        workload("Deployment", name, json!({"env": env}))
    };
    let names = ["kubectl", "flux", "argo", "argo-ssa"];
    let last_applied = "kubectl.kubernetes.io/last-applied-configuration";
    let client_side = |name| annotated(web(name, &["A", "B"]), last_applied, "{}");
    world
        .kube
        .create("kubectl-client-side-apply", &client_side("kubectl"))
        .await;
    world
        .kube
        .apply("kustomize-controller", &web("flux", &["A", "B"]))
        .await;
    world
        .kube
        .create("argocd-controller", &client_side("argo"))
        .await;
    world
        .kube
        .apply("argocd-controller", &web("argo-ssa", &["A", "B"]))
        .await;
    let mut templates = Vec::new();
    for name in names {
        let theirs = json!({"metadata": {"annotations": {"other.example/note": "stays"}}});
        templates.push(
            world
                .kube
                .patch("other-controller", &format!("Deployment/{name}"), theirs)
                .await["spec"]["template"]
                .take(),
        );
    }

    world
        .put("shop/a.yaml", &names.map(|name| web(name, &["A", "B"])))
        .follow("shop", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    for (name, template) in names.iter().zip(templates) {
        assert_eq!(
            world.kube.get(&format!("Deployment/{name}")).await["spec"]["template"],
            template,
            "{name}"
        );
    }

    world.put("shop/a.yaml", &names.map(|name| web(name, &["A"])));
    world.ready_at("shop", &world.push().await).await;
    for name in names {
        let live = world.kube.get(&format!("Deployment/{name}")).await;
        assert_eq!(
            container(&live)["env"],
            json!([{"name": "A", "value": "1"}]),
            "{name}"
        );
        let annotations = &live["metadata"]["annotations"];
        assert_eq!(
            (
                &annotations["other.example/note"],
                &annotations[last_applied]
            ),
            (&json!("stays"), &Value::Null)
        );
    }
}

#[tokio::test]
async fn apply_4_no_error_shows_a_secret_s_value() {
    const MARKER: &str = "s3cr3t-marker";
    let world = World::start("apply-4").await;
    let secret = object(
        "Secret",
        "login",
        json!({"stringData": {"password": MARKER, "pin": 4711}}),
    );
    world
        .put("shop/a.yaml", &[secret])
        .follow("shop", json!({}))
        .await;
    world.push().await;
    assert_has!(
        world.reports("shop", "ReconciliationFailed").await,
        "Secret/apply-4/login",
        "stringData.pin"
    );

    // The server echoes an invalid label, here one that was filled from a Secret.
    world
        .kube
        .apply(
            "test",
            &object(
                "Secret",
                "vars",
                json!({"stringData": {"token": format!("{MARKER}!")}}),
            ),
        )
        .await;
    world.put(
        "other/a.yaml",
        &[with(
            service("web"),
            json!({"metadata": {"labels": {"a": "${token}"}}}),
        )],
    );
    world
        .follow(
            "other",
            json!({"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}}),
        )
        .await;
    world.push().await;
    world
        .says("other", "Ready", r#"Invalid value: "***""#)
        .await;
    world.event("other", "Invalid value").await;

    let (units, events) = (
        world.kube.get("Kustomization/").await,
        world.kube.get("Event/").await,
    );
    let everything = format!(
        "{units}{events}{}{}",
        world.controller.log(),
        world.run("why shop").1
    );
    for spelling in [MARKER.to_owned(), BASE64_STANDARD.encode(&MARKER[..12])] {
        assert!(!everything.contains(&spelling), "{everything}");
    }
}
