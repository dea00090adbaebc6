//! Each Argo CD resource of the corpus is taken as far as a comparison, or says why not.

use std::collections::BTreeMap;

use api::argo::names::{LOCAL_NAME, LOCAL_SERVER};
use engine::cluster::Patch;
use engine::health::{items, text};

use super::stand_ins::{self, StandIns};
use super::{bridge, management, project, resources};
use crate::stories::prelude::*;
use crate::world::corpus;

/// A part of a file's path, and a part of what is said about it.
type Verdicts = [(&'static str, &'static str)];

/// What Argo CD has and we lack.
#[rustfmt::skip]
const UNSUPPORTED: &Verdicts = &[
    ("clusterDecisionResource/", "does not support the generator clusterDecisionResource"),
    ("pull-request-generator/", "does not support the generator pullRequest"),
    ("scm-provider-generator/", "does not support the generator scmProvider"),
];

/// What fails in Argo CD too.
#[rustfmt::skip]
const FAULTY: &Verdicts = &[
    ("design-doc/applicationset", "spec.template.spec.project: Required value"),
    ("design-doc/git-directory-discovery", "spec.template.spec.project: Required value"),
    ("design-doc/proposal/filters.yaml", "spec.template.spec.project: Required value"),
    // It has Go templates and no goTemplate.
    ("design-doc/clusters.yaml", "the name is not valid"),
    // It has `.path` for `.path.path`.
    ("git-directories-exclude-example.yaml", "app path does not exist"),
    // They use a path that no generator gives.
    ("matrix/list-and-list-fasttemplate.yaml", "{{path}}: app path does not exist"),
    ("matrix/list-and-list.yaml", "no entry for key: path"),
];

/// Those that the examples of ApplicationSet name.
const PROJECTS: [&str; 7] = [
    "default",
    "my-project",
    "dev",
    "preprod",
    "prod",
    "project",
    "project2",
];

fn error(object: &Value) -> Option<&str> {
    let is_error = |it: &&Value| {
        text(&it["type"]).ends_with("Error")
            || (it["type"] == "ErrorOccurred" && it["status"] == "True")
    };
    let found = items(&object["status"]["conditions"]).find(is_error);
    found.map(|it| text(&it["message"]))
}

/// Names repeat in the corpus, so each gets the resource's number in front.
fn renamed(mut resource: Value, number: usize, repo: &str, namespace: &str) -> Value {
    let prefix = |name: &mut Value, prefix: &str| *name = format!("{prefix}-{}", text(name)).into();
    let number = format!("r{number}");
    match text(&resource["kind"]) {
        "AppProject" => prefix(&mut resource["metadata"]["name"], repo),
        "Application" => {
            prefix(&mut resource["metadata"]["name"], &number);
            if resource["spec"]["project"] != "default" {
                prefix(&mut resource["spec"]["project"], repo);
            }
        }
        _ => {
            resource["metadata"]["name"] = number.as_str().into();
            prefix(
                &mut resource["spec"]["template"]["metadata"]["name"],
                &number,
            );
        }
    }
    with(resource, json!({"metadata": {"namespace": namespace}}))
}

