//! Turns one layer of a manifest into a source's content, once.

use api::flux::{LayerSelector, OciRepositorySpec};
use source::oci::{OciDigest, Repository};
use source::{Blob, Files, SourceError, SourceErrorKind, Store};

use super::PULL_FAILED;
use super::version::Wanted;
use crate::flux::sources::{Content, LATEST, Problem};
use crate::spec::filled;

const LAYER_FAILED: &str = "OCIArtifactLayerOperationFailed";
/// The manifest's annotations go into the status, which must fit into etcd.
const MAX_METADATA_BYTES: usize = 256 << 10;

#[derive(Clone, PartialEq)]
struct Recipe {
    digest: OciDigest,
    selector: LayerSelector,
    ignore: Option<String>,
}

/// What a recipe gave. A layer that cannot be unpacked is not downloaded again either.
pub struct Pulled(Recipe, Result<Content, Problem>);

pub async fn content(
    spec: &OciRepositorySpec,
    repository: &Repository,
    wanted: &Wanted,
    known: &mut Option<Pulled>,
    store: &Store,
) -> Result<Content, Problem> {
    let recipe = Recipe {
        digest: wanted.digest.clone(),
        selector: spec.layer_selector.clone().unwrap_or_default(),
        ignore: spec.ignore.clone(),
    };
    let pulled = match known.take().filter(|Pulled(known, _)| *known == recipe) {
        Some(pulled) => pulled,
        None => pull(recipe, &spec.url, repository, store).await?,
    };
    let content = known.insert(pulled).1.clone()?;
    Ok(Content {
        revision: wanted.revision(),
        ..content
    })
}

async fn pull(
    recipe: Recipe,
    url: &str,
    repository: &Repository,
    store: &Store,
) -> Result<Pulled, Problem> {
    let not_pulled = Problem::during(PULL_FAILED, format!("failed to pull artifact from '{url}'"));
    let not_extracted = || {
        Problem::during(
            LAYER_FAILED,
            "failed to extract layer contents from artifact",
        )
    };
    let manifest = repository
        .manifest(&recipe.digest)
        .await
        .map_err(not_pulled)?;
    let refuse = |message: &str| Err(Problem::failed(LAYER_FAILED, message.to_owned()));
    let media_type = filled(&recipe.selector.media_type);
    let layer = match (manifest.layer(media_type), media_type) {
        (Some(layer), _) => layer,
        (None, Some(type_)) if !manifest.layers.is_empty() => {
            return refuse(&format!(
                "failed to find layer with media type '{type_}' in artifact"
            ));
        }
        (None, _) => return refuse("no layers found in artifact"),
    };
    let sizes = manifest.annotations.iter().map(|(k, v)| k.len() + v.len());
    if sizes.sum::<usize>() > MAX_METADATA_BYTES {
        return refuse("the manifest's annotations are larger than the limit of 256 KiB");
    }
    let layer = repository
        .layer(layer, store)
        .await
        .map_err(not_extracted())?;
    let (store, how) = (store.clone(), recipe.clone());
    let content = match source::blocking(move || open(layer, &how, &store)).await {
        Ok((files, archive)) => Ok(Content {
            unreadable: files.as_ref().err().map(ToString::to_string),
            files: files.unwrap_or_default(),
            archive,
            file_name: format!("{}.tar.gz", recipe.digest),
            link: Some(LATEST),
            metadata: manifest.annotations,
            ..Content::default()
        }),
        Err(error) if error.kind == SourceErrorKind::Storage => return Err(not_extracted()(error)),
        Err(error) => Err(not_extracted()(error)),
    };
    Ok(Pulled(recipe, content))
}

/// The files for units, and the bytes to serve if they are not those files.
type Opened = (Result<Files, SourceError>, Option<Blob>);

fn open(layer: Blob, recipe: &Recipe, store: &Store) -> Result<Opened, SourceError> {
    if recipe.selector.operation.as_deref() != Some("copy") {
        let files = store.unpack(&layer)?.ignoring(recipe.ignore.as_deref())?;
        return Ok((Ok(files), None));
    }
    // Flux serves any layer, and only the reader of one that is no archive fails.
    let files = match store.unpack(&layer) {
        Err(error) if error.kind == SourceErrorKind::Storage => return Err(error),
        unpacked => unpacked,
    };
    Ok((files, Some(layer)))
}
