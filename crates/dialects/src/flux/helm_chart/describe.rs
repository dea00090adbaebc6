//! Puts a HelmChart's result in the words of Flux's conditions.

use std::sync::Arc;

use api::flux::HelmChartSpec;
use manifest::ObjectId;
use serde_json::json;
use source::chart::{ChartError, Stage};

use super::Built;
use crate::flux::sources::{
    AUTHENTICATION_FAILED, Content, FETCH_FAILED, Fetched, Problem, SOURCE_VERIFIED,
};

pub const SOURCE_REVISION: &str = "observedSourceArtifactRevision";
const BUILD_FAILED: &str = "BuildFailed";

pub(super) fn fetched(
    spec: &HelmChartSpec,
    built: Arc<Built>,
    generation: i64,
    source_revision: Option<&str>,
) -> Fetched {
    let chart = built.chart.clone();
    let (name, version, merged) = (&chart.name, &chart.version, &chart.values_files);
    let (reason, verb) = match chart.packaged {
        true => ("ChartPackageSucceeded", "packaged"),
        false => ("ChartPullSucceeded", "pulled"),
    };
    let mut message = format!("{verb} '{name}' chart with version '{version}'");
    if !merged.is_empty() {
        message += &format!(" and merged values files [{}]", merged.join(" "));
    }
    let content = Content {
        revision: version.clone(),
        files: chart.files.clone(),
        archive: Some(chart.archive.clone()),
        file_name: format!("{name}-{version}.tgz"),
        link: Some("latest.tar.gz"),
        detail: Some(built),
        generation,
        ..Content::default()
    };
    let old_field = spec
        .access_from
        .as_ref()
        .map(|_| "spec.accessFrom has no effect; remove it");
    Fetched {
        event: Some((reason, message.clone())),
        verified: (spec.verify.as_ref())
            .map(|_| format!("verified signature of version {version}")),
        warnings: old_field.into_iter().map(str::to_owned).collect(),
        fields: json!({
            "observedChartName": name,
            "observedValuesFiles": spec.ignore_missing_values_files.then_some(merged),
            SOURCE_REVISION: source_revision,
        }),
        reason,
        message,
        ..Fetched::new(content)
    }
}

/// What only a change to the spec or the source can mend stalls. Either wakes the chart.
pub fn problem(ChartError { stage, message }: ChartError) -> Problem {
    let (condition, reason, summary) = match stage {
        Stage::Reference => (
            FETCH_FAILED,
            "InvalidChartReference",
            "invalid chart reference",
        ),
        Stage::Pull => (FETCH_FAILED, "ChartPullError", "chart pull error"),
        Stage::Authentication => (
            FETCH_FAILED,
            AUTHENTICATION_FAILED,
            "failed to authenticate with the Helm repository",
        ),
        Stage::Verification => (
            SOURCE_VERIFIED,
            "ChartVerificationError",
            "chart verification error",
        ),
        Stage::ValuesFiles => (BUILD_FAILED, "ValuesFilesError", "values files merge error"),
        Stage::Dependency => (
            BUILD_FAILED,
            "DependencyBuildError",
            "dependency build error",
        ),
        Stage::Package => (BUILD_FAILED, "ChartPackageError", "chart package error"),
        Stage::Storage => return Problem::storage(message),
    };
    let problem = Problem::new(condition, reason, format!("{summary}: {message}"));
    match stage {
        Stage::Reference | Stage::ValuesFiles => problem.stalling(),
        _ => problem,
    }
}

pub fn missing_source(id: &ObjectId) -> Problem {
    let message =
        format!("failed to get source: {id} not found; create it, or correct the reference");
    Problem::failed("SourceUnavailable", message)
}

pub fn empty_source(id: &ObjectId, cause: &str) -> Problem {
    let (kind, name) = (&id.kind.kind, &id.name);
    let message = format!("no artifact available for {kind} source '{name}': {cause}");
    Problem::failed("NoSourceArtifact", message)
}
