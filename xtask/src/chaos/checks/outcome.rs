//! Where a round must end: the cluster equals Git, with no orphan and nothing stuck.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::{Check, Finding};
use crate::chaos::files::{self, ARGO_ROOT, FLUX_ROOT};
use crate::chaos::fleet::{Driver, Fleet, HOME, Hold, Item, Root, Shape, Sort, TARGET, Unit};
use crate::chaos::live::{Live, UNITS, list, name, subjects, text};

pub struct Expected<'a> {
    pub commit: &'a str,
    pub fleet: &'a Fleet,
    pub holds: &'a [Hold],
}

impl Expected<'_> {
    pub fn judge(&self, live: &Live) -> Vec<Finding> {
        let all = [
            (Check::EqualsGit, self.differences(live)),
            (Check::NoOrphan, self.orphans(live)),
            (Check::NothingStuck, self.stuck(live)),
        ];
        let named = |(check, details): (Check, Vec<String>)| {
            details.into_iter().map(move |detail| check.fails(detail))
        };
        all.into_iter().flat_map(named).collect()
    }

    fn hold(&self, unit: &Unit) -> Option<&Hold> {
        self.holds.iter().find(|hold| hold.unit.key == unit.key)
    }

    /// Those in Git, and those whose deletion is held.
    fn units(&self) -> impl Iterator<Item = &Unit> {
        let held = self.holds.iter().map(|hold| &hold.unit);
        (self.fleet.values()).chain(held.filter(|unit| !self.fleet.contains_key(&unit.key)))
    }

    /// A held step of Helm or Terraform keeps back the whole change.
    fn items(&self, unit: &Unit) -> BTreeMap<String, Item> {
        let in_git = self.fleet.get(&unit.key);
        let mut items = in_git.map(|it| it.items.clone()).unwrap_or_default();
        if let Some(hold) = self.hold(unit) {
            let mut kept = hold.unit.items.clone();
            kept.retain(|it, _| unit.sort.driver() != Driver::Objects || hold.items.contains(it));
            items.append(&mut kept);
        }
        items
    }

    fn differences(&self, live: &Live) -> Vec<String> {
        let mut found = Vec::new();
        let mut note = |what: &str, outcome: Result<(), String>| {
            found.extend(outcome.err().map(|problem| format!("{what} {problem}")));
        };
        let keeps_a_child = (self.holds.iter())
            .any(|hold| hold.unit.root == Root::Argo && !self.fleet.contains_key(&hold.unit.key));
        for (kind, root) in [("Kustomization", FLUX_ROOT), ("Application", ARGO_ROOT)] {
            let is_held = kind == "Application" && keeps_a_child;
            note(root, self.is_done(live.get(kind, root), is_held));
        }
        for unit in self.units() {
            let (resource, hold) = (live.get(unit.sort.kind(), &unit.name), self.hold(unit));
            if self.fleet.contains_key(&unit.key) {
                if hold.is_none() || unit.sort.driver() == Driver::Objects {
                    note(&unit.name, self.is_done(resource, hold.is_some()));
                }
                if let Some(inputs) = files::inputs(unit) {
                    note(name(&inputs), is_delivered(live, &inputs).map(drop));
                }
            }
            for (name, item) in self.items(unit) {
                note(&name, has_item(live, unit, &name, item));
            }
            if let Some(cell) = unit.password_cell() {
                note(&cell, has_input(live, &cell, &unit.password()));
            }
            for item in hold.iter().flat_map(|hold| &hold.items) {
                let is_waiting = |plan: &&Value| plan["status"]["phase"] == "Waiting";
                let plan = live.plan_for(item).filter(is_waiting);
                note(item, plan.map(drop).ok_or("has no waiting Plan".into()));
            }
        }
        found
    }

    /// Whether the unit says so, of the last commit.
    fn is_done(&self, unit: Option<&Value>, is_held: bool) -> Result<(), String> {
        let unit = present(unit)?;
        let (status, kind) = (&unit["status"], text(unit, "/kind"));
        let conditions = || list(status, "/conditions");
        let is = |type_: &str| conditions().any(|it| it["type"] == type_ && it["status"] == "True");
        let is_ready = is("Ready")
            && !is("Reconciling")
            && status["observedGeneration"] == unit["metadata"]["generation"];
        let is_at = |pointer| text(status, pointer).ends_with(self.commit);
        let is_done = match kind {
            "Application" => {
                let has_error = conditions().any(|it| text(it, "/type").ends_with("Error"));
                is_at("/sync/revision")
                    && (is_held || status["sync"]["status"] == "Synced")
                    && status["operationState"]["phase"] != "Running"
                    && !has_error
            }
            "Kustomization" => is_ready && is_at("/lastAppliedRevision"),
            "Terraform" => is_ready && is_at("/lastPlannedRevision"),
            "Workspace" => is_ready && is("Synced"),
            _ => is_ready,
        };
        match is_done && (is_held || !conditions().any(|it| it["type"] == "Held")) {
            true => Ok(()),
            false => Err(format!("is not done: {}", says(unit))),
        }
    }

    fn orphans(&self, live: &Live) -> Vec<String> {
        let mut allowed =
            BTreeSet::from([FLUX_ROOT, ARGO_ROOT, "kube-root-ca.crt"].map(String::from));
        for unit in self.units() {
            let chart = format!("{HOME}-{}", unit.name);
            let own = [
                Some(unit.name.clone()),
                Some(chart),
                unit.inputs(),
                unit.password_cell(),
            ];
            allowed.extend(
                own.into_iter()
                    .flatten()
                    .chain(self.items(unit).into_keys()),
            );
        }
        let is_orphan = |object: &&Value| {
            let (kind, name) = (text(object, "/kind"), name(object));
            if let Some(release) = release_of(object) {
                return self.units().all(|unit| unit.key != release);
            }
            let is_delivered = object["metadata"]["namespace"] == TARGET
                || UNITS.contains(&kind)
                || kind == "HelmChart"
                || name.ends_with("-inputs");
            match kind {
                "Plan" => {
                    let is_held = |it| {
                        self.holds
                            .iter()
                            .flat_map(|h| &h.items)
                            .any(|held| held == it)
                    };
                    !subjects(object).all(is_held)
                }
                _ => is_delivered && !allowed.contains(name),
            }
        };
        let objects = live.objects.iter().filter(is_orphan).map(|object| {
            let (kind, name) = (text(object, "/kind"), name(object));
            format!("{kind}/{name} is still there. {}", says(object))
        });
        let resources =
            (live.resources.keys().chain(&live.files)).filter(|it| !allowed.contains(*it));
        let resources = resources.map(|name| format!("{name} was not destroyed"));
        objects.chain(resources).collect()
    }

    fn stuck(&self, live: &Live) -> Vec<String> {
        let mut found = Vec::new();
        let status = |revision| text(revision, "/metadata/labels/status");
        for unit in self.units().filter(|it| it.sort.driver() == Driver::Helm) {
            let revisions = (live.all("Secret")).filter(|it| release_of(it) == Some(&unit.key));
            let number = |it: &&Value| text(it, "/metadata/labels/version").parse::<u32>().ok();
            let latest = revisions.max_by_key(number).map_or("missing", status);
            if latest != "deployed" {
                found.push(format!("the latest revision of {} is {latest}", unit.key));
            }
        }
        for lock in live.all("Lease") {
            if !text(lock, "/spec/holderIdentity").is_empty() {
                found.push(format!("{} is held", name(lock)));
            }
        }
        for secret in live.all("Secret").map(name) {
            if secret.starts_with("hawser-tf-rescued-") {
                found.push(format!("a state waits in {secret}"));
            }
        }
        found
    }
}

