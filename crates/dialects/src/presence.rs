//! Serves a kind only while the cluster has it and its own controller is not there.
//!
//! Two controllers of one resource would undo each other's status, and could apply from different
//! states. Crossplane owns the CRDs of the providers that it installs, also those that were there
//! before. tofu-controller and Argo CD show as workloads.

use std::collections::BTreeMap;

use api::terraform::names::INFRA_GROUP;
use engine::Engine;
use engine::cluster::{Detail, Resource, Watch, WatchEvent};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const PAGE_SIZE: u32 = 500;

/// Whether to serve one peer's resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Serve {
    #[default]
    No,
    /// Only where we can see that the peer itself is not at work.
    IfPeerIsAbsent,
    /// Also where we have no right to look for it.
    UnlessPeerIsSeen,
    /// No container runs in this cluster, so no peer does.
    Always,
}

/// What a watch has found.
#[derive(Clone, Default, PartialEq)]
pub enum Sight {
    #[default]
    Loading,
    Forbidden,
    /// By name, whether each object of interest shows that a peer is at work.
    Seen(BTreeMap<String, bool>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Ours,
    Peers,
    NoKind,
    CannotTell,
}

pub fn follow_definitions(engine: &Engine, tasks: &mut JoinSet<()>) -> watch::Receiver<Sight> {
    let judge = |metadata: &Value, _: &Value| {
        let (_, group) = metadata["name"].as_str()?.split_once('.')?;
        let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
        let is_crossplane = |owner: &Value| {
            (owner["apiVersion"].as_str()).is_some_and(|text| text.contains(".crossplane.io/"))
        };
        (group.starts_with("tf.") || [INFRA_GROUP, api::argo::names::GROUP].contains(&group))
            .then(|| owners.any(is_crossplane))
    };
    look(engine, DEFINITIONS.into(), Detail::Metadata, judge, tasks)
}

/// `judge` gets an object's metadata and spec, and gives `None` for one of no interest.
fn look(
    engine: &Engine,
    path: String,
    detail: Detail,
    judge: fn(&Value, &Value) -> Option<bool>,
    tasks: &mut JoinSet<()>,
) -> watch::Receiver<Sight> {
    let (sender, receiver) = watch::channel(Sight::Loading);
    let watch = Watch {
        api: engine.api().clone(),
        path,
        detail,
        page_size: PAGE_SIZE,
    };
    let read = move |raw: &RawValue| {
        let object: Value = serde_json::from_str(raw.get()).ok()?;
        let metadata = &object["metadata"];
        let key = format!(
            "{}/{}",
            metadata["namespace"].as_str().unwrap_or_default(),
            metadata["name"].as_str()?
        );
        Some((key, judge(metadata, &object["spec"])?))
    };
    let mut seen = BTreeMap::new();
    let on_event = move |event: WatchEvent<'_>| {
        match event {
            WatchEvent::Listing => return seen.clear(),
            WatchEvent::Listed(raw) => return seen.extend(read(raw)),
            WatchEvent::Changed(raw) => seen.extend(read(raw)),
            WatchEvent::Deleted(raw) => drop(read(raw).and_then(|(key, _)| seen.remove(&key))),
            WatchEvent::ListEnded => {}
            WatchEvent::Interrupted(error) if error.is_forbidden() => {
                // What was seen before the right was lost still counts.
                if *sender.borrow() == Sight::Loading {
                    sender.send_replace(Sight::Forbidden);
                }
                return;
            }
            WatchEvent::Interrupted(_) | WatchEvent::Resumed => return,
        }
        let now = Sight::Seen(seen.clone());
        sender.send_if_modified(|sight| std::mem::replace(sight, now) != *sight);
    };
    tasks.spawn(async move { watch.run(on_event).await });
    receiver
}

pub struct Presence {
    resource: Resource,
    serve: Serve,
    definitions: watch::Receiver<Sight>,
    workloads: Vec<watch::Receiver<Sight>>,
}

impl Presence {
    pub fn new(definitions: &watch::Receiver<Sight>, resource: Resource, serve: Serve) -> Self {
        Self {
            resource,
            serve,
            definitions: definitions.clone(),
            workloads: Vec::new(),
        }
    }

    /// The peer is also at work while a workload with these labels wants pods.
    pub fn or_workload(
        mut self,
        engine: &Engine,
        plural: &str,
        selector: &str,
        tasks: &mut JoinSet<()>,
    ) -> Self {
        if self.serve != Serve::Always {
            let path = format!("/apis/apps/v1/{plural}?labelSelector={selector}");
            let judge = |_: &Value, spec: &Value| Some(spec["replicas"] != 0);
            self.workloads
                .push(look(engine, path, Detail::Full, judge, tasks));
        }
        self
    }

