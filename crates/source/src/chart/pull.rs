//! Chooses a chart's version in a repository, and gets its archive.

use manifest::Digest;

use super::draft::archive_metadata;
use super::repository::Sessions;
use super::version::{choose, complete};
use super::{Chart, ChartError, Charts, Held, Index, Repository, Stage};
use crate::oci::{self, CHART_LAYER, OciDigest, PublicKeys};
use crate::{Blob, SourceError};

/// What Helm pushed before its media type was registered.
const OLD_CHART_LAYER: &str = "application/tar+gzip";

/// A repository with what is known of it. Cheap enough to clone.
#[derive(Clone)]
pub struct Origin {
    pub repository: Repository,
    /// `None` for a registry.
    index: Option<Held<Index>>,
    sessions: Sessions,
}

impl Origin {
    pub fn new(repository: Repository, index: Option<Held<Index>>) -> Self {
        Self {
            repository,
            index,
            sessions: Sessions::default(),
        }
    }
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        (&self.repository, &self.index) == (&other.repository, &other.index)
    }
}

/// One version of a chart, and where it is.
#[derive(Clone)]
pub struct Choice {
    pub name: String,
    pub version: String,
    repository: Repository,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Listed(String, Option<Digest>),
    /// With the manifest that the tag pointed at, once that has been asked.
    Tagged(oci::Repository, Option<OciDigest>),
}

impl Charts {
    /// `wanted` is a version, a range, or empty for the highest release.
    pub async fn choose(
        &self,
        origin: &Origin,
        name: &str,
        wanted: &str,
    ) -> Result<Choice, ChartError> {
        let (version, place) = if let Some(index) = &origin.index {
            let listed = index.find(name, wanted);
            let listed = listed.map_err(|message| Stage::Reference.error(message))?;
            let place = Place::Listed(listed.url().to_owned(), listed.digest);
            (listed.version().to_owned(), place)
        } else {
            let registry = origin.repository.registry(name, &origin.sessions);
            let registry = registry.map_err(|cause| Stage::Reference.because(cause))?;
            let version = self.choose_tag(origin, &registry, name, wanted).await?;
            (version, Place::Tagged(registry, None))
        };
        Ok(Choice {
            name: name.to_owned(),
            repository: origin.repository.clone(),
            version,
            place,
        })
    }

    /// For a repository that nobody follows.
    pub(super) async fn discover(&self, repository: Repository) -> Result<Origin, ChartError> {
        if repository.is_oci() {
            return Ok(Origin::new(repository, None));
        }
        let fetch = async { self.fetch_index(&repository, None).await.map_err(pulling) };
        let file = self.0.index_files.get(repository.key(&[]), fetch).await?;
        Ok(Origin::new(repository, Some(file.index.clone()?)))
    }

    async fn choose_tag(
        &self,
        origin: &Origin,
        registry: &oci::Repository,
        name: &str,
        wanted: &str,
    ) -> Result<String, ChartError> {
        if complete(wanted).is_some() {
            return Ok(wanted.to_owned());
        }
        let list = async {
            let tags = registry.tags().await.map_err(pulling)?;
            // A tag cannot hold a `+`. Helm lists only versions that are strictly semantic.
            let versions = tags.iter().map(|tag| tag.replace('_', "+"));
            let is_strict = |text: &String| !text.starts_with('v') && complete(text).is_some();
            Ok(versions.filter(is_strict).collect())
        };
        let versions = self
            .0
            .tags
            .get(origin.repository.key(&[name]), list)
            .await?;
        let candidates = versions.iter().map(|version| (&**version, 0, version));
        let chosen = choose(name, wanted, candidates).cloned();
        chosen.map_err(|message| Stage::Pull.error(message))
    }

    /// Binds the choice to the manifest that was checked, so that no other is pulled for it.
    pub async fn verify(&self, choice: &mut Choice, keys: &PublicKeys) -> Result<(), ChartError> {
        let Some((registry, digest)) = self.manifest_of(choice).await? else {
            let message = "only a chart from a HelmRepository of the type oci can be verified";
            return Err(Stage::Verification.error(message));
        };
        let verified = registry.verify(&digest, keys).await;
        verified.map_err(|cause| Stage::Verification.because(cause))
    }

    async fn manifest_of(
        &self,
        choice: &mut Choice,
    ) -> Result<Option<(oci::Repository, OciDigest)>, ChartError> {
        let Place::Tagged(registry, known) = &mut choice.place else {
            return Ok(None);
        };
        if known.is_none() {
            let tag = choice.version.replace('+', "_");
            let key = choice.repository.key(&[&choice.name, &tag]);
            let resolve = async { registry.resolve(&tag).await.map_err(pulling) };
            *known = Some(OciDigest::clone(
                &*self.0.manifests.get(key, resolve).await?,
            ));
        }
        Ok(known.clone().map(|digest| (registry.clone(), digest)))
    }

    /// The chart as the repository has it.
    pub async fn pull(&self, choice: &mut Choice) -> Result<Held<Chart>, ChartError> {
        let manifest = self.manifest_of(choice).await?;
        let Choice {
            name,
            version,
            repository,
            place,
        } = &*choice;
        let (url, listed_digest) = match place {
            Place::Listed(url, digest) => (&**url, *digest),
            Place::Tagged(..) => ("", None),
        };
        let digest = match &manifest {
            Some((_, digest)) => digest.to_string(),
            None => listed_digest.unwrap_or_default().to_string(),
        };
        let pull = async {
            let archive = match &manifest {
                Some((registry, digest)) => self.layer(registry, digest).await,
                None => self.listed(repository, url, listed_digest).await,
            };
            let archive = archive.map_err(pulling)?;
            let (name, version) = (name.clone(), version.clone());
            self.heavy(move |store| {
                let files = store.unpack(&archive).map_err(pulling)?;
                archive_metadata(&files).map_err(pulling)?;
                Ok(Chart {
                    name,
                    version,
                    files,
                    archive,
                    values_files: Vec::new(),
                    packaged: false,
                    _parts: Vec::new(),
                })
            })
            .await
        };
        let key = repository.key(&[name, version, url, &digest]);
        self.0.charts.get(key, pull).await
    }

    async fn listed(
        &self,
        repository: &Repository,
        url: &str,
        digest: Option<Digest>,
    ) -> Result<Blob, SourceError> {
        if url.is_empty() {
            return Err(SourceError::content("the index gives no URL for it"));
        }
        let archive = self.download(repository, url).await?;
        match digest {
            Some(digest) if digest != archive.sha256() => Err(SourceError::content(format!(
                "the archive has the digest {}, and the index says {digest}; \
                 the repository's index needs to be made again",
                archive.sha256()
            ))),
            _ => Ok(archive),
        }
    }

    async fn layer(
        &self,
        registry: &oci::Repository,
        digest: &OciDigest,
    ) -> Result<Blob, SourceError> {
        let manifest = registry.manifest(digest).await?;
        let layer = (manifest.layer(Some(CHART_LAYER))).or(manifest.layer(Some(OLD_CHART_LAYER)));
        let no_chart = || {
            let address = registry.address();
            SourceError::content(format!("{address}@{digest} is not a Helm chart"))
        };
        registry
            .layer(layer.ok_or_else(no_chart)?, &self.0.store)
            .await
    }
}

fn pulling(cause: SourceError) -> ChartError {
    Stage::Pull.because(cause)
}