fn release_of(secret: &Value) -> Option<&str> {
    (secret["type"] == "helm.sh/release.v1").then(|| text(secret, "/metadata/labels/name"))
}

fn present(object: Option<&Value>) -> Result<&Value, String> {
    let object = object.ok_or("is missing")?;
    match object["metadata"]["deletionTimestamp"].is_null() {
        true => Ok(object),
        false => Err(format!("is being deleted. {}", says(object))),
    }
}

fn has_item(live: &Live, unit: &Unit, name: &str, item: Item) -> Result<(), String> {
    match item.shape {
        Shape::Cell => return has_input(live, name, &item.value.to_string()),
        Shape::File if !live.files.contains(name) => return Err("is missing".into()),
        Shape::File if !live.resources.contains_key(name) => return Err("is in no state".into()),
        Shape::File => return Ok(()),
        _ => {}
    }
    let mut manifest = files::manifest(name, item);
    let (place, marks) = match (unit.sort, unit.sort.driver()) {
        (Sort::Kustomization, _) => (
            "labels",
            json!({"kustomize.toolkit.fluxcd.io/name": unit.name}),
        ),
        (_, Driver::Helm) => {
            let version = files::chart_version(unit);
            (
                "annotations",
                json!({"meta.helm.sh/release-name": unit.key, "chart": version}),
            )
        }
        _ => {
            let group = if item.shape == Shape::Deployment {
                "apps"
            } else {
                ""
            };
            let id = format!(
                "{}:{group}/{}:{TARGET}/{name}",
                unit.name,
                item.shape.kind()
            );
            ("annotations", json!({"argocd.argoproj.io/tracking-id": id}))
        }
    };
    manifest["metadata"][place] = marks;
    is_delivered(live, &manifest)
}

