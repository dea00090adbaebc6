//! The other objects that a unit names.

use api::annotations::depends_on;
use api::flux::inventory::parse_id;
use api::flux::names::{HELM_GROUP, SOURCE_GROUP};
use api::terraform::{flux_module, names::is_unit as is_terraform};
use manifest::{GroupKind, ObjectId};
use serde_json::Value;

use crate::objects::{items, text};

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
}

impl Links {
    pub fn of(id: &ObjectId, unit: &Value) -> Self {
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
        }
    }
}
