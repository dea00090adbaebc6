//! Health, and what Crossplane makes of a claim.

use super::Site;
use super::stand_in::{Crossplane, definition};
use crate::stories::argo;
use crate::stories::prelude::*;

#[tokio::test]
async fn xp_2_what_depends_on_a_provider_and_its_resources_waits_for_both_conditions_of_each() {
    let world = World::start("too-soon").await;
    let crossplane = Crossplane::install(world.cluster).await;
    for site in Site::both(&world) {
        crossplane
            .serve(&definition(
                &site.group,
                "Bucket",
                &["crossplane", "managed"],
            ))
            .await;
        crossplane
            .serve(&definition(&site.group, "Queue", &["claim"]))
            .await;
        let (provider, bucket) = (site.package("Provider"), site.bucket("logs", "Delete"));
        let (queue, name) = (site.claim("Queue", "jobs"), format!("after-{}", site.name));
        let dependant = config_map(&name, "1");
        let later = argo::marked(dependant.clone(), "sync-wave", "1");
        let mut objects = vec![&provider, &bucket, &queue];
        if site.is_argo() {
            objects.push(&later);
        } else {
            world.put("after/map.yaml", &[dependant]);
            world
                .follow("after", json!({"dependsOn": [{"name": site.name}]}))
                .await;
        }
        let revision = site.push(&objects).await;
        let dependant = format!("ConfigMap/{name}");
        let waits_for = async |text: &str| {
            site.says(text).await;
            assert_eq!(world.kube.get(&dependant).await, Value::Null, "{text}");
        };

        waits_for("Crossplane has not reported Installed yet").await;
        crossplane
            .report(&provider, &["Installed", "Healthy: pulling"])
            .await;
        waits_for("Healthy is False: pulling").await;
        assert_eq!(crossplane.presence(&[&bucket, &queue]).await, "--");
        crossplane
            .report(&provider, &["Installed", "Healthy"])
            .await;
        waits_for("Crossplane has not reported Synced yet").await;
        crossplane
            .report(&bucket, &["Synced", "Ready: creating"])
            .await;
        waits_for("Ready is False: creating").await;
        crossplane
            .report(&bucket, &["Synced: throttled", "Ready"])
            .await;
        waits_for("Synced is False: throttled").await;
        crossplane.report(&bucket, &["Synced", "Ready"]).await;

        // Only the claim is left, and it has no status at all.
        let is_past = |unit: &Value| !unit["status"].to_string().contains("throttled");
        world.until(&site.unit(), is_past).await;
        waits_for("Crossplane has not reported Synced yet").await;
        crossplane.report(&queue, &["Synced", "Ready"]).await;
        site.ready_at(&revision).await;
        world.until(&dependant, Value::is_object).await;
    }
}

#[tokio::test]
async fn xp_1_a_composite_with_its_claim_s_marks_is_shown_under_it_and_never_pruned() {
    let world = World::start("composed").await;
    let crossplane = Crossplane::install(world.cluster).await;
    for site in Site::both(&world) {
        let (xrd, claim) = (site.xrd(), site.claim("Database", "orders"));
        crossplane.make(&xrd).await;
        crossplane.serve_kinds_of(&xrd).await;
        crossplane
            .serve(&definition(
                &site.group,
                "Bucket",
                &["crossplane", "managed"],
            ))
            .await;
        let spare = world
            .kube
            .placed(&config_map(&format!("spare-{}", site.name), "1"));
        let revision = site.push(&[&claim, &spare]).await;
        site.says("Crossplane has not reported Synced yet").await;

        let [fine, failing] = ["backups", "data"].map(|name| site.bucket(name, "Delete"));
        let composite = crossplane.bind(&claim, &[&fine, &failing]).await;
        assert_has!(composite["metadata"].to_string(), site.name);
        for (object, conditions) in [
            (&fine, ["Synced", "Ready"]),
            (&failing, ["Synced: no quota", "Ready: creating"]),
        ] {
            crossplane.make(object).await;
            crossplane.report(object, &conditions).await;
        }
        crossplane
            .report(&composite, &["Synced", "Ready: unready resources"])
            .await;
        crossplane
            .report(&claim, &["Synced", "Ready: waiting for the composite"])
            .await;
        site.says("waiting for the composite").await;

        let (code, why) = world.run(&format!("why {}", site.name));
        assert_eq!(code, 1, "{why}");
        assert_eq!(
            Vec::from_iter(why.lines().skip(1)),
            [
                "  its object Database/composed/orders is not ready: Ready is False: waiting for the composite",
                "    its composite XDatabase/orders-x7k2p is not ready: Ready is False: unready resources",
                "      its resource Bucket/data is not ready: Synced is False: no quota",
            ]
        );
        let below = [
            "Database/composed/orders  Progressing: Ready is False: waiting for the composite",
            "└── XDatabase/orders-x7k2p  Progressing: Ready is False: unready resources",
            "    ├── Bucket/backups  Ready",
            "    └── Bucket/data  Progressing: Synced is False: no quota",
        ];
        let of_claim = world.run(&format!("tree databases.{}/orders", site.group));
        assert_eq!(of_claim, (1, below.join("\n") + "\n"));
        let (_, tree) = world.run(&format!("tree {}", site.name));
        assert_has!(tree, &format!("└── {}\n", below.join("\n    ")));

        crossplane.report(&claim, &["Synced", "Ready"]).await;
        site.ready_at(&revision).await;
        let mark = world.requests().len();
        site.ready_at(&site.push(&[&claim]).await).await;
        let spare = format!("spare-{}", site.name);
        world.gone(&format!("ConfigMap/{spare}")).await;
        let unit = match site.is_argo() {
            true => argo::refresh(&world, site.name).await,
            false => world.round(site.name).await,
        };
        assert_eq!(
            argo::writes(&world, mark),
            [format!("delete configmaps/{spare}")]
        );
        assert!(!unit["status"].to_string().contains("XDatabase"), "{unit}");
        assert_eq!(
            crossplane.presence(&[&composite, &fine, &failing]).await,
            "+++"
        );
        assert!(crossplane.get(&claim).await["spec"]["resourceRef"].is_object());
    }
}