fn has_input(live: &Live, cell: &str, value: &str) -> Result<(), String> {
    let attributes = live.resources.get(cell).ok_or("is in no state")?;
    match text(attributes, "/input/value") {
        input if input == value => Ok(()),
        input => Err(format!("is {input:?} in place of {value:?}")),
    }
}

fn is_delivered(live: &Live, manifest: &Value) -> Result<(), String> {
    let object = present(live.get(text(manifest, "/kind"), name(manifest)))?;
    for (field, wanted) in manifest.as_object().into_iter().flatten() {
        match field.as_str() {
            "apiVersion" => {}
            "stringData" => {
                let encoded = BASE64_STANDARD.encode(text(wanted, "/key"));
                covers(&object["data"]["key"], &encoded.into(), "data.key")?;
            }
            _ => covers(&object[field], wanted, field)?,
        }
    }
    Ok(())
}

/// The server adds fields of its own.
fn covers(live: &Value, wanted: &Value, path: &str) -> Result<(), String> {
    match (live, wanted) {
        (_, Value::Object(fields)) => (fields.iter())
            .try_for_each(|(key, wanted)| covers(&live[key], wanted, &format!("{path}.{key}"))),
        (Value::Array(live), Value::Array(wanted)) if live.len() == wanted.len() => {
            (live.iter().zip(wanted)).try_for_each(|(live, wanted)| covers(live, wanted, path))
        }
        _ if live == wanted => Ok(()),
        _ => Err(format!("has {path} {live} in place of {wanted}")),
    }
}

fn says(object: &Value) -> String {
    let status = &object["status"];
    let conditions = list(status, "/conditions").map(|it| {
        let [type_, status, message] =
            ["/type", "/status", "/message"].map(|field| text(it, field));
        format!("{type_}={status} ({message})")
    });
    let others = [
        "/metadata/deletionTimestamp",
        "/status/lastAppliedRevision",
        "/status/sync/status",
        "/status/sync/revision",
        "/status/operationState/phase",
        "/status/operationState/message",
        "/spec/summary",
    ];
    let others = others.map(|pointer| text(object, pointer).to_owned());
    let all = others.into_iter().chain(conditions);
    Vec::from_iter(all.filter(|it| !it.is_empty())).join(", ")
}