#[tokio::test]
#[ignore = "needs the corpus: set HAWSER_CORPUS to its directory"]
async fn corpus_every_argo_resource_is_compared_or_says_why_not() {
    let (unpacked, servers) = (corpus("repos.tar.gz", &["argo"]), StandIns::start());
    let repository = |name: &'static str, parts: &[(&str, &str)]| {
        (name, servers.repository(name, unpacked.path(), parts))
    };
    let workload = |name| {
        let from = format!("argo/gitops-template/aws-github/templates/{name}");
        repository(name, &[(&from, "registry/clusters/in-cluster")])
    };
    let k3d = (
        "argo/gitops-template/k3d-github/cluster-types/mgmt",
        "registry/mgmt",
    );
    let repos = BTreeMap::from([
        repository("aws", &management::LAYOUT),
        repository("k3d", &[k3d, management::LAYOUT[2]]),
        workload("workload-cluster"),
        workload("workload-vcluster"),
        workload("workload-host-vcluster"),
        repository("bridge", &[("argo/gitops-bridge", ".")]),
        repository(
            "examples",
            &[("argo/argo-cd/applicationset", "applicationset")],
        ),
    ]);
    let mut world = World::start("argo-corpus").await;
    world.controller.kill();
    let (mut all, mut counts) = (Vec::new(), BTreeMap::<String, usize>::new());
    for (name, repo) in &repos {
        repo.commit("Start");
        for (file, resource) in resources(repo.path()) {
            *counts
                .entry(text(&resource["kind"]).to_owned())
                .or_default() += 1;
            let resource = renamed(resource, all.len(), name, world.name);
            all.push((format!("{name}/{file}"), repo, resource));
        }
    }
    assert_eq!(
        json!(counts),
        json!({"AppProject": 3, "Application": 118, "ApplicationSet": 96})
    );

    let repo = &repos["bridge"];
    let hub = json!({"metadata": {
        "labels": {"environment": "dev", "aws_cluster_name": "eks", "kubernetes_version": "1.28"},
        "annotations": {
            "addons_repo_url": repo.url(), "addons_repo_revision": "main",
            "addons_repo_basepath": "", "addons_repo_path": "bootstrap/control-plane/addons",
        },
    }});
    let hub = with(
        bridge::cluster(LOCAL_NAME, LOCAL_SERVER, &resources(repo.path())),
        hub,
    );
    let closed = PROJECTS.map(|name| project(name, json!([])));
    for setting in [hub, servers.registry_secret()].iter().chain(&closed) {
        world.kube.apply("test", setting).await;
    }

    // By the number of the resource. First the sets run, while no Application may fetch anything.
    let mut errors = BTreeMap::new();
    let never =
        json!([{"kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["*"]}]);
    let opening = json!({"spec": {"sourceRepos": servers.permitted(), "syncWindows": never}});
    for (number, (_, _, resource)) in all.iter().enumerate() {
        let resource = match resource["kind"] == "AppProject" {
            true => with(resource.clone(), json!({"spec": {"sourceRepos": []}})),
            false => resource.clone(),
        };
        if let Err(refusal) = world.kube.try_apply("test", &resource, Patch::Apply).await {
            errors.insert(number, refusal.to_string());
        }
    }
    let number_of = |object: &Value| -> usize {
        let name = text(&object["metadata"]["name"]);
        name[1..].split('-').next().unwrap().parse().unwrap()
    };
    world.controller.resume();
    for name in world.kube.names("ApplicationSet").await {
        let has_run = |it: &Value| !condition(it, "ErrorOccurred").is_null();
        let set = world
            .until(&format!("ApplicationSet/{name}"), has_run)
            .await;
        errors.extend(error(&set).map(|why| (number_of(&set), why.to_owned())));
    }
    world.controller.terminate();

    let applications = world.kube.get("Application/").await;
    for application in items(&applications["items"]) {
        servers.provide(all[number_of(application)].1, application);
        let name = format!("Application/{}", text(&application["metadata"]["name"]));
        world
            .kube
            .patch("test", &name, json!({"status": null}))
            .await;
    }
    repos.values().for_each(stand_ins::commit);
    for name in world.kube.names("AppProject").await {
        world
            .kube
            .patch("test", &format!("AppProject/{name}"), opening.clone())
            .await;
    }
    world.controller.resume();
    let mut compared = 0;
    for name in world.kube.names("Application").await {
        let is_compared =
            |it: &Value| ["Synced", "OutOfSync"].contains(&text(&it["status"]["sync"]["status"]));
        let is_settled = |it: &Value| is_compared(it) || error(it).is_some();
        let application = world
            .until(&format!("Application/{name}"), is_settled)
            .await;
        match error(&application) {
            Some(why) => drop(errors.insert(number_of(&application), why.to_owned())),
            None => compared += 1,
        }
    }

    let errors = Vec::from_iter(
        errors
            .into_iter()
            .map(|(number, why)| (&all[number].0, why)),
    );
    let explains = |verdicts: &Verdicts, (file, why): &(&String, String)| {
        verdicts
            .iter()
            .any(|(place, part)| file.contains(place) && why.contains(part))
    };
    let unexplained = errors
        .iter()
        .filter(|it| !explains(UNSUPPORTED, it) && !explains(FAULTY, it));
    let unexplained = Vec::from_iter(unexplained.map(|(file, why)| format!("{file}: {why}")));
    assert!(unexplained.is_empty(), "{}", unexplained.join("\n"));
    let count = |verdicts| errors.iter().filter(|it| explains(verdicts, it)).count();
    assert_eq!((count(UNSUPPORTED), count(FAULTY), compared), (7, 9, 236));
    let mut writes = world.requests();
    writes.retain(|it| it.is_write() && it.is_about_managed_object() && it.group != "argoproj.io");
    assert!(writes.is_empty(), "{writes:?}");
}
