//! Public charts and repositories, unedited. `.ci/run` runs these when the corpus is there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use manifest::ObjectId;
use manifest::yaml::{Scalars, load_json, load_json_leniently};
use testkit::Chart;

use super::super::prelude::*;
use super::{Helm, release};
use crate::world::corpus;

/// By id, without the owner's labels and what is random in each render.
fn comparable(manifest: &str) -> BTreeMap<String, Value> {
    let documents = load_json_leniently(manifest.as_bytes(), "manifest").unwrap();
    let mut objects = BTreeMap::new();
    for manifest::Object { mut value, .. } in render::helm::flatten(documents).unwrap() {
        let metadata = value["metadata"].as_object_mut().unwrap();
        if let Some(Value::Object(labels)) = metadata.get_mut("labels") {
            labels.retain(|key, _| !key.starts_with("helm.toolkit.fluxcd.io/"));
        }
        // Helm drops an empty one when it has a post-renderer.
        metadata.retain(|_, field| !field.is_null() && *field != json!({}));
        for (key, random) in passwords(&value) {
            assert!(!random.is_empty());
            value["data"][key] = "random".into();
        }
        if let Some(Value::Object(sums)) = value.pointer_mut("/spec/template/metadata/annotations")
        {
            sums.remove("checksum/secret");
        }
        objects.insert(ObjectId::of(&value).unwrap().to_string(), value);
    }
    objects
}

fn passwords(object: &Value) -> Vec<(String, String)> {
    let data = object["data"]
        .as_object()
        .filter(|_| object["kind"] == "Secret");
    let named = data
        .into_iter()
        .flatten()
        .filter(|(key, _)| key.ends_with("password"));
    named
        .map(|(key, value)| (key.clone(), value.as_str().unwrap().to_owned()))
        .collect()
}

#[tokio::test]
#[ignore = "needs the corpus: set HAWSER_CORPUS to its directory"]
async fn corpus_charts_install_as_by_hand_keep_their_passwords_and_uninstall() {
    let cluster = Box::leak(Box::new(local::testing::own()));
    let mut helm = Helm::start_on(cluster, "charts", &[]).await;
    let directory = corpus("charts.tar.gz", &[]);
    let entries = directory
        .path()
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let charts: BTreeSet<_> = entries.filter(|path| path.is_dir()).collect();
    assert_eq!(charts.len(), 12);
    let (null, mut generating, mut held) = (&Value::Null, 0, Vec::new());
    for path in charts {
        let name = path.file_name().unwrap().to_str().unwrap();
        // Its defaults name no storage provider, which the server refuses.
        let values = match name {
            "velero" => json!({"backupsEnabled": false, "snapshotsEnabled": false}),
            _ => json!({}),
        };
        helm.cli(&format!("install {name} {} -f -", path.display()), &values)
            .await;
        let by_hand = helm.cli(&format!("get manifest {name}"), null).await;
        helm.cli(&format!("uninstall {name} --wait"), null).await;

        let chart = Chart::from_directory(&path);
        helm.publish(&chart).await;
        let want = async |helm: &Helm, values: Value, revision| {
            let spec =
                json!({"chart": {"spec": {"chart": chart.name(), "version": chart.version()}}});
            let mut object = release(name, &[], spec);
            object["spec"]["values"] = values;
            helm.kube.apply("test", &object).await;
            helm.ready_as(name, revision).await;
            let secrets = helm.kube.get("Secret/").await;
            let secrets = secrets["items"].as_array().unwrap().iter();
            secrets
                .flat_map(|secret| passwords(&with(secret.clone(), json!({"kind": "Secret"}))))
                .collect::<Vec<_>>()
        };
        let generated = want(&helm, values.clone(), 1).await;
        generating += usize::from(!generated.is_empty());
        let ours = comparable(&helm.cli(&format!("get manifest {name}"), null).await);
        let by_hand = comparable(&by_hand);
        assert!(ours.keys().eq(by_hand.keys()), "{name}");
        for (id, object) in &ours {
            assert_eq!(*object, by_hand[id], "{name}: {id}");
        }

        helm.controller.kill();
        helm.controller.resume();
        assert_eq!(
            want(&helm, with(values, json!({"global": {}})), 2).await,
            generated,
            "{name}"
        );
        assert_eq!(helm.history(name).await, ["superseded", "deployed"]);
        helm.kube.delete(&format!("HelmRelease/{name}")).await;
        let is_decided = |it: &Value| it.is_null() || !condition(it, "Held").is_null();
        if !helm
            .until(&format!("HelmRelease/{name}"), is_decided)
            .await
            .is_null()
        {
            helm.approve(&helm.plan(name, "delete PersistentVolumeClaim").await)
                .await;
            held.push(name.to_owned());
        }
        helm.gone(&format!("HelmRelease/{name}")).await;
        assert_eq!(helm.cli("list -q", null).await, "");
        for kind in ["Deployment", "StatefulSet"] {
            assert_eq!(helm.kube.names(kind).await, NONE, "{name}");
        }
    }
    assert_eq!(generating, 3);
    assert_eq!(held, ["prometheus", "wordpress"]);
}

