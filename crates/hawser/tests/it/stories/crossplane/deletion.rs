//! The order of Crossplane's kinds, there and back, and what the guard holds of them.

use super::Site;
use super::stand_in::{
    CLAIM_FINALIZER, Crossplane, DEFINITIONS, MANAGED_FINALIZER, PACKAGES, definition, owned_by,
    resource,
};
use crate::stories::prelude::*;

#[tokio::test]
async fn packages_go_before_definitions_and_those_before_claims_and_deletion_in_reverse() {
    let world = World::start("tiers").await;
    let crossplane = Crossplane::install(world.cluster).await;
    for site in Site::both(&world) {
        let [function, configuration] = ["Function", "Configuration"].map(|it| site.package(it));
        let composition = resource(DEFINITIONS, "Composition", &site.group, json!({}));
        let (xrd, claim) = (site.xrd(), site.claim("Database", "orders"));
        // Its XRD comes in the Configuration, so only the server knows it for a claim.
        let packaged = site.claim("Queue", "jobs");
        crossplane
            .serve(&definition(&site.group, "Queue", &["claim"]))
            .await;
        let all = [
            &function,
            &configuration,
            &xrd,
            &composition,
            &claim,
            &packaged,
        ];
        let revision = site.push(&all).await;
        let stands = async |text: &str, want: &str| {
            site.says(text).await;
            assert_eq!(crossplane.presence(&all).await, want, "{text}");
        };

        stands("has not reported Installed", "++----").await;
        crossplane
            .report(&configuration, &["Installed", "Healthy"])
            .await;
        crossplane
            .report(&function, &["Installed", "Healthy: starting"])
            .await;
        stands("Healthy is False: starting", "++----").await;
        crossplane
            .report(&function, &["Installed", "Healthy"])
            .await;
        stands("has not reported Established", "++++--").await;
        crossplane.serve_kinds_of(&xrd).await;
        crossplane.report(&xrd, &["Established"]).await;
        stands("has not reported Offered", "++++--").await;
        crossplane.report(&xrd, &["Established", "Offered"]).await;
        crossplane.until_presence(&all, "++++++").await;
        for it in [&claim, &packaged] {
            crossplane.set_finalizers(it, &[CLAIM_FINALIZER]).await;
            crossplane.report(it, &["Synced", "Ready"]).await;
        }
        crossplane
            .set_finalizers(&xrd, &["defined.apiextensions.crossplane.io"])
            .await;
        site.ready_at(&revision).await;

        site.push(&[]).await;
        let plan = world
            .plan(site.name, "Crossplane would destroy what it stands for")
            .await;
        assert_eq!(crossplane.presence(&all).await, "++++++");
        world.approve(&plan).await;
        crossplane.until_presence(&all, "++++~~").await;
        crossplane.set_finalizers(&packaged, &[]).await;
        stands(
            "is not pruned until Database/tiers/orders is gone",
            "++++~-",
        )
        .await;
        crossplane.set_finalizers(&claim, &[]).await;
        stands("is not pruned until CompositeResourceDefinition/", "++~---").await;
        crossplane.set_finalizers(&xrd, &[]).await;
        crossplane.until_presence(&all, "------").await;
        world.no_plans().await;
    }
}

#[tokio::test]
async fn xp_3_a_provider_or_an_xrd_with_live_resources_is_held_and_goes_after_them() {
    let world = World::start("roots").await;
    let crossplane = Crossplane::install(world.cluster).await;
    for site in Site::both(&world) {
        let (provider, xrd) = (site.package("Provider"), site.xrd());
        let owner = crossplane.make(&provider).await;
        crossplane
            .report(&provider, &["Installed", "Healthy"])
            .await;
        let revision = resource(PACKAGES, "ProviderRevision", &site.group, json!({}));
        let owner = crossplane.make(&owned_by(revision, &owner)).await;
        let buckets = definition(&site.group, "Bucket", &["crossplane", "managed"]);
        crossplane.serve(&owned_by(buckets, &owner)).await;
        crossplane.make(&xrd).await;
        crossplane.serve_kinds_of(&xrd).await;
        crossplane.report(&xrd, &["Established", "Offered"]).await;

        let policies = [("a", "Delete"), ("b", "Delete"), ("kept", "Orphan")];
        let [a, b, kept] = policies.map(|(name, policy)| site.bucket(name, policy));
        let claims = policies.map(|(name, policy)| {
            with(
                site.claim("Database", name),
                json!({"spec": {"deletionPolicy": policy}}),
            )
        });
        for (objects, finalizer) in [
            ([&a, &b, &kept], MANAGED_FINALIZER),
            (claims.each_ref(), CLAIM_FINALIZER),
        ] {
            for object in objects {
                crossplane.make(object).await;
                crossplane.set_finalizers(object, &[finalizer]).await;
                crossplane.report(object, &["Synced", "Ready"]).await;
            }
        }
        // Its composite is the same thing as the claim, and must not count again.
        crossplane.bind(&claims[0], &[]).await;
        site.ready_at(&site.push(&[&provider, &xrd, &a, &b, &kept]).await)
            .await;

        let toll = "of Crossplane's resources, 2 would be destroyed and 1 orphaned";
        site.push(&[&provider, &a, &b, &kept]).await;
        let plan = world
            .plan(site.name, "Database/roots/kept (orphaned)")
            .await;
        assert_has!(plan["spec"].to_string(), toll);
        site.push(&[&xrd, &a, &b, &kept]).await;
        world.plan(site.name, "Bucket/kept (orphaned)").await;
        let (_, shown) = world.run(&format!("plans {}", site.name));
        assert_has!(shown, "delete Provider/", toll, "Bucket/kept (orphaned)");
        let all = [&provider, &a, &b, &kept];
        assert_eq!(
            crossplane.presence(&[&xrd]).await + &crossplane.presence(&all).await,
            "+++++"
        );

        // No unit knows of a composed resource, and it needs the provider until it is gone too.
        let composed = site.bucket("composed", "Delete");
        crossplane.make(&composed).await;
        crossplane
            .set_finalizers(&composed, &[MANAGED_FINALIZER])
            .await;
        site.push(&[&xrd]).await;
        world
            .approve(&world.plan(site.name, "3 to delete").await)
            .await;
        crossplane.delete(&composed).await;
        crossplane.until_presence(&all, "+~~~").await;
        for bucket in [&a, &b, &kept] {
            assert_eq!(crossplane.presence(&[&provider]).await, "+");
            crossplane.set_finalizers(bucket, &[]).await;
        }
        world
            .plan(
                site.name,
                "Bucket/composed (Crossplane has not finished deleting it)",
            )
            .await;
        assert_eq!(crossplane.presence(&all).await, "+---");
        crossplane.set_finalizers(&composed, &[]).await;
        crossplane.until_presence(&all, "----").await;
        world.no_plans().await;
    }
}
