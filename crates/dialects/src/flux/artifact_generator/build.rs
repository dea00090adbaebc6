//! Makes the content of a generator's artifacts from its sources. It blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use api::flux::{ArtifactGeneratorSpec, GeneratedArtifact};
use source::{CopyStep, Files, SourceError, Store, Strategy};

use super::plan::{self, Planned, split};
use crate::flux::sources::{Content, ORIGIN_REVISION, Problem, Published};

const BUILD_FAILED: &str = "BuildFailed";

/// The sources by alias.
pub type Inputs = BTreeMap<String, Arc<Published>>;

pub struct Output {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub content: Content,
}

#[derive(Default)]
pub struct Built {
    pub outputs: Vec<Output>,
    /// As in Flux, the artifacts before the one that failed go ahead, and those after it wait.
    pub problem: Option<Problem>,
}

/// What `before` has packed is not packed again.
pub fn build(
    store: &Store,
    spec: &ArtifactGeneratorSpec,
    inputs: &Inputs,
    before: &Built,
) -> Built {
    let failed = |message| Problem::new(BUILD_FAILED, BUILD_FAILED, message);
    let mut outputs = Vec::new();
    let mut build_all = || {
        let planned = match plan::pattern_of(spec) {
            None => plan::as_written(spec),
            Some((alias, pattern)) => files_of(store, inputs, alias)
                .map_err(|error| error.message)
                .and_then(|files| plan::by_pattern(&spec.artifacts, pattern, &*files.tree()))
                .map_err(|cause| {
                    Problem::stalled(BUILD_FAILED, format!("spec.pathPattern: {cause}"))
                })?,
        };
        for Planned { artifact, labels } in planned {
            let content = content(store, &artifact, inputs, before);
            let name = artifact.name;
            let content = content.map_err(|error| failed(format!("artifact '{name}': {error}")))?;
            outputs.push(Output {
                name,
                labels,
                content,
            });
        }
        Ok(())
    };
    let problem = build_all().err();
    Built { outputs, problem }
}

/// What a download of the source's artifact would hold. For a chart, that has its directory.
fn files_of(store: &Store, inputs: &Inputs, alias: &str) -> Result<Files, SourceError> {
    let unknown = || SourceError::content(format!("no source has the alias '{alias}'"));
    let content = &inputs.get(alias).ok_or_else(unknown)?.content;
    match &content.archive {
        Some(archive) => store.unpack(archive),
        None => Ok(content.files.clone()),
    }
}

fn content(
    store: &Store,
    artifact: &GeneratedArtifact,
    inputs: &Inputs,
    before: &Built,
) -> Result<Content, SourceError> {
    let mut assembly = store.assembly();
    for copy in &artifact.copy {
        let (alias, from) = split(&copy.from);
        let step = CopyStep {
            from,
            to: split(&copy.to).1,
            exclude: &copy.exclude,
            strategy: match copy.strategy.as_deref() {
                None | Some("Overwrite") => Strategy::Overwrite,
                Some("Merge") => Strategy::Merge,
                Some("Extract") => Strategy::Extract,
                Some(other) => {
                    return Err(SourceError::content(format!(
                        "this version of hawser does not support the strategy {other}"
                    )));
                }
            },
        };
        let copied = files_of(store, inputs, alias).and_then(|files| assembly.copy(&files, step));
        copied.map_err(|error| error.context(format_args!("cannot copy '{}'", copy.from)))?;
    }
    let files = assembly.finish()?;
    let mut known = before.outputs.iter().map(|output| &output.content);
    let same = known.find(|known| known.files.digest() == files.digest());
    let archive = match same.and_then(|same| same.archive.clone()) {
        Some(archive) => archive,
        None => store.pack(&files)?,
    };
    let named =
        |reference: &Option<String>| Some(&inputs.get(split(reference.as_ref()?).0)?.content);
    let origin = named(&artifact.origin_revision).map(|source| {
        let stated = source.metadata.get(ORIGIN_REVISION);
        (
            ORIGIN_REVISION.to_owned(),
            stated.unwrap_or(&source.revision).clone(),
        )
    });
    let aliases: BTreeSet<&str> = artifact.copy.iter().map(|it| split(&it.from).0).collect();
    let only = aliases.first().filter(|_| aliases.len() == 1);
    let behind = (named(&artifact.origin_revision).or(named(&artifact.revision)))
        .or_else(|| Some(&inputs.get(*only?)?.content));
    Ok(Content {
        commit: behind.and_then(Content::known_commit),
        revision: match named(&artifact.revision) {
            Some(source) => source.revision.clone(),
            None => format!("latest@sha256:{}", archive.sha256()),
        },
        file_name: format!("{}.tar.gz", archive.sha256()),
        metadata: origin.into_iter().collect(),
        archive: Some(archive),
        files,
        ..Content::default()
    })
}
