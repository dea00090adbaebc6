//! Serves Flux's ExternalArtifact as a source. Its status belongs to whoever produces it.
//!
//! The content of one that our generator makes comes straight from that generator. Any other is
//! downloaded from the URL in its status.

use std::time::Duration;

use api::flux::{Artifact, generator_of};
use engine::cluster::Resource;
use manifest::ObjectId;
use serde::Deserialize;
use serde_json::{Value, json};

use super::sources::{self, Availability, Content, Fetched, Look, Outcome, Problem, SourceKind};

const ARTIFACT_FAILED: &str = "ArtifactFailed";

#[derive(Clone)]
pub struct ExternalArtifacts;

#[derive(Deserialize)]
pub struct Offer {
    /// The namespace and name of the ArtifactGenerator that makes it.
    generator: Option<(String, String)>,
    artifact: Option<Artifact>,
}

impl SourceKind for ExternalArtifacts {
    type Spec = Offer;
    /// The last download, with the URL and the digest that it was offered under.
    type State = Option<((String, String), source::Files)>;

    const OWNS_STATUS: bool = false;

    fn resource() -> Resource {
        sources::resource("ExternalArtifact", "externalartifacts")
    }

    fn spec_of(object: &Value) -> Value {
        match generator_of(object) {
            Some(id) => json!({"generator": [id.namespace, id.name]}),
            None => json!({"artifact": object["status"]["artifact"]}),
        }
    }

    fn interval(_: &Offer) -> Option<Duration> {
        None
    }

    async fn fetch(
        &self,
        offer: &Offer,
        state: &mut Self::State,
        look: &mut Look<'_>,
    ) -> Result<Outcome, Problem> {
        let artifacts = look.sources.artifacts.clone();
        let generator = offer.generator.as_ref().map(|(namespace, name)| {
            let kind = super::artifact_generator::ArtifactGenerators::resource().kind;
            ObjectId::new(kind, namespace, name)
        });
        let link = generator.clone().map(|it| (look.id.clone(), it));
        artifacts.state_lineage(look.id, Vec::from_iter(link));
        if let Some(generator) = generator {
            let cause = match look.source(&generator) {
                Availability::Missing => format!("{generator}, which makes it, is not found"),
                Availability::Unavailable(cause) => cause,
                _ => return Ok(Outcome::Pending),
            };
            artifacts.withhold(look.id, look.generation, &cause);
            return Ok(Outcome::Pending);
        }
        let Some(artifact) = &offer.artifact else {
            artifacts.withhold(
                look.id,
                look.generation,
                "its producer has made no artifact yet",
            );
            return Ok(Outcome::Pending);
        };
        let offered = (artifact.url.clone(), artifact.digest.clone());
        let files = match state.take().filter(|(known, _)| *known == offered) {
            Some((_, files)) => files,
            None => {
                let store = &look.sources.store;
                let fetched = store.fetch_archive(&artifact.url, &artifact.digest).await;
                // No status of ours can show this failure, so the units must.
                fetched
                    .inspect_err(|_| artifacts.withdraw(look.id))
                    .map_err(Problem::during(ARTIFACT_FAILED, "cannot download it"))?
            }
        };
        *state = Some((offered, files.clone()));
        let content = Content {
            revision: artifact.revision.clone(),
            file_name: format!("{}.tar.gz", files.digest()),
            metadata: artifact.metadata.clone(),
            files,
            ..Content::default()
        };
        Ok(Fetched::new(content).into())
    }
}
