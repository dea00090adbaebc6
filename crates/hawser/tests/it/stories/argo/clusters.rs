//! Applications whose destination is a second API server.

use super::*;

#[tokio::test]
async fn one_name_on_two_clusters_is_two_objects_and_a_credential_can_be_mended() {
    let world = World::start("argo-clusters").await;
    let there = register(&world, "edge", second_cluster()).await;
    let secret = cluster_secret("edge", second_cluster());
    world.put(
        "shop/a.yaml",
        &[config_map("a", "1"), deployment("web", "web:1")],
    );
    world.put("shop/b.yaml", &[config_map("b", "1")]);
    let first = world.repo.commit("First");
    let spec = |destination: Value| json!({"source": {"path": "shop"}, "destination": destination, "syncPolicy": {"automated": {"selfHeal": true}}});
    let remote = |destination| cascading(application(&world, "there", spec(destination)));
    follow(&world, "here", spec(json!({"name": "in-cluster"}))).await;
    world
        .kube
        .apply("test", &remote(json!({"name": "edge"})))
        .await;
    for name in ["here", "there"] {
        assert_eq!(
            synced(&world, name, &first).await["status"]["conditions"],
            Value::Null
        );
    }
    assert_eq!(there.names("ConfigMap").await, ["a", "b"]);

    there
        .patch("someone", "ConfigMap/a", json!({"data": {"key": "edited"}}))
        .await;
    app_where(&world, "there", |app| {
        app["status"]["operationState"]["operation"]["sync"]["resources"][0]["name"] == "a"
    })
    .await;
    synced(&world, "there", &first).await;
    assert_eq!(there.get("ConfigMap/a").await["data"]["key"], "1");

    let mut config: Value =
        serde_json::from_str(secret["stringData"]["config"].as_str().unwrap()).unwrap();
    let token = std::mem::replace(&mut config["bearerToken"], json!("hunter2"));
    world
        .kube
        .apply(
            "test",
            &with(
                secret.clone(),
                json!({"stringData": {"config": config.to_string()}}),
            ),
        )
        .await;
    says(&world, "there", "ComparisonError", "cluster 'edge'").await;
    world.repo.remove("shop/b.yaml");
    let second = push_to(&world, &["here"]).await;
    synced(&world, "here", &second).await;
    assert_eq!(there.names("ConfigMap").await, ["a", "b"]);

    world.kube.apply("test", &secret).await;
    world
        .kube
        .apply(
            "test",
            &remote(json!({"server": secret["stringData"]["server"]})),
        )
        .await;
    synced(&world, "there", &second).await;
    assert_eq!(there.names("ConfigMap").await, ["a"]);
    world.kube.delete("Application/there").await;
    world.gone("Application/there").await;
    assert_eq!(
        [
            there.names("ConfigMap").await.len(),
            world.kube.names("ConfigMap").await.len()
        ],
        [0, 1]
    );
    let log = world.controller.log();
    assert!(!log.contains("hunter2") && !log.contains(token.as_str().unwrap()));
}
