//! What the guard decides, as the audit log tells it.

use super::super::history::{briefly, history};
use super::super::prelude::*;
use super::{enforce, guard, is_unheld, name};

#[tokio::test]
async fn a_hold_a_denial_and_an_approval_are_each_recorded_once() {
    let mut world = World::start("guard-history").await;
    let revision = world
        .put("shop/a.yaml", &[config_map("a", "1"), claim("data")])
        .push()
        .await;
    world
        .until("GitRepository/git", |git| {
            git["status"]["artifact"]["revision"] == revision
        })
        .await;
    world.follow("shop", json!({})).await;
    world.ready_at("shop", &revision).await;
    let dropping = world
        .put("shop/a.yaml", &[config_map("a", "1")])
        .push()
        .await;
    world.says("shop", "Held", "hawser approve").await;
    let plan = world.plan("shop", "data").await;
    world.round("shop").await;
    assert!(world.controller.terminate().success());
    world.controller.resume();
    world.round("shop").await;
    world.approve(&plan).await;
    world.gone("PersistentVolumeClaim/data").await;
    is_unheld(&world, "shop").await;

    enforce(&world, &guard(&world, "all", &[("deny", "true")])).await;
    world
        .put("shop/a.yaml", &[config_map("b", "1")])
        .push()
        .await;
    world.says("shop", "Held", "is denied").await;
    world.round("shop").await;
    assert!(world.controller.terminate().success());

    let records = history(&world, "shop", |_| true).await;
    assert_eq!(
        briefly(&records),
        [
            "Succeeded, a created, data created",
            "Held",
            "Succeeded, data deleted",
            "Succeeded, b created",
            "Denied"
        ],
        "{records:#?}"
    );
    assert_has!(records[1]["message"].as_str().unwrap(), name(&plan));
    let approval = &records[2]["approvals"][0];
    assert_eq!(
        [&approval["plan"], &records[2]["revision"]],
        [name(&plan), &dropping]
    );
    assert_eq!(approval["by"], "admin");
}
