//! Buckets against a real S3 server.

use testkit::S3Server;
use tools::{Tool, Toolbox};

use super::artifacts::{
    look_again, reports, restart_quietly, restartable, secret, served, settled, text,
};
use super::prelude::*;

const FAILED: &str = "BucketOperationFailed";

#[tokio::test]
#[ignore = "fetches and starts an S3 server"]
async fn e2e_a_bucket_is_a_source() {
    let weed = Toolbox::from_env().unwrap().path(Tool::Weed).await.unwrap();
    let server = S3Server::start(&weed);
    keys_and_filters_choose_the_files(&server).await;
    a_unit_follows_it(&server).await;
}

async fn keys_and_filters_choose_the_files(server: &S3Server) {
    let world = World::start("bucket-keys").await;
    for key in [
        "app/a%20%2B%26%C3%A9.txt",
        "app/b.png",
        "app/c.md",
        "apple",
        "other/d",
    ] {
        server.put("private", key, "hello");
    }
    server.put("private", ".sourceignore", "*.md\n");
    let id = "Bucket/a";
    let place = json!({"endpoint": server.endpoint(), "bucketName": "private", "insecure": true});
    assert_has!(
        message(&settled(&world, id, place.clone(), FAILED).await, "Ready"),
        "AccessDenied"
    );

    let keys = |key| {
        secret(
            "keys",
            json!({"accesskey": S3Server::ACCESS_KEY, "secretkey": key}),
        )
    };
    world.kube.apply("test", &keys("wrong-key")).await;
    let place = with(place, json!({"secretRef": {"name": "keys"}}));
    let refused = settled(&world, id, place.clone(), FAILED).await;
    assert_has!(message(&refused, "FetchFailed"), "SignatureDoesNotMatch");
    world.kube.apply("test", &keys(S3Server::SECRET_KEY)).await;
    reports(&world, id, "Succeeded").await;
    world
        .event(
            "a",
            "stored artifact with 4 fetched files from 'private' bucket",
        )
        .await;

    world
        .kube
        .apply(
            "test",
            &secret("tls", json!({"ca.crt": server.certificates.ca})),
        )
        .await;
    let tls = json!({"endpoint": server.tls_endpoint(), "insecure": false});
    let trusting =
        json!({"certSecretRef": {"name": "tls"}, "provider": "aws", "region": "eu-west-1"});
    for (spec, paths) in [
        (json!({"prefix": "app"}), "app/a +&é.txt,app/b.png,apple"),
        (
            json!({"prefix": "app/", "ignore": "/app\n!*.md"}),
            "app/c.md",
        ),
        (
            with(tls.clone(), with(trusting, json!({"prefix": "other/"}))),
            "other/d",
        ),
    ] {
        let source = settled(&world, id, with(place.clone(), spec), "Succeeded").await;
        assert_eq!(
            served(&source).await.join(","),
            format!(".sourceignore,{paths}")
        );
    }
    let revision = testkit::digest(b"other/d 5d41402abc4b2a76b9719d911017c592\n");
    let source = world.kube.get(id).await;
    assert_eq!(
        message(&source, "Ready"),
        format!("stored artifact: revision '{revision}'")
    );

    for (spec, text) in [
        (tls, "certificate"),
        (json!({"bucketName": "absent"}), "bucket 'absent' not found"),
    ] {
        let source = settled(&world, id, with(place.clone(), spec), FAILED).await;
        assert_has!(message(&source, "Ready"), text);
    }
    assert!(!world.controller.log().contains(S3Server::SECRET_KEY));
}

async fn a_unit_follows_it(server: &S3Server) {
    let (mut world, bucket, id) = (
        restartable("bucket-unit").await,
        S3Server::PUBLIC_BUCKET,
        "Bucket/b",
    );
    server.put(bucket, "shop/a.yaml", &text(&world, "1"));
    server.put(bucket, "shop/broken.yaml", "[");
    // More than one page of a listing.
    (0..1001).for_each(|index| server.put(bucket, &format!("filler/{index}"), "x"));
    let spec = json!({"endpoint": server.endpoint(), "bucketName": bucket, "insecure": true, "ignore": "filler/"});
    settled(&world, id, spec, "Succeeded").await;
    world
        .follow(
            "shop",
            json!({"sourceRef": {"kind": "Bucket", "name": "b"}}),
        )
        .await;
    world.says("shop", "Ready", "broken.yaml").await;

    server.delete(bucket, "shop/broken.yaml");
    for value in ["1", "2"] {
        server.put(bucket, "shop/a.yaml", &text(&world, value));
        let source = look_again(&world, id).await;
        world
            .ready_at(
                "shop",
                source["status"]["artifact"]["revision"].as_str().unwrap(),
            )
            .await;
        assert_eq!(world.kube.get("ConfigMap/a").await["data"]["key"], value);
    }
    look_again(&world, id).await;
    restart_quietly(&mut world).await;
}
