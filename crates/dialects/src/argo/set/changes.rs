//! Works out the write, if any, that makes an Application what its set wants.

use std::collections::BTreeSet;

use api::argo::names::{API_VERSION, GROUP, REFRESH};
use api::argo::{
    ApplicationSetSpec, ApplicationSpec, IgnoreDifferences, PreservedFields, Template,
    TemplateMetadata,
};
use manifest::{GroupKind, ObjectId};
use serde_json::{Map, Value, json};

use super::members::{Member, is_set};
use super::settings;
use crate::argo::config::Config;
use crate::argo::ignore::Rules;

/// What controllers and commands put on any Application.
const KEPT_ANNOTATIONS: [&str; 5] = [
    REFRESH,
    "argocd.argoproj.io/hydrate",
    "notified.notifications.argoproj.io",
    api::flux::names::REQUESTED_AT,
    engine::SUSPENDED_UNTIL,
];
const KEPT_FINALIZERS: [&str; 3] = [
    "pre-delete-finalizer.argocd.argoproj.io",
    "post-delete-finalizer.argocd.argoproj.io",
    "hawser.dev/",
];

/// What tells the items of a spec's lists apart.
const ITEM_KEYS: [&str; 4] = ["name", "repoURL", "chart", "ref"];

pub struct Changes {
    owner: Value,
    preserved: PreservedFields,
    ignored: Rules,
}

impl Changes {
    /// `metadata` is the set's.
    pub fn new(
        metadata: &Value,
        spec: &ApplicationSetSpec,
        config: &Config,
    ) -> Result<Self, String> {
        let ignored = spec.ignore_application_differences.iter();
        let ignored = Vec::from_iter(ignored.map(|it| IgnoreDifferences {
            group: GROUP.to_owned(),
            kind: "Application".to_owned(),
            name: it.name.clone(),
            json_pointers: it.json_pointers.clone(),
            jq_path_expressions: it.jq_path_expressions.clone(),
            ..IgnoreDifferences::default()
        }));
        let ignored = Rules::new(&ignored, &Config::default())
            .map_err(|why| why.replacen("ignoreDifferences", "ignoreApplicationDifferences", 1))?;
        Ok(Self {
            owner: json!({
                "apiVersion": API_VERSION, "kind": super::KIND,
                "name": metadata["name"], "uid": metadata["uid"],
                "controller": true, "blockOwnerDeletion": true,
            }),
            preserved: settings::preserved_fields(spec, config),
            ignored,
        })
    }

    pub fn creation(&self, wanted: &Template) -> Value {
        let mut object = json!(wanted);
        object["apiVersion"] = API_VERSION.into();
        object["kind"] = "Application".into();
        object["metadata"]["ownerReferences"] = json!([self.owner]);
        object
    }

    /// A merge patch, which is empty if all is well. An Application without a controller is adopted.
    pub fn update(&self, wanted: &Template, live: &Member) -> Result<Map<String, Value>, String> {
        let name = &wanted.metadata.name;
        let is_ours = |owner: &Value| is_set(owner) && owner["name"] == self.owner["name"];
        let is_rival = |owner: &&Value| owner["controller"] == true && !is_ours(owner);
        if let Some(rival) = live.owners.iter().find(is_rival) {
            let [kind, owner] = ["kind", "name"].map(|it| rival[it].as_str().unwrap_or_default());
            return Err(format!("it already belongs to {kind} {owner}"));
        }
        let mut owners = live.owners.clone();
        match owners.iter().position(is_ours) {
            Some(at) => owners[at] = self.owner.clone(),
            None => owners.push(self.owner.clone()),
        }

        let (mut metadata, had) = (wanted.metadata.clone(), &live.metadata);
        let annotations = self.preserved.annotations.iter().map(String::as_str);
        for key in annotations.chain(KEPT_ANNOTATIONS) {
            let kept = had.annotations.get_key_value(key);
            (metadata.annotations).extend(kept.map(|(key, it)| (key.clone(), it.clone())));
        }
        for key in &self.preserved.labels {
            (metadata.labels).extend(had.labels.get(key).map(|it| (key.clone(), it.clone())));
        }
        let is_kept = |it: &&String| KEPT_FINALIZERS.iter().any(|kept| it.starts_with(kept));
        (metadata.finalizers).extend(had.finalizers.iter().filter(is_kept).cloned());

        let side = |metadata: &TemplateMetadata, owners: &[Value], spec: &ApplicationSpec| {
            let finalizers = BTreeSet::from_iter(&metadata.finalizers);
            json!({"spec": spec, "metadata": {
                "labels": metadata.labels, "annotations": metadata.annotations,
                "finalizers": finalizers, "ownerReferences": owners,
            }})
        };
        let mut sides = [
            side(had, &live.owners, &live.spec),
            side(&metadata, &owners, &wanted.spec),
        ];
        if sides[0] == sides[1] {
            return Ok(Map::new());
        }
        let id = ObjectId::new(GroupKind::new(GROUP, "Application"), "", name);
        let mut whole = sides[1].clone();
        for pointer in self.ignored.pointers(&id, &sides[0], &sides[0]) {
            let path = Vec::from_iter(pointer.split('/').skip(1).map(unescape));
            restore(&mut whole, &sides[0], &path);
        }
        self.ignore(&id, &mut sides);
        let mut patch = difference(&sides[0], &sides[1]).unwrap_or(json!({}));
        // A list is replaced whole, and these have other writers.
        let metadata = &patch["metadata"];
        let is_shared = metadata["finalizers"].is_array() || metadata["ownerReferences"].is_array();
        if complete_lists(&mut patch, &whole) || is_shared {
            patch["metadata"]["resourceVersion"] = live.version.as_str().into();
        }
        Ok(patch.as_object().cloned().unwrap_or_default())
    }

