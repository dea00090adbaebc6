//! kubefirst's management cluster: three levels of Applications under one that syncs itself.

use std::collections::BTreeMap;

use api::argo::names::API_VERSION;
use engine::cluster::{Api, Detail, Watch, WatchEvent};
use engine::health::{items, text};

use super::stand_ins::{self, StandIns};
use super::{project, resources};
use crate::stories::prelude::*;
use crate::world::{Controller, corpus};

pub const LAYOUT: [(&str, &str); 3] = [
    (
        "argo/gitops-template/aws-github/templates/mgmt",
        "registry/clusters/mgmt",
    ),
    ("argo/gitops-template/aws-github/registry", "registry"),
    ("argo/argo-cd/manifests/base", "manifests/base"),
];

fn is_delivered(application: &Value) -> bool {
    let status = &application["status"];
    status["sync"]["status"] == "Synced" && status["health"]["status"] == "Healthy"
}

fn wave(application: &Value) -> i32 {
    let wave = &application["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"];
    text(wave).parse().unwrap()
}

#[tokio::test]
#[ignore = "needs the corpus: set HAWSER_CORPUS to its directory"]
async fn corpus_kubefirst_s_management_cluster_rolls_out_in_wave_order() {
    let (unpacked, servers) = (corpus("repos.tar.gz", &["argo"]), StandIns::start());
    let repo = servers.repository("gitops", unpacked.path(), &LAYOUT);
    assert_eq!(resources(&repo.path().join(LAYOUT[0].1)).len(), 41);
    // Each of its three environments adds one.
    let all = resources(&repo.path().join("registry"));
    all.iter().for_each(|(_, it)| servers.provide(&repo, it));
    stand_ins::commit(&repo);

    let cluster: &'static _ = Box::leak(Box::new(local::testing::own()));
    tokio::spawn(local::node::run_add_ons(cluster.node_client()));
    let mut world = World::start_on(cluster, "argocd", &[]).await;
    world.controller = Controller::start_with(cluster.kubeconfig_for("argocd"), "", &[]);
    // As kubefirst's installer leaves it. What the script says does not count.
    let script = json!({"resource.customizations.health.argoproj.io_Application": "return hs"});
    for setting in [
        object("ConfigMap", "argocd-cm", json!({"data": script})),
        project("default", servers.permitted()),
        servers.registry_secret(),
    ] {
        world.kube.apply("test", &setting).await;
    }
    world.controller.kill();
    world.controller.resume();

    // For each Application, the number of the change that made it, and of the first that delivered it.
    let (mut made, mut delivered, mut count) = (BTreeMap::new(), BTreeMap::new(), 0);
    let (states, mut known) = tokio::sync::watch::channel(0);
    let watch = Watch {
        api: Api::new(cluster.client()),
        path: format!("/apis/{API_VERSION}/applications"),
        detail: Detail::Full,
        page_size: 100,
    };
    let record = watch.run(|event| {
        if let WatchEvent::Listed(raw) | WatchEvent::Changed(raw) = event {
            let application: Value = serde_json::from_str(raw.get()).unwrap();
            let name = text(&application["metadata"]["name"]).to_owned();
            count += 1;
            made.entry(name.clone()).or_insert(count);
            if is_delivered(&application) {
                delivered.entry(name).or_insert(count);
            }
            states.send_replace(delivered.len());
        }
    });
    let roll_out = async {
        let named = |name: &str| all.iter().find(|(_, it)| it["metadata"]["name"] == name);
        world
            .kube
            .apply("test", &named("registry").unwrap().1)
            .await;
        let is_on_top = |file: &str| file.matches('/').count() == 2 && file.starts_with("clusters");
        let mut in_order = Vec::from_iter(&all);
        in_order.sort_by_key(|(file, it)| (!is_on_top(file), wave(it)));
        for (_, application) in in_order {
            let name = text(&application["metadata"]["name"]);
            world
                .until(&format!("Application/{name}"), is_delivered)
                .await;
        }
        let has_ended = |it: &Value| it["status"]["operationState"]["phase"] == "Succeeded";
        world.until("Application/registry", has_ended).await;
        known.wait_for(|count| *count == all.len()).await.unwrap();
    };
    tokio::select! {
        _ = record => {}
        () = roll_out => {}
    }

    let live = world.kube.get("Application/").await;
    let live =
        BTreeMap::from_iter(items(&live["items"]).map(|it| (text(&it["metadata"]["name"]), it)));
    assert_eq!(live.len(), 44);
    let mut ordered_pairs = 0;
    for (parent, application) in &live {
        let children =
            items(&application["status"]["resources"]).filter(|it| it["kind"] == "Application");
        let children = Vec::from_iter(
            children
                .map(|it| text(&it["name"]))
                .filter(|it| it != parent),
        );
        for &child in &children {
            assert!(
                delivered[child] < delivered[*parent],
                "{parent} did not wait for {child}"
            );
            for &later in children
                .iter()
                .filter(|it| wave(live[**it]) > wave(live[child]))
            {
                assert!(
                    delivered[child] < made[later],
                    "{later} did not wait for {child}"
                );
                ordered_pairs += 1;
            }
        }
        // Two directories are empty, and need no sync.
        let status = &application["status"];
        let syncs = usize::from(status["resources"].is_array());
        assert_eq!(items(&status["history"]).count(), syncs, "{application:#}");
    }
    assert_eq!(ordered_pairs, 255);
    let own = items(&live["registry"]["status"]["resources"]).find(|it| it["name"] == "registry");
    assert_eq!(own.unwrap()["status"], "Synced");
    assert_eq!(world.deletes(), NONE);
}
