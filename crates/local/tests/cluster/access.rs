//! Who can use the cluster, and what is recorded of it.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use hawser_local::testing;
use serde_json::json;

use crate::world::{World, audit_log, client_from};

#[tokio::test]
async fn the_audit_log_attributes_each_request_and_leaves_out_the_system() {
    let cluster = testing::shared();
    let mut world = World::shared("audit").await;
    world.client = client_from(&cluster.kubeconfig_for("team/a")).await;
    world
        .apply("configmaps/prices", json!({"kind": "ConfigMap"}))
        .await;
    world.get("configmaps/prices").await;

    let log = audit_log(cluster);
    let theirs = log
        .iter()
        .filter(|event| event["impersonatedUser"]["username"] == "team/a");
    assert_eq!(
        theirs.map(|event| &event["verb"]).collect::<Vec<_>>(),
        ["patch", "get"]
    );
    assert_eq!(
        log.iter()
            .find(|event| event["user"]["username"] != "admin"),
        None
    );
}

#[test]
fn only_the_owner_can_read_the_data_directory() {
    fn check(path: &Path) {
        // etcd and other tests rename files meanwhile.
        let Ok(file) = path.metadata() else { return };
        assert_eq!(file.permissions().mode() & 0o077, 0, "{}", path.display());
        for entry in path.read_dir().into_iter().flatten() {
            check(&entry.unwrap().path());
        }
    }
    check(testing::shared().kubeconfig_path().parent().unwrap());
}