    fn ignore(&self, id: &ObjectId, sides: &mut [Value; 2]) {
        for _ in 0..2 {
            let [side, other] = sides;
            let mut pointers = self.ignored.pointers(id, side, side);
            // Of two items of a list, the later must go first.
            pointers.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
            for pointer in pointers {
                remove(side, other, &pointer);
            }
            sides.swap(0, 1);
        }
    }
}

/// Gives `other` the mappings that led to the field, so that no patch takes it away with them.
fn remove(side: &mut Value, other: &mut Value, pointer: &str) -> Option<()> {
    side.pointer(pointer)?;
    let (parent, last) = pointer.rsplit_once('/')?;
    match side.pointer_mut(parent)? {
        Value::Array(items) => drop(items.remove(last.parse().ok()?)),
        fields => drop(fields.as_object_mut()?.shift_remove(&unescape(last))),
    }
    let (mut side, mut other) = (&*side, other);
    for name in parent.split('/').skip(1).map(unescape) {
        side = side.get(&name).filter(|it| it.is_object())?;
        other = other.as_object_mut()?.entry(name).or_insert(json!({}));
    }
    Some(())
}

fn unescape(name: &str) -> String {
    name.replace("~1", "/").replace("~0", "~")
}

/// Copies an ignored field from the live side. An item of a list may have moved in the template.
fn restore(into: &mut Value, live: &Value, path: &[String]) -> Option<()> {
    let Some((step, rest)) = path.split_first() else {
        into.clone_from(live);
        return Some(());
    };
    match into {
        Value::Object(fields) => {
            let live = live.get(step)?;
            let empty = if live.is_array() {
                json!([])
            } else {
                json!({})
            };
            restore(fields.entry(step).or_insert(empty), live, rest)
        }
        Value::Array(items) => {
            let index: usize = step.parse().ok()?;
            let live = live.get(index)?;
            let keys = ITEM_KEYS
                .iter()
                .filter(|key| rest.first().is_none_or(|it| it != *key));
            let is_same = |at: &usize| keys.clone().all(|key| items[*at][key] == live[key]);
            let places = (index < items.len()).then_some(index).into_iter();
            match places.chain(0..items.len()).find(is_same) {
                Some(at) if at == index || live.is_object() => restore(&mut items[at], live, rest),
                _ => rest.is_empty().then(|| items.push(live.clone())),
            }
        }
        _ => None,
    }
}

/// Gives the patch's lists their ignored fields back, and returns whether they had any.
fn complete_lists(patch: &mut Value, whole: &Value) -> bool {
    match patch {
        Value::Array(_) => std::mem::replace(patch, whole.clone()) != *whole,
        Value::Object(fields) => {
            let mut had_any = false;
            for (key, field) in fields {
                had_any |= complete_lists(field, &whole[key]);
            }
            had_any
        }
        _ => false,
    }
}

