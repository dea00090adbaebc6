//! Reads a release from its Secrets when they have changed, and lists its objects.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use manifest::{Object, ObjectId};

use super::Releasing;
use crate::helm::revision::{Entry, Revision};
use crate::helm::storage::{self, Fingerprint, Secret};
use crate::helm::{DriftMode, Release, ReleaseName};
use crate::report::{Inventory, Outcome, Phase};
use crate::worker::objects::{in_scope, without_namespace};
use crate::worker::pass::{Flow, Pass};

pub struct Observed {
    pub latest: Option<Arc<Revision>>,
    /// The objects of `latest`, until drift detection takes them.
    pub manifest: Option<Vec<Object>>,
    /// The number and the status of each revision that was read.
    statuses: Vec<(u32, String)>,
    read: Fingerprint,
    /// What the watch said when we last looked. It may lag behind our own read.
    watched: Option<Fingerprint>,
}

impl Observed {
    /// A revision before the latest that Helm counts as deployed.
    pub fn earlier_deployed(&self) -> Option<u32> {
        let mut earlier = self.statuses.iter().rev().skip(1);
        earlier
            .find(|(_, status)| status == "deployed")
            .map(|(number, _)| *number)
    }

    /// Unless the latest revision is deployed, those whose objects may exist.
    pub fn in_doubt(&self) -> Vec<u32> {
        let Some((latest, status)) = self.statuses.last() else {
            return Vec::new();
        };
        let is_settled = status == "deployed" || status == "uninstalled";
        let first = self.earlier_deployed().unwrap_or(*latest);
        let numbers = self.statuses.iter().map(|(number, _)| *number);
        numbers.filter(|it| !is_settled && *it >= first).collect()
    }
}

impl Releasing {
    pub(super) fn latest(&self) -> Option<Arc<Revision>> {
        self.observed.as_ref()?.latest.clone()
    }
}

