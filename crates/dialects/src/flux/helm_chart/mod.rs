//! Serves Flux's HelmChart as a source whose revision is a chart's version.
//!
//! Within one generation a chart is built once for each name and version, as in Flux: a change to
//! its files that leaves the version alone makes no new artifact.

mod build;
mod describe;

use std::sync::Arc;
use std::time::Duration;

use api::flux::HelmChartSpec;
use api::flux::names::SOURCE_GROUP;
use build::Build;
use engine::cluster::Resource;
use manifest::{Digest, GroupKind, ObjectId};
use serde_json::json;
use source::chart::{Chart, Charts, Held};

use super::helm_repository::offer_of;
use super::sources::{self, Availability, Look, Outcome, Problem, SourceKind};
use crate::spec::{UNSUPPORTED_FIELD, period, unsupported};

#[derive(Clone)]
pub struct HelmCharts(pub Charts);

/// It travels with the published content, and so outlasts a suspension.
struct Built {
    chart: Held<Chart>,
    generation: i64,
    /// Of the spec without `suspend`.
    spec: Digest,
}

/// The generation that was tried last.
#[derive(Default)]
pub struct Tried(Option<i64>);

impl SourceKind for HelmCharts {
    type Spec = HelmChartSpec;
    type State = Tried;

    fn resource() -> Resource {
        sources::resource("HelmChart", "helmcharts")
    }

    fn interval(spec: &HelmChartSpec) -> Option<Duration> {
        Some(period(&spec.interval))
    }

    async fn fetch(
        &self,
        spec: &HelmChartSpec,
        Tried(tried): &mut Tried,
        look: &mut Look<'_>,
    ) -> Result<Outcome, Problem> {
        let artifacts = &look.sources.artifacts;
        if tried
            .replace(look.generation)
            .is_some_and(|tried| tried != look.generation)
        {
            artifacts.supersede(look.id);
        }
        let known = artifacts
            .get(look.id)
            .and_then(|known| known.content.detail.clone());
        let known = known.and_then(|detail| detail.downcast::<Built>().ok());
        let digest = digest_of(spec);
        if let Some(known) = known
            .clone()
            .filter(|k| look.pinned.is_some() && k.spec == digest)
        {
            return Ok(describe::fetched(spec, known, look.generation, None).into());
        }
        let trusted_root = spec
            .verify
            .as_ref()
            .and_then(|v| v.trusted_root_secret_ref.as_ref());
        let fields = [("verify.trustedRootSecretRef", trusted_root.is_some())];
        if let Some(message) = unsupported(&fields, &spec.unknown) {
            return Err(Problem::stalled(UNSUPPORTED_FIELD, message));
        }

        let (kind, name) = (&spec.source_ref.kind, &spec.source_ref.name);
        let id = ObjectId::new(GroupKind::new(SOURCE_GROUP, kind), &look.id.namespace, name);
        let source = look.source(&id);
        let known = known.filter(|known| known.generation == look.generation);
        let build = Build {
            charts: &self.0,
            known: known.as_ref().map(|known| &known.chart),
            spec,
        };
        let published = match &source {
            Availability::Available(published) => Some(&published.content),
            Availability::Static(_) => None,
            Availability::Fetching => return Ok(Outcome::Pending),
            Availability::Missing => return Err(describe::missing_source(&id)),
            Availability::Unavailable(cause) => return Err(describe::empty_source(&id, cause)),
        };
        let revision = published.map(|content| &*content.revision);
        let chart = match (offer_of(&source), published) {
            (Some(Ok(origin)), _) => build.pull(origin, look).await.map(Some),
            (Some(Err(problem)), _) => Err(problem.clone()),
            (None, Some(content)) => build.package(content, look).await,
            (None, None) => Err(describe::empty_source(&id, "it has no files")),
        };
        let observed = |problem: Problem| problem.with_field(describe::SOURCE_REVISION, revision);
        let Some(chart) = chart.map_err(observed)? else {
            return Ok(Outcome::Pending);
        };
        let built = known
            .filter(|known| known.chart == chart)
            .unwrap_or_else(|| {
                Arc::new(Built {
                    chart,
                    generation: look.generation,
                    spec: digest,
                })
            });
        let mut fetched = describe::fetched(spec, built, look.generation, revision);
        fetched.content.commit = published.and_then(|source| source.known_commit());
        Ok(fetched.into())
    }
}

fn digest_of(spec: &HelmChartSpec) -> Digest {
    let spec = HelmChartSpec {
        suspend: false,
        ..spec.clone()
    };
    Digest::of(json!(spec).to_string())
}
