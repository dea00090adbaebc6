//! A unit and a live object for tests.

use manifest::GroupKind;

use super::*;
use crate::marks::Switch;
use crate::sync::Automation;

pub fn id(kind: &str, name: &str) -> ObjectId {
    ObjectId::new(GroupKind::new("", kind), "shop", name)
}

pub fn unit(name: &str) -> Unit {
    let switch = |key| vec![Switch { key, value: "yes" }];
    let conventions = Conventions {
        unit_kinds: vec![GroupKind::new("", "Unit")],
        mark_prefixes: vec!["test/"],
        ignore: switch("test/ignore"),
        keep: switch("test/keep"),
        create_only: switch("test/create-only"),
        merge: switch("test/merge"),
        force: switch("test/force"),
        takeovers: vec![Takeover {
            prefix: "kubectl".into(),
            applies: true,
            on_adoption_only: false,
            only_with_label: None,
        }],
        ..Conventions::plain("us")
    };
    Unit {
        id: id("Unit", name),
        uid: name.into(),
        api_version: "v1".into(),
        generation: 1,
        conventions: Arc::new(conventions),
        owner_labels: vec![("test/owner".into(), name.into())],
        source: id("Source", "git"),
        more_sources: Vec::new(),
        site: "".into(),
        cluster: None,
        syncing: None,
        work: Work::Objects(Arc::default()),
        default_namespace: None,
        acting_as: None,
        needs: Vec::new(),
        gates: Vec::new(),
        ignore: Vec::new(),
        policy: Policy {
            prune: true,
            teardown: Teardown::Delete,
            ..Policy::default()
        },
        request: None,
        suspended: false,
        pause: None,
        deleting: false,
        stall: None,
        warnings: Vec::new(),
    }
}

/// A live object with these labels, last written by `manager`.
pub fn seen(labels: serde_json::Value, manager: &str) -> Arc<crate::live::Seen> {
    let object = serde_json::json!({"metadata": {
        "uid": "u1",
        "resourceVersion": "7",
        "labels": labels,
        "annotations": labels,
        "managedFields": [{"manager": manager, "operation": "Update"}],
    }});
    let interests = crate::live::Interests {
        field_managers: vec!["us"],
        mark_prefixes: vec!["test/", crate::marks::OWN_PREFIX],
        ..Default::default()
    };
    let kind = GroupKind::new("", "Service");
    Arc::new(crate::live::Seen::of(
        &object,
        &crate::cluster::Resource::namespaced(kind, "v1", "services"),
        crate::cluster::Detail::Full,
        &interests,
        &[],
    ))
}

pub fn syncing(automation: Automation) -> Syncing {
    Syncing {
        automation: Some(automation),
        ..Syncing::manual(Arc::new(Untreated))
    }
}

struct Untreated;

impl Treatment for Untreated {
    fn id(&self) -> Digest {
        Digest::default()
    }

    fn sign(&self, _: &ObjectId, _: &mut Value) {}

    fn owns(&self, _: &ObjectId, _: &Marks) -> bool {
        true
    }

    fn wishes(&self, _: &Marks) -> Wishes {
        Wishes::default()
    }

    fn hook_finalizer(&self) -> &'static str {
        "test/hook"
    }

    fn excludes(&self, _: &ObjectId) -> Option<&'static str> {
        None
    }

    fn forbids(&self, _: &ObjectId) -> Option<String> {
        None
    }

    fn ignores_some_of(&self, _: &ObjectId) -> bool {
        false
    }

    fn ignored(&self, _: &ObjectId, _: &Value, _: &Value) -> Vec<String> {
        Vec::new()
    }
}
