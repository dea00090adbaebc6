//! Public repositories, unedited. `.ci/run` runs these when the corpus is there.

use std::process::Command;

use super::prelude::*;

const ROOTS: [(&str, &str, &str); 5] = [
    ("podinfo", "flux/podinfo/kustomize", "real"),
    ("dev", "flux/podinfo/deploy/overlays/dev", "dev"),
    ("staging", "flux/podinfo/deploy/overlays/staging", "staging"),
    (
        "production",
        "flux/podinfo/deploy/overlays/production",
        "production",
    ),
    ("demo", "kustomize/microservices-demo/kustomize", "real"),
];

#[tokio::test]
#[ignore = "needs the corpus: set HAWSER_CORPUS to its directory"]
async fn corpus_repositories_turn_ready_and_follow_a_change_a_removal_and_a_hand_edit() {
    let world = World::start("real").await;
    let archive = std::env::var("HAWSER_CORPUS").expect("HAWSER_CORPUS") + "/repos.tar.gz";
    let mut tar = Command::new("tar");
    tar.args([
        "xzf",
        &archive,
        "flux/podinfo",
        "kustomize/microservices-demo",
    ]);
    assert!(
        tar.current_dir(world.repo.path())
            .status()
            .unwrap()
            .success()
    );
    for (name, path, namespace) in ROOTS {
        let target = if namespace == world.name {
            json!({"targetNamespace": namespace})
        } else {
            json!({})
        };
        world
            .follow(name, with(target, json!({"path": path, "wait": true})))
            .await;
    }
    let all_ready = async || {
        let (revision, mut sizes) = (world.push().await, Vec::new());
        for (name, ..) in ROOTS {
            let unit = world.ready_at(name, &revision).await;
            assert!(
                condition(&unit, "Warning").is_null(),
                "{}",
                message(&unit, "Warning")
            );
            sizes.push(inventory(&unit).len());
        }
        sizes
    };
    assert_eq!(all_ready().await, [3, 25, 25, 25, 35]);

    let edit = |path: &str, from: &str, to: &str| {
        let text = std::fs::read_to_string(world.repo.path().join(path)).unwrap();
        assert!(text.contains(from), "{path}");
        world.repo.write(path, text.replacen(from, to, 1));
    };
    let files = [
        "flux/podinfo/kustomize/deployment.yaml",
        "flux/podinfo/deploy/bases/frontend/deployment.yaml",
        "kustomize/microservices-demo/kustomize/base/frontend.yaml",
    ];
    files
        .iter()
        .for_each(|file| edit(file, "- name: P", "- name: CHANGED_P"));
    all_ready().await;
    let deployments = [
        "real/podinfo",
        "dev/frontend",
        "staging/frontend",
        "production/frontend",
        "real/frontend",
    ];
    let changed = |live: &Value| container(live)["env"].to_string().contains("CHANGED");
    for name in deployments {
        assert!(
            changed(&world.kube.get(&format!("Deployment/{name}")).await),
            "{name}"
        );
    }

    edit(
        "flux/podinfo/kustomize/kustomization.yaml",
        "- hpa.yaml",
        "",
    );
    edit(
        "flux/podinfo/deploy/bases/frontend/kustomization.yaml",
        "- hpa.yaml",
        "",
    );
    edit(
        "kustomize/microservices-demo/kustomize/base/kustomization.yaml",
        "- adservice.yaml",
        "",
    );
    assert_eq!(all_ready().await, [2, 24, 24, 24, 32]);
    assert_eq!(world.deletes().len(), 7);

    for name in deployments.map(|name| format!("Deployment/{name}")) {
        let mut live = world.kube.get(&name).await;
        let image = std::mem::replace(
            &mut live["spec"]["template"]["spec"]["containers"][0]["image"],
            "by-hand".into(),
        );
        world
            .kube
            .patch("kubectl-edit", &name, json!({"spec": live["spec"]}))
            .await;
        world
            .until(&name, |live| container(live)["image"] == image)
            .await;
    }
}