fn difference(from: &Value, to: &Value) -> Option<Value> {
    let (Value::Object(from), Value::Object(to)) = (from, to) else {
        return (from != to).then(|| to.clone());
    };
    let gone = from.keys().filter(|key| !to.contains_key(*key));
    let changed = to.iter().filter_map(|(key, value)| {
        let before = from.get(key).unwrap_or(&Value::Null);
        Some((key.clone(), difference(before, value)?))
    });
    let patch = Map::from_iter(gone.map(|key| (key.clone(), Value::Null)).chain(changed));
    (!patch.is_empty()).then(|| patch.into())
}

#[cfg(test)]
mod tests {
    use manifest::values::merge;
    use serde_json::from_value;

    use super::*;

    #[test]
    fn only_what_the_set_insists_on_is_put_back() {
        let source = |revision: &str| json!({"repoURL": "u", "targetRevision": revision});
        let wanted = json!({
            "metadata": {"name": "a", "labels": {"tier": "web"}},
            "spec": {"project": "default", "destination": {}, "sources": [source("1"), source("2")]},
        });
        let ignoring = |entry: Value| json!({"ignoreApplicationDifferences": [entry]});
        let labels = |labels: Value| json!({"metadata": {"labels": labels}});
        let automated = json!({"spec": {"syncPolicy": {"automated": {}}}});
        let moved = json!({"spec": {"sources": [source("1"), source("9")]}});
        let mut config = Config::default();
        let key = "applicationsetcontroller.global.preserved.labels";
        config.parameters.insert(key.to_owned(), "a, b".to_owned());
        let other = json!({"repoURL": "other", "targetRevision": "8"});
        for (case, set, edit, want) in [
            (
                "a list that changes keeps what is ignored, and the template fills the rest",
                ignoring(json!({"jqPathExpressions": [".spec.sources[].targetRevision"]})),
                json!({"spec": {"sources": [other, other, source("9")]}}),
                json!({"spec": {"sources": [source("9"), source("2")]}, "metadata": {"resourceVersion": "7"}}),
            ),
            (
                "preserved for all sets",
                json!({}),
                labels(json!({"b": "1"})),
                json!({}),
            ),
            (
                "steady",
                json!({}),
                json!({"spec": {"syncPolicy": {}}, "status": {"a": 1}}),
                json!({}),
            ),
            (
                "labels",
                json!({}),
                labels(json!({"tier": "db", "x": "y"})),
                labels(json!({"tier": "web", "x": null})),
            ),
            (
                "preserved",
                json!({"preservedFields": {"labels": ["tier"]}}),
                labels(json!({"tier": "db"})),
                json!({}),
            ),
            (
                "what commands and hooks add",
                json!({}),
                json!({"metadata": {"annotations": {REFRESH: "hard", "hawser.dev/suspended-until": "indefinitely"}, "finalizers": [KEPT_FINALIZERS[1]]}}),
                json!({}),
            ),
            (
                "a finalizer",
                json!({}),
                json!({"metadata": {"finalizers": ["x"]}}),
                json!({"metadata": {"finalizers": [], "resourceVersion": "7"}}),
            ),
            (
                "a field",
                json!({}),
                automated.clone(),
                json!({"spec": {"syncPolicy": null}}),
            ),
            (
                "ignored",
                ignoring(json!({"jsonPointers": ["/spec/syncPolicy/automated"]})),
                automated.clone(),
                json!({}),
            ),
            (
                "ignored for another",
                ignoring(json!({"name": "b", "jsonPointers": ["/spec/syncPolicy"]})),
                automated,
                json!({"spec": {"syncPolicy": null}}),
            ),
            (
                "a list",
                json!({}),
                moved.clone(),
                json!({"spec": {"sources": wanted["spec"]["sources"]}}),
            ),
            (
                "by jq",
                ignoring(json!({"jqPathExpressions": [".spec.sources[].targetRevision"]})),
                moved,
                json!({}),
            ),
        ] {
            let changes = Changes::new(
                &json!({"name": "s", "uid": "1"}),
                &from_value(set).unwrap(),
                &config,
            )
            .unwrap();
            let wanted = from_value(wanted.clone()).unwrap();
            let mut live = changes.creation(&wanted);
            live["metadata"]["resourceVersion"] = "7".into();
            merge(&mut live, &edit);
            assert_eq!(
                json!(changes.update(&wanted, &Member::of(&live)).unwrap()),
                want,
                "{case}"
            );
        }
    }
}
