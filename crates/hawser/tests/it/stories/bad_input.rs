use super::prelude::*;

#[tokio::test]
async fn bad_input_names_its_place_prunes_nothing_and_stops_no_other_unit() {
    let world = World::start("bad").await;
    world
        .put("shop/old.yaml", &[config_map("old", "1")])
        .follow("shop", json!({}))
        .await;
    world
        .put("other/a.yaml", &[config_map("other", "0")])
        .follow("other", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;

    let header = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n";
    let placed = format!("{header}  namespace: bad\n");
    let levels = (1..30).map(|n| format!("l{n}: &l{n} [*l{0}, *l{0}, *l{0}]\n", n - 1));
    let bomb = format!("{placed}l0: &l0 [a]\n{}", levels.collect::<String>());
    let cases = [
        (
            "shop/a.yaml",
            format!("{placed}data:\n  a: 'open\n"),
            "BuildFailed",
            ["shop/a.yaml:", "quot"],
        ),
        (
            "shop/a.yaml",
            format!("{placed}  name: b\n"),
            "BuildFailed",
            ["shop/a.yaml:6", "name"],
        ),
        ("shop/a.yaml", bomb, "BuildFailed", ["shop/a.yaml", "alias"]),
        (
            "shop/a.yaml",
            format!("# note\n---\n{placed}data: {{'a b': c}}"),
            "ReconciliationFailed",
            ["shop/a.yaml:3", "a b"],
        ),
        (
            "shop/a.yaml",
            header.to_owned(),
            "ReconciliationFailed",
            ["shop/a.yaml:1", "namespace not specified"],
        ),
        (
            "shop/kustomization.yaml",
            "resources:\n- gone.yaml".into(),
            "BuildFailed",
            ["kustomization.yaml:2", "gone.yaml"],
        ),
        (
            "shop/kustomization.yaml",
            "resources:\n- ../../out".into(),
            "BuildFailed",
            ["kustomization.yaml:2", "../../out"],
        ),
        (
            "elsewhere/a.txt",
            String::new(),
            "ArtifactFailed",
            ["shop", "not found"],
        ),
    ];
    let fails = async |reason: &str, parts: [&str; 2]| {
        let revision = world
            .put("other/a.yaml", &[config_map("other", parts[1])])
            .push()
            .await;
        let shop = world
            .until_unit("shop", |shop| {
                shop["status"]["lastAttemptedRevision"] == revision
                    && condition(shop, "Ready")["status"] == "False"
            })
            .await;
        assert_has!(message(&shop, "Ready"), parts[0], parts[1]);
        assert_eq!(condition(&shop, "Ready")["reason"], reason);
        world.ready_at("other", &revision).await;
    };
    for (path, text, reason, parts) in cases {
        world.repo.remove("shop").write(path, text);
        fails(reason, parts).await;
    }
    world.repo.symlink("shop/a.yaml", "../../outside.yaml");
    fails("BuildFailed", ["shop/a.yaml", "symlink"]).await;
    assert_eq!(world.deletes(), NONE);
}

#[tokio::test]
async fn untidy_files_read_like_clean_ones() {
    let world = World::start("untidy").await;
    let text = |name: &str| manifest::yaml::to_string(&config_map(name, "1"));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [config_map("listed", "1")]});
    world
        .repo
        .write("shop/crlf.yaml", text("crlf").replace('\n', "\r\n"));
    world
        .repo
        .write("shop/bom.yaml", format!("\u{feff}{}", text("bom")));
    world.repo.write(
        "shop/gaps.yaml",
        format!("---\n---\n# nothing\n---\n{}---\n", text("gaps")),
    );
    world
        .repo
        .write("shop/comments.yaml", "# nothing\n")
        .write("shop/empty.yaml", "");
    world
        .repo
        .write("shop/json.yaml", config_map("json", "1").to_string());
    world
        .repo
        .write("shop/list.yaml", manifest::yaml::to_string(&list));
    world.put(
        "shop/typo.yaml",
        &[with(
            config_map("typo", "1"),
            json!({"metadata": {"lables": {}}}),
        )],
    );
    world
        .follow("shop", json!({"targetNamespace": "untidy"}))
        .await;
    let shop = world.ready_at("shop", &world.push().await).await;
    let names = ["bom", "crlf", "gaps", "json", "listed", "typo"];
    assert_eq!(world.kube.names("ConfigMap").await, names);
    for name in names {
        assert_eq!(
            world.kube.get(&format!("ConfigMap/{name}")).await["data"],
            json!({"key": "1"})
        );
    }
    assert_has!(
        message(&shop, "Warning"),
        "shop/typo.yaml:1",
        ".metadata.lables"
    );
}

#[tokio::test]
async fn a_field_that_we_lack_stalls_the_unit_by_name() {
    let world = World::start("stall").await;
    world
        .put("shop/a.yaml", &[config_map("a", "1")])
        .follow(
            "shop",
            json!({"decryption": {"provider": "sops", "serviceAccountName": "a"}}),
        )
        .await;
    let revision = world.push().await;
    world
        .says("shop", "Stalled", "spec.decryption.serviceAccountName")
        .await;
    assert_eq!(world.kube.names("ConfigMap").await, NONE);
    world.follow("shop", json!({})).await;
    assert!(condition(&world.ready_at("shop", &revision).await, "Stalled").is_null());
}