fn unknown_fields(value: &Value, schema: &Value, path: &str, into: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items
            .iter()
            .for_each(|item| unknown_fields(item, &schema["items"], path, into)),
        Value::Object(fields) if schema["properties"].is_object() => {
            for (key, value) in fields {
                let path = format!("{path}.{key}");
                match schema["properties"].get(key) {
                    Some(schema) => unknown_fields(value, schema, &path, into),
                    None => drop(into.insert(path)),
                }
            }
        }
        _ => {}
    }
}

fn objects_under(path: &Path) -> Vec<Value> {
    if path.is_dir() {
        return path
            .read_dir()
            .unwrap()
            .flat_map(|entry| objects_under(&entry.unwrap().path()))
            .collect();
    }
    let objects = load_json(&std::fs::read(path).unwrap(), "file", Scalars::Kustomize);
    objects
        .into_iter()
        .flatten()
        .map(|object| object.value)
        .collect()
}

#[tokio::test]
#[ignore = "needs the corpus: set HAWSER_CORPUS to its directory"]
async fn corpus_flux_objects_have_no_field_that_we_lack() {
    let helm = Helm::start("fields").await;
    let directory = corpus("repos.tar.gz", &["flux/home-ops", "flux/bigbang"]);
    let mut objects = objects_under(&directory.path().join("flux/home-ops"));
    let chart = directory.path().join("flux/bigbang/chart");
    let rendered = helm
        .cli(
            &format!("template bigbang {}", chart.display()),
            &Value::Null,
        )
        .await;
    let rendered = load_json_leniently(rendered.as_bytes(), "bigbang").unwrap();
    objects.extend(rendered.into_iter().map(|object| object.value));

    let (crds, mut checked, mut unknown) = (json!(api::crds()), 0, BTreeSet::new());
    let mut unserved = BTreeSet::new();
    for object in objects.iter().filter(|o| {
        o["apiVersion"]
            .as_str()
            .is_some_and(|v| v.contains(".fluxcd.io/"))
    }) {
        let kind = object["kind"].as_str().unwrap();
        let Some(crd) = crds
            .as_array()
            .unwrap()
            .iter()
            .find(|crd| crd["spec"]["names"]["kind"] == kind)
        else {
            unserved.insert(kind);
            continue;
        };
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        unknown_fields(&object["spec"], schema, kind, &mut unknown);
        checked += 1;
    }
    assert!(checked > 240, "{checked}");
    assert_eq!(Vec::from_iter(unknown), NONE);
    assert_eq!(Vec::from_iter(unserved), ["Alert", "Provider", "Receiver"]);
}
