//! Places the content of other GitRepositories in one.

use std::sync::Arc;

use api::flux::{Artifact, GitRepositorySpec};
use manifest::ObjectId;
use source::{Include, Snapshot};

use super::problem;
use crate::flux::sources::{Availability, Detail, Look, Problem, Published};

/// What a GitRepository offers to those that include it.
#[derive(PartialEq)]
struct Includable {
    snapshot: Snapshot,
    /// Every repository that went into it, so that a cycle of includes can be refused.
    parts: Vec<ObjectId>,
}

pub struct Composed {
    pub snapshot: Snapshot,
    pub included: Vec<Artifact>,
    pub detail: Detail,
}

fn includable(published: &Published) -> Option<&Includable> {
    published.content.detail.as_ref()?.downcast_ref()
}

pub async fn compose(
    spec: &GitRepositorySpec,
    mut snapshot: Snapshot,
    look: &mut Look<'_>,
) -> Result<Composed, Problem> {
    let unavailable = |message| Problem::new("IncludeUnavailable", "NotFound", message);
    let (mut includes, mut parts, mut included) = (Vec::new(), Vec::new(), Vec::new());
    for include in &spec.include {
        let id = ObjectId {
            name: include.repository.name.as_str().into(),
            ..look.id.clone()
        };
        let published = match look.source(&id) {
            Availability::Available(published) => Some(published),
            _ => None,
        };
        let Some(other) = published.as_deref().and_then(includable) else {
            return Err(unavailable(format!("the included {id} has no artifact")));
        };
        if id == *look.id || other.parts.contains(look.id) {
            return Err(unavailable(format!(
                "{id} includes this repository in turn"
            )));
        }
        let to = include.to_path.clone().filter(|to| !to.is_empty());
        includes.push(Include {
            snapshot: other.snapshot.clone(),
            from: include.from_path.clone().unwrap_or_default(),
            to: to.unwrap_or_else(|| id.name.to_string()),
        });
        parts.extend(other.parts.iter().cloned().chain([id]));
        included.extend(published.map(|published| published.artifact.clone()));
    }
    if !includes.is_empty() {
        let composed = source::blocking(move || snapshot.include(&includes));
        snapshot = composed.await.map_err(problem)?;
    }
    let offer = Includable {
        snapshot: snapshot.clone(),
        parts,
    };
    let known = look.sources.artifacts.get(look.id);
    let same = known.filter(|known| includable(known) == Some(&offer));
    let detail = same.and_then(|same| same.content.detail.clone());
    Ok(Composed {
        snapshot,
        included,
        detail: detail.unwrap_or_else(|| Arc::new(offer)),
    })
}
