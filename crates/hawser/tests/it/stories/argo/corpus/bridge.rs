//! gitops-bridge's sets, against a model of the few rules of Argo CD that they rely on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use engine::health::{items, text};
use regex::{Captures, Regex};

use super::super::sets::labelled_cluster;
use super::{project, resources};
use crate::stories::prelude::*;
use crate::world::corpus;

type Params = BTreeMap<String, String>;

/// A cluster that enables every add-on, and has every annotation that the sets read.
pub fn cluster(name: &str, server: &str, sets: &[(String, Value)]) -> Value {
    let all = json!(sets).to_string();
    let found = |pattern: &str| {
        let pattern = Regex::new(pattern).unwrap();
        BTreeSet::from_iter(pattern.captures_iter(&all).map(|it| it[1].to_owned()))
    };
    let labels = found(r#""key":"(enable_\w+)""#)
        .into_iter()
        .map(|key| (key, "true"));
    let annotations = found(r"metadata\.annotations\.(\w+)").into_iter();
    let annotations =
        annotations.map(|key| (key.clone(), format!("{name}-{}", key.replace('_', "-"))));
    let metadata = json!({"metadata": {"annotations": Value::from_iter(annotations)}});
    with(
        labelled_cluster(name, server, Value::from_iter(labels)),
        metadata,
    )
}

fn selects(selector: &Value, labels: &Value) -> bool {
    let holds = |it: &Value| {
        let value = &labels[text(&it["key"])];
        match text(&it["operator"]) {
            "In" => items(&it["values"]).any(|it| it == value),
            "NotIn" => items(&it["values"]).all(|it| it != value),
            operator => value.is_null() == (operator == "DoesNotExist"),
        }
    };
    pairs("", &selector["matchLabels"]).all(|(key, value)| labels[key] == value)
        && items(&selector["matchExpressions"]).all(holds)
}

fn pairs(prefix: &str, map: &Value) -> impl Iterator<Item = (String, String)> {
    let fields = map.as_object().into_iter().flatten();
    fields.map(move |(key, value)| (format!("{prefix}{key}"), text(value).to_owned()))
}

/// Each set has one `clusters`, or merges several by server: the first picks, and later values win.
fn params(set: &Value, cluster: &Value) -> Option<Params> {
    let (generator, metadata) = (&set["spec"]["generators"][0], &cluster["metadata"]);
    let merged = generator["merge"]["generators"].as_array();
    let generators = merged.map_or(std::slice::from_ref(generator), |it| it);
    let fits = |it: &&Value| selects(&it["clusters"]["selector"], &metadata["labels"]);
    generators.first().filter(fits)?;
    let mut params = Params::from_iter(pairs("", &cluster["stringData"]));
    params.extend(pairs("metadata.labels.", &metadata["labels"]));
    params.extend(pairs("metadata.annotations.", &metadata["annotations"]));
    for generator in generators.iter().filter(fits) {
        params.extend(pairs("values.", &generator["clusters"]["values"]));
    }
    Some(params)
}

fn filled(template: &Value, params: &Params) -> Value {
    static ACTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\{\{ ?(?:default "(?<default>.*?)" )?(?<go>\.)?(?<key>[\w.]+) ?\}\}"#)
            .unwrap()
    });
    let value = |found: &Captures| match (
        params.get(&found["key"]),
        found.name("default"),
        found.name("go"),
    ) {
        (Some(value), ..) => value.clone(),
        (None, Some(default), _) => default.as_str().to_owned(),
        (None, None, Some(_)) => "<no value>".to_owned(),
        (None, None, None) => found[0].to_owned(),
    };
    match template {
        Value::String(text) => ACTION.replace_all(text, value).into(),
        Value::Array(items) => items.iter().map(|it| filled(it, params)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, it)| (key, filled(it, params)))
            .collect(),
        other => other.clone(),
    }
}