    /// Waits for a verdict other than `last`.
    async fn next(&mut self, last: Option<Verdict>) -> Verdict {
        loop {
            let workloads = self.workloads.iter_mut();
            let workloads: Vec<Sight> =
                workloads.map(|it| it.borrow_and_update().clone()).collect();
            let definitions = self.definitions.borrow_and_update().clone();
            let verdict = decide(&self.resource, self.serve, &definitions, &workloads);
            if let Some(verdict) = verdict.filter(|verdict| Some(*verdict) != last) {
                return verdict;
            }
            let sights = self.workloads.iter_mut().chain([&mut self.definitions]);
            let changes = sights.map(|it| Box::pin(it.changed()));
            if futures::future::select_all(changes).await.0.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }
}

fn decide(
    resource: &Resource,
    serve: Serve,
    definitions: &Sight,
    workloads: &[Sight],
) -> Option<Verdict> {
    let in_group = format!(".{}", resource.kind.group);
    let (mut is_blind, mut has_peer) = (false, false);
    match definitions {
        Sight::Loading => return None,
        Sight::Forbidden => is_blind = true,
        Sight::Seen(all) if !all.contains_key(&format!("/{}{in_group}", resource.plural)) => {
            return Some(Verdict::NoKind);
        }
        Sight::Seen(all) => {
            has_peer = (all.iter()).any(|(name, owned)| *owned && name.ends_with(&in_group));
        }
    }
    for sight in workloads {
        match sight {
            Sight::Loading => return None,
            Sight::Forbidden => is_blind = true,
            Sight::Seen(all) => has_peer |= all.values().any(|wants_pods| *wants_pods),
        }
    }
    Some(match serve {
        Serve::Always => Verdict::Ours,
        _ if has_peer => Verdict::Peers,
        Serve::IfPeerIsAbsent if is_blind => Verdict::CannotTell,
        _ => Verdict::Ours,
    })
}

/// Runs for ever. What `serve` makes is dropped when the kind stops being ours.
pub async fn while_ours<F: Future<Output = ()>>(
    engine: Engine,
    mut presence: Presence,
    serve: impl Fn(oneshot::Sender<()>) -> F,
    loaded: oneshot::Sender<()>,
) {
    let kind = presence.resource.kind.clone();
    let (name, group) = (&*kind.kind, &*kind.group);
    let mut loaded = Some(loaded);
    let mut verdict = presence.next(None).await;
    loop {
        let loaded = loaded.take().unwrap_or_else(|| oneshot::channel().0);
        match verdict {
            Verdict::Ours => {
                tokio::select! {
                    biased;
                    next = presence.next(Some(verdict)) => verdict = next,
                    () = serve(loaded) => return,
                }
                continue;
            }
            Verdict::Peers => tracing::info!(kind = name, group, "left to its own controller"),
            Verdict::NoKind => {}
            Verdict::CannotTell => tracing::debug!(
                kind = name,
                group,
                "not served without the right to look for its own controller; name it in --dialects"
            ),
        }
        engine.set_served(&kind, false);
        let _ = loaded.send(());
        verdict = presence.next(Some(verdict)).await;
    }
}

#[cfg(test)]
mod tests {
    use api::terraform::names::CLUSTER_GROUP;

    use super::*;

    #[test]
    fn a_kind_is_ours_only_if_no_peer_shows() {
        let seen = |all: &[(&str, bool)]| {
            Sight::Seen(
                all.iter()
                    .map(|(name, owned)| (format!("/{name}"), *owned))
                    .collect(),
            )
        };
        let ours = ("workspaces.tf.upbound.io", false);
        let (careful, named) = (Serve::IfPeerIsAbsent, Serve::UnlessPeerIsSeen);
        let running = || Some(seen(&[("tofu", true)]));
        for (case, serve, definitions, deployments, want) in [
            ("unknown yet", named, Sight::Loading, None, None),
            ("no CRD", named, seen(&[]), None, Some(Verdict::NoKind)),
            ("alone", careful, seen(&[ours]), None, Some(Verdict::Ours)),
            (
                "a sibling is owned",
                named,
                seen(&[ours, ("providerconfigs.tf.upbound.io", true)]),
                None,
                Some(Verdict::Peers),
            ),
            (
                "another group is owned",
                careful,
                seen(&[ours, ("workspaces.tf.crossplane.io", true)]),
                None,
                Some(Verdict::Ours),
            ),
            (
                "blind",
                careful,
                Sight::Forbidden,
                None,
                Some(Verdict::CannotTell),
            ),
            (
                "blind, but asked for",
                named,
                Sight::Forbidden,
                None,
                Some(Verdict::Ours),
            ),
            (
                "pods not known yet",
                named,
                seen(&[ours]),
                Some(Sight::Loading),
                None,
            ),
            (
                "pods",
                named,
                seen(&[ours]),
                running(),
                Some(Verdict::Peers),
            ),
            (
                "scaled down",
                careful,
                seen(&[ours]),
                Some(seen(&[("tofu", false)])),
                Some(Verdict::Ours),
            ),
            (
                "simulated pods",
                Serve::Always,
                seen(&[ours]),
                running(),
                Some(Verdict::Ours),
            ),
        ] {
            let resource = Resource::namespaced(
                manifest::GroupKind::new(CLUSTER_GROUP, "Workspace"),
                "v1beta1",
                "workspaces",
            );
            let verdict = decide(&resource, serve, &definitions, deployments.as_slice());
            assert_eq!(verdict, want, "{case}");
        }
    }
}
