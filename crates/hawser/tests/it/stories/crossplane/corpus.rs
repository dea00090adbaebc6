//! Upbound's reference platform for AWS, unchanged, from an Application.

use manifest::yaml::load_json_leniently;

use super::stand_in::{Crossplane, definition, reference, resource};
use crate::stories::argo;
use crate::stories::prelude::*;
use crate::world::corpus;

const PLATFORM: &str = "crossplane/platform-ref-aws-v0.9.0";

/// The test plays Crossplane's part. The claim's CRD has the schema of the real XRD, so the server
/// validates the claim and fills in its defaults.
#[tokio::test]
#[ignore = "needs the corpus: set HAWSER_CORPUS to its directory"]
async fn corpus_one_commit_delivers_definitions_and_a_claim_to_each_empty_control_plane() {
    let home = Box::leak(Box::new(local::testing::own()));
    let other = local::testing::own();
    let world = World::start_on(home, "argocd", &[]).await;
    argo::register(&world, "control-plane-1", &other).await;
    let unpacked = corpus("repos.tar.gz", &[PLATFORM]);
    let [function, xrd, composition, claim] = [
        "examples/functions.yaml",
        "apis/cluster/definition.yaml",
        "apis/cluster/composition.yaml",
        "examples/cluster-claim.yaml",
    ]
    .map(|file| {
        let text = std::fs::read(unpacked.path().join(PLATFORM).join(file)).unwrap();
        world
            .repo
            .write(&format!("infrastructure/claims/{file}"), &text);
        load_json_leniently(&text, file).unwrap().remove(0).value
    });
    let all = [&function, &xrd, &composition, &claim];
    let commit = world.repo.commit("Add the platform and a cluster");

    for (name, cluster) in [("in-cluster", world.cluster), ("control-plane-1", &other)] {
        let crossplane = Crossplane::install(cluster).await;
        let source = json!({"path": "infrastructure/claims", "directory": {"recurse": true}});
        argo::follow(
            &world,
            name,
            json!({"source": source, "destination": {"name": name}}),
        )
        .await;
        argo::waits_for(&world, name, "has not reported Installed").await;
        assert_eq!(crossplane.presence(&all).await, "+---");
        crossplane
            .report(&function, &["Installed", "Healthy"])
            .await;
        argo::waits_for(&world, name, "has not reported Established").await;
        assert_eq!(crossplane.presence(&all).await, "+++-");
        assert_eq!(
            crossplane.get(&composition).await["spec"],
            composition["spec"]
        );
        crossplane.serve_kinds_of(&xrd).await;
        crossplane.report(&xrd, &["Established", "Offered"]).await;
        argo::in_state(&world, name, "Synced Progressing Succeeded").await;
        let parameters = &crossplane.get(&claim).await["spec"]["parameters"];
        assert_eq!(
            (&parameters["region"], &parameters["networkSelector"]),
            (&json!("us-west-2"), &json!("basic"))
        );

        let vpc = resource(
            "ec2.aws.upbound.io",
            "VPC",
            "main",
            json!({"forProvider": {}}),
        );
        let network = resource("aws.platform.upbound.io", "XNetwork", "main", json!({}));
        let network = with(
            network,
            json!({"spec": {"resourceRefs": [reference(&vpc)]}}),
        );
        crossplane
            .serve(&definition(
                "ec2.aws.upbound.io",
                "VPC",
                &["crossplane", "managed"],
            ))
            .await;
        crossplane
            .serve(&definition(
                "aws.platform.upbound.io",
                "XNetwork",
                &["composite"],
            ))
            .await;
        crossplane.make(&vpc).await;
        crossplane.make(&network).await;
        let composite = crossplane.bind(&claim, &[&network]).await;
        crossplane.report(&vpc, &["Synced: no credentials"]).await;
        for waiting in [&network, &composite, &claim] {
            crossplane
                .report(waiting, &["Synced", "Ready: creating"])
                .await;
        }
        let (code, why) = world.run(&format!("why {name}"));
        assert_eq!(code, 1, "{why}");
        let cause = "its resource VPC/main is not ready: Synced is False: no credentials\n";
        assert_has!(
            why,
            "its object Cluster/default/platform-ref-aws",
            "its resource XNetwork/main",
            cause
        );
        assert_eq!(
            why.contains("on the cluster control-plane-1:"),
            name != "in-cluster"
        );
        assert_has!(
            world.run(&format!("tree {name}")).1,
            "└── VPC/main  Progressing: Synced is False: no credentials"
        );

        crossplane.report(&claim, &["Synced", "Ready"]).await;
        let app = argo::synced(&world, name, &commit).await;
        let count = |field: &str| app["status"][field].as_array().unwrap().len();
        assert_eq!((count("resources"), count("history")), (4, 1));
        assert_eq!(app["status"]["conditions"], Value::Null);
    }
}