impl Pass<'_> {
    pub(super) async fn observe(
        &mut self,
        state: &mut Releasing,
        release: &Release,
        name: &ReleaseName,
    ) -> Flow {
        let following = state.follow(
            self.shared,
            name,
            self.unit,
            &self.memory.record,
            self.waker,
        );
        let watched = following.fingerprint().await;
        // What a tenant is shown is read as that tenant.
        let is_trusted = self.unit.acting_as.is_none();
        let listed = following.take_first_list().filter(|_| is_trusted);
        let secrets = match (&mut state.observed, &watched) {
            (Some(known), _) => {
                let is_current = match &watched {
                    Some(now) => *now == known.read || watched == known.watched,
                    None => !self.memory.full_round,
                };
                known.watched.clone_from(&watched);
                if is_current {
                    return Continue(());
                }
                None
            }
            (None, Some(now))
                if is_trusted && now.is_empty() && self.memory.record.history.is_empty() =>
            {
                Some(Vec::new())
            }
            (None, _) => listed,
        };
        match secrets {
            Some(secrets) => self.take_in(state, release, secrets, watched).await,
            None => self.read_release(state, release).await,
        }
    }

    /// Asks the server, as after a write of our own.
    pub(super) async fn read_release(&mut self, state: &mut Releasing, release: &Release) -> Flow {
        state.observed = None;
        let Some(following) = &state.storage else {
            return Continue(());
        };
        let watched = following.fingerprint().await;
        let secrets = storage::list(&self.api, &following.name).await;
        let secrets =
            secrets.map_err(|error| format!("cannot read the release {}: {error}", following.name));
        let secrets = self.or_retry(Phase::Apply, secrets)?;
        following.claim();
        self.take_in(state, release, secrets, watched).await
    }

    async fn take_in(
        &mut self,
        state: &mut Releasing,
        release: &Release,
        mut secrets: Vec<Secret>,
        watched: Option<Fingerprint>,
    ) -> Flow {
        let mut observed = Observed {
            statuses: secrets
                .iter()
                .map(|secret| (secret.number, secret.status.clone()))
                .collect(),
            read: storage::fingerprint(&secrets),
            latest: None,
            manifest: None,
            watched,
        };
        if let Some(secret) = secrets.pop() {
            let (revision, manifest) = self.decode(secret).await?;
            observed.manifest = (release.drift != DriftMode::Ignore).then_some(manifest);
            observed.latest = Some(Arc::new(revision));
        }
        for secret in secrets {
            self.refresh_snapshot(secret).await;
        }
        (state.observed, state.drift) = (Some(observed), None);
        Continue(())
    }

    /// Helm changes the status of an earlier revision when it supersedes it.
    async fn refresh_snapshot(&mut self, secret: Secret) {
        let mut history = self.memory.record.history.iter();
        let stale = history
            .position(|known| known.version == secret.number && known.status != secret.status);
        let Some(index) = stale else { return };
        self.memory.record.history[index]
            .status
            .clone_from(&secret.status);
        if let Continue((revision, _)) = self.decode(secret).await {
            let known = &mut self.memory.record.history[index];
            known.digest = revision.snapshot(known.oci_digest.clone()).digest;
        }
    }

    async fn decode(&mut self, secret: Secret) -> Flow<(Revision, Vec<Object>)> {
        let (number, prefix) = (secret.number, self.unit.conventions.mark_prefixes[0]);
        let decoding =
            tokio::task::spawn_blocking(move || Revision::decode(&secret.payload, prefix));
        match decoding
            .await
            .unwrap_or_else(|_| Err("an internal error stopped us".to_owned()))
        {
            Ok(decoded) => Continue(decoded),
            Err(cause) => {
                let advice = "restore that revision's Secret, or delete it";
                let message =
                    format!("cannot read revision {number} of the release: {cause}; {advice}");
                Break(Outcome::Failed(Phase::Apply, message))
            }
        }
    }

    /// `None` if Helm no longer has that revision.
    pub(super) async fn read_revision(
        &mut self,
        name: &ReleaseName,
        number: u32,
    ) -> Flow<Option<(Revision, Vec<Object>)>> {
        let secret = storage::get(&self.api, name, number).await;
        let secret =
            secret.map_err(|error| format!("cannot read revision {number} of {name}: {error}"));
        match self.or_retry(Phase::Apply, secret)? {
            Some(secret) => Continue(Some(self.decode(secret).await?)),
            None => Continue(None),
        }
    }

    /// Leaves out hooks, and gives the others the namespace that the server will. An unknown kind
    /// is taken to have one.
    pub(super) async fn place_entries(
        &mut self,
        entries: &[Entry],
        namespace: &Arc<str>,
    ) -> Flow<Vec<Entry>> {
        let mut placed = Vec::new();
        for entry in entries {
            if entry.is_hook() {
                continue;
            }
            let resource = self
                .shared
                .cluster_of(self.unit)
                .discovery
                .at_any_version(&entry.id.kind, &entry.version)
                .await;
            let resource = resource
                .map_err(|error| format!("cannot look up the kind of {}: {error}", entry.id));
            let resource = self.or_retry(Phase::Apply, resource)?;
            let id = in_scope(
                &entry.id,
                resource.is_none_or(|it| it.namespaced),
                Some(namespace),
            );
            placed.extend(id.map(|id| Entry {
                id,
                ..entry.clone()
            }));
        }
        Continue(placed)
    }

    /// Lists the latest revision's objects. `definitions` are the chart's CRDs if it has just run.
    pub(super) async fn list_release(
        &mut self,
        latest: &Revision,
        definitions: Option<&[ObjectId]>,
    ) -> Flow {
        let namespace = latest.facts().namespace.as_str().into();
        let entries = self.place_entries(&latest.entries, &namespace).await?;
        let listed = self.books.inventory();
        let known = listed.keys().filter(|id| {
            id.kind
                .is("apiextensions.k8s.io", "CustomResourceDefinition")
        });
        let definitions: Vec<&ObjectId> =
            definitions.map_or_else(|| known.collect(), |ids| ids.iter().collect());
        let mut inventory: Inventory = definitions
            .into_iter()
            .map(|id| (without_namespace(id), "v1".into()))
            .collect();
        inventory.extend(entries.into_iter().map(|entry| (entry.id, entry.version)));
        self.books.replace(inventory);
        Continue(())
    }
}
