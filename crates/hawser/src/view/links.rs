//! The other objects that a unit names.

use std::collections::HashMap;

use api::annotations::depends_on;
use api::argo::names::is_set;
use api::flux::inventory::parse_id;
use api::flux::names::{HELM_GROUP, SOURCE_GROUP};
use api::terraform::{flux_module, names::is_unit as is_terraform};
use manifest::{GroupKind, ObjectId};
use serde_json::Value;

use super::argo::{self, Recorded};
use crate::objects::{Fetched, items, text};

#[derive(Default)]
pub struct Links {
    pub source: Option<ObjectId>,
    pub dependencies: Vec<ObjectId>,
    /// Its inventory, by kind, namespace and name.
    pub managed: Vec<ObjectId>,
    /// The objects whose health it waits for.
    pub awaited: Vec<ObjectId>,
    /// The addresses in its Terraform state.
    pub resources: Vec<String>,
    /// Whether `managed` and `awaited` are on another cluster.
    pub remote: bool,
    /// What an Application says of the objects in `managed`.
    pub recorded: HashMap<ObjectId, Recorded>,
}

impl Links {
    pub fn of(id: &ObjectId, unit: &Value) -> Self {
        if &*id.kind.group == api::argo::names::GROUP {
            return Self::of_argo(id, unit);
        }
        let spec = &unit["spec"];
        let named = |kind: GroupKind, reference: &Value| {
            let namespace = Some(text(&reference["namespace"])).filter(|name| !name.is_empty());
            ObjectId::new(
                kind,
                namespace.unwrap_or(&id.namespace),
                text(&reference["name"]),
            )
        };
        let checked = |check: &Value| {
            let api_version = check["apiVersion"].as_str().unwrap_or("apps/v1");
            named(
                GroupKind::with_version(api_version, text(&check["kind"])).0,
                check,
            )
        };
        // A Terraform has both fields, and neither is about objects.
        let has_objects = !is_terraform(&id.kind);
        let entries = items(&unit["status"]["inventory"]["entries"]).filter(|_| has_objects);
        let given = &spec["forProvider"];
        let module = flux_module(text(&given["module"])).filter(|_| given["source"] == "Flux");
        let mut managed: Vec<ObjectId> = entries
            .filter_map(|entry| parse_id(text(&entry["id"])))
            .collect();
        managed.sort_by(|a, b| (&a.kind.kind, a).cmp(&(&b.kind.kind, b)));
        let source = spec.get("chartRef").unwrap_or(&spec["sourceRef"]);
        let own_chart =
            text(&unit["status"]["helmChart"])
                .split_once('/')
                .map(|(namespace, name)| {
                    ObjectId::new(GroupKind::new(SOURCE_GROUP, "HelmChart"), namespace, name)
                });
        let is_release = id.kind.is(HELM_GROUP, "HelmRelease");
        Self {
            source: source["kind"]
                .as_str()
                .map(|kind| named(GroupKind::new(SOURCE_GROUP, kind), source))
                .or(own_chart)
                .or(module),
            dependencies: items(&spec["dependsOn"])
                .map(|unit| named(id.kind.clone(), unit))
                .chain(depends_on(unit).unwrap_or_default())
                .collect(),
            awaited: match spec["wait"] == true || is_release {
                // A unit that applies itself does not wait for itself.
                true => managed
                    .iter()
                    .filter(|object| *object != id)
                    .cloned()
                    .collect(),
                false => items(&spec["healthChecks"])
                    .filter(|_| has_objects)
                    .map(checked)
                    .collect(),
            },
            managed,
            resources: items(&unit["status"]["resources"])
                .map(|it| text(it).to_owned())
                .collect(),
            remote: !spec["kubeConfig"].is_null(),
            recorded: HashMap::new(),
        }
    }

    fn of_argo(id: &ObjectId, unit: &Value) -> Self {
        let recorded = argo::recorded(unit);
        let mut managed: Vec<ObjectId> = recorded.iter().map(|it| it.id.clone()).collect();
        managed.sort_by(|a, b| (&a.kind.kind, a).cmp(&(&b.kind.kind, b)));
        let recorded: HashMap<_, _> = recorded.into_iter().map(|it| (it.id.clone(), it)).collect();
        let is_awaited = |object: &&ObjectId| {
            let it = &recorded[*object];
            it.is_missing || it.health.as_ref().is_some_and(|health| !health.is_ready())
        };
        Self {
            dependencies: depends_on(unit).unwrap_or_default(),
            awaited: managed
                .iter()
                .filter(|it| is_awaited(it) || is_set(&id.kind))
                .cloned()
                .collect(),
            managed,
            remote: argo::other_cluster(unit).is_some(),
            recorded,
            ..Self::default()
        }
    }

    /// An Application's own verdict counts, since it has rules that we cannot see from here.
    pub fn judge(&self, fetched: &mut Fetched) {
        if let Some(health) = self
            .recorded
            .get(&fetched.id)
            .and_then(|it| it.health.clone())
        {
            fetched.health = health;
        }
    }
}