fn expected(set: &Value, cluster: &Value) -> Option<Value> {
    let mut application = filled(&set["spec"]["template"], &params(set, cluster)?);
    if set["spec"]["syncPolicy"]["preserveResourcesOnDeletion"] != true {
        application["metadata"]["finalizers"] = json!(["resources-finalizer.argocd.argoproj.io"]);
    }
    Some(application)
}

#[tokio::test]
#[ignore = "needs the corpus: set HAWSER_CORPUS to its directory"]
async fn corpus_gitops_bridge_s_sets_generate_what_argo_cd_s_rules_give() {
    let unpacked = corpus("repos.tar.gz", &["argo/gitops-bridge/bootstrap"]);
    let sets = resources(unpacked.path());
    assert_eq!(sets.len(), 51);
    let mut world = World::start("argo-bridge").await;
    world.controller.kill();
    // Only what is generated counts here, so the project lets nothing be fetched.
    world
        .kube
        .apply("test", &project("default", json!([])))
        .await;

    let server = testkit::http::Server::start(|_| testkit::http::Response::new(503, ""));
    // Two sets install each of these charts, and a real cluster enables one of the two.
    let (first, second) = (
        json!({"enable_aws_argocd": "false"}),
        json!({"enable_aws_argocd_ingress": "false", "aws_cluster_name": "eks"}),
    );
    let mut clusters = [
        ("dev", first, json!({"environment": "dev"})),
        (
            "staging",
            second.clone(),
            json!({"environment": "staging", "kubernetes_version": "1.24", "enable_keda": "false"}),
        ),
        (
            "prod",
            second,
            json!({"environment": "prod", "kubernetes_version": "1.27"}),
        ),
        (
            "hosted",
            json!({}),
            json!({"akuity.io/argo-cd-cluster-name": "in-cluster"}),
        ),
    ]
    .map(|(name, variant, labels)| {
        let secret = cluster(name, &format!("{}/{name}", server.url()), &sets);
        with(
            secret,
            json!({"metadata": {"labels": with(variant, labels)}}),
        )
    });
    // What a missing annotation gives depends on the syntax.
    let annotations = clusters[0]["metadata"]["annotations"]
        .as_object_mut()
        .unwrap();
    annotations.retain(|key, _| !key.ends_with("_namespace"));
    for secret in &clusters {
        world.kube.apply("test", secret).await;
    }
    for (_, set) in &sets {
        let set = with(set.clone(), json!({"metadata": {"namespace": world.name}}));
        world.kube.apply("test", &set).await;
    }
    world.controller.resume();

    let mut count = 0;
    for (file, set) in &sets {
        let name = text(&set["metadata"]["name"]);
        let want = Vec::from_iter(clusters.iter().filter_map(|it| expected(set, it)));
        let has_run = |it: &Value| !condition(it, "ErrorOccurred").is_null();
        let live = world
            .until(&format!("ApplicationSet/{name}"), has_run)
            .await;
        if name == "bootstrap-addons" {
            // It is meant for a hub that knows only itself.
            assert_has!(message(&live, "ErrorOccurred"), "this name more than once");
            continue;
        }
        assert_eq!(
            condition(&live, "ErrorOccurred")["status"],
            "False",
            "{live:#}"
        );
        assert!(!want.is_empty(), "{file}");
        for want in &want {
            let name = text(&want["metadata"]["name"]);
            let live = world.kube.get(&format!("Application/{name}")).await;
            assert_eq!(live["spec"], want["spec"], "{name}");
            for field in ["labels", "annotations", "finalizers"] {
                assert_eq!(live["metadata"][field], want["metadata"][field], "{name}");
            }
            assert_eq!(
                live["metadata"]["ownerReferences"][0]["name"],
                set["metadata"]["name"]
            );
        }
        count += want.len();
    }
    assert_eq!(
        (count, world.kube.names("Application").await.len()),
        (142, 142)
    );
}
