//! Tells Git, a chart repository and an OCI artifact apart, and asks each for its revision.

use std::fmt;
use std::sync::Arc;

use api::argo::Source;
use engine::Revision;
use source::chart::{Chart, Held, Repository};
use source::oci::{self, Access, Address, CHART_LAYER, Descriptor, OciDigest};
use source::semver::{Range, Version};
use source::{Credentials, Files, Git, GitRequest, Snapshot, SourceError, Subscription, redact};
use tokio::time::{Instant, sleep_until};

use super::charts::Catalogue;
use super::keyring::Keyring;
use super::{Key, Pool, check_repository};
use crate::flux::git_repository::commit_of;
use crate::flux::oci_repository::highest;

const ARCHIVE_TYPES: [&str; 3] = ["tar+gzip", "tar.gzip", "tar"];

/// Has no `Debug`, because a URL may hold a password.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Wanted {
    Git {
        url: String,
        revision: String,
        tag_prefix: String,
        credentials: Credentials,
    },
    Chart {
        repository: Repository,
        name: String,
        version: String,
    },
    Artifact {
        address: Address,
        access: Access,
        revision: String,
    },
}

impl Wanted {
    pub fn of(
        source: &Source,
        project: &str,
        keyring: &Keyring,
        git: &Git,
    ) -> Result<Self, String> {
        let (url, revision) = (source.repo_url.trim(), source.target_revision.trim());
        check_repository(url)?;
        let or = |default: &str| {
            if revision.is_empty() {
                default
            } else {
                revision
            }
            .to_owned()
        };
        let keys = keyring.keys(url, project);
        Ok(if url.starts_with("oci://") {
            let address = url.trim_end_matches('/').parse();
            Self::Artifact {
                address: address.map_err(|error| format!("'{}': {error}", redact(url)))?,
                access: keys.registry()?,
                revision: or("latest"),
            }
        } else if source.chart.is_empty() {
            Self::Git {
                credentials: match git.needs_credentials(url) {
                    true => keys.git()?,
                    false => Credentials::default(),
                },
                url: url.to_owned(),
                revision: or("HEAD"),
                tag_prefix: source.tag_prefix.clone(),
            }
        } else {
            let passes = source.helm.as_ref().is_some_and(|it| it.pass_credentials);
            Self::Chart {
                repository: keys.charts()?.passing_credentials(passes),
                name: source.chart.clone(),
                version: revision.to_owned(),
            }
        })
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Git { url, revision, .. } => write!(f, "{}@{revision}", redact(url)),
            Self::Chart {
                repository,
                name,
                version,
            } => write!(f, "{}/{name}@{version}", repository.shown()),
            Self::Artifact {
                address, revision, ..
            } => write!(f, "oci://{address}@{revision}"),
        }
    }
}

/// What one look leaves for the next.
pub struct Origin {
    pool: Pool,
    key: Key,
    subscription: Option<Subscription>,
    catalogue: Option<Arc<Catalogue>>,
    /// Held so that it is not pulled again.
    chart: Option<Held<Chart>>,
    registry: Option<oci::Repository>,
    last: Option<Revision>,
    /// `last` can never change.
    is_final: bool,
}

impl Origin {
    pub fn new(pool: &Pool, key: &Key) -> Self {
        Self {
            pool: pool.clone(),
            key: key.clone(),
            subscription: None,
            catalogue: None,
            chart: None,
            registry: None,
            last: None,
            is_final: false,
        }
    }

    /// The next answer that nobody has asked for. Cancel-safe.
    pub async fn poll(&mut self, due: Instant) -> Result<Revision, String> {
        // The mirror's poll has the timer, and shares it among all who follow that repository.
        if let Some(subscription) = &mut self.subscription {
            let answer = subscription.next().await;
            return answer.map(of_snapshot).map_err(|error| self.blame(error));
        }
        if self.is_final {
            return std::future::pending().await;
        }
        sleep_until(due).await;
        self.look(due).await
    }

    /// Rests on nothing that was fetched before `since`.
    pub async fn look(&mut self, since: Instant) -> Result<Revision, String> {
        if let Some(last) = self.last.as_ref().filter(|_| self.is_final) {
            return Ok(last.clone());
        }
        let answer = match self.key.wanted.clone() {
            Wanted::Git {
                url,
                revision,
                tag_prefix,
                credentials,
            } => {
                let mut request = GitRequest::target_revision(url, &revision, &tag_prefix);
                request.credentials = credentials;
                self.commit(request).await
            }
            Wanted::Chart {
                repository,
                name,
                version,
            } => self.chart(&repository, &name, &version, since).await,
            Wanted::Artifact {
                address,
                access,
                revision,
            } => {
                let new = || oci::Repository::new(address, access);
                let registry = self.registry.get_or_insert_with(new).clone();
                self.artifact(&registry, &revision).await
            }
        };
        answer.map_err(|error| self.blame(error))
    }

    fn blame(&self, error: SourceError) -> String {
        let hint = match error.kind {
            source::SourceErrorKind::Authentication => "; check its repository Secret",
            _ => "",
        };
        let cause = super::keyring::in_argo_s_words(&error.message);
        format!("cannot fetch {}: {cause}{hint}", self.key.wanted)
    }

    async fn commit(&mut self, request: GitRequest) -> Result<Revision, SourceError> {
        let snapshot = match &mut self.subscription {
            Some(subscription) => subscription.refresh().await,
            none => {
                let subscription = self.pool.0.git.follow(request, self.key.interval);
                none.insert(subscription).next().await
            }
        };
        snapshot.map(of_snapshot)
    }

    async fn chart(
        &mut self,
        repository: &Repository,
        name: &str,
        version: &str,
        since: Instant,
    ) -> Result<Revision, SourceError> {
        let (charts, catalogues) = (&self.pool.0.charts, &self.pool.0.catalogues);
        let catalogue = (self.catalogue).get_or_insert_with(|| catalogues.of(repository));
        let origin = catalogue.origin(charts, since).await?;
        let mut choice = charts.choose(&origin, name, version).await?;
        let chart = self.chart.insert(charts.pull(&mut choice).await?);
        let revision = of_files(&chart.version, &source::chart::root_of(&chart.files)?);
        self.is_final = chart.version == version;
        // An index can be large.
        self.catalogue.take_if(|_| self.is_final);
        Ok(self.last.insert(revision).clone())
    }

    async fn artifact(
        &mut self,
        registry: &oci::Repository,
        wanted: &str,
    ) -> Result<Revision, SourceError> {
        let digest = resolve(registry, wanted).await?;
        if let Some(last) = (self.last.as_ref()).filter(|last| *last.name == *digest.as_str()) {
            return Ok(last.clone());
        }
        let manifest = registry.manifest(&digest).await?;
        let layer = content_layer(&manifest.layers)?;
        let (store, is_chart) = (
            self.pool.0.git.store().clone(),
            layer.media_type == CHART_LAYER,
        );
        let archive = registry.layer(layer, &store).await?;
        let mut files = source::blocking(move || store.unpack(&archive)).await?;
        if is_chart {
            files = source::chart::root_of(&files)?;
        }
        self.is_final = digest.as_str() == wanted;
        Ok(self.last.insert(of_files(digest.as_str(), &files)).clone())
    }
}

/// A tag wins over a range that is spelled the same.
async fn resolve(registry: &oci::Repository, wanted: &str) -> Result<OciDigest, SourceError> {
    if wanted.contains(':') {
        return wanted.parse();
    }
    let as_tag = registry.resolve(&wanted.replace('+', "_")).await;
    if as_tag.is_ok() || wanted.parse::<Version>().is_ok() || wanted.parse::<Range>().is_err() {
        return as_tag;
    }
    let tag = highest(registry.tags().await?, wanted, None, true)?;
    registry.resolve(&tag).await
}

/// Other layers, such as signatures, are passed over.
fn content_layer(layers: &[Descriptor]) -> Result<&Descriptor, SourceError> {
    let is_archive =
        |layer: &&Descriptor| (ARCHIVE_TYPES.iter()).any(|end| layer.media_type.ends_with(end));
    match layers.iter().filter(is_archive).collect::<Vec<_>>()[..] {
        [layer] => Ok(layer),
        ref others => Err(SourceError::content(format!(
            "the artifact has {} layers that are tar archives; push it with exactly one",
            others.len()
        ))),
    }
}

fn of_snapshot(snapshot: Snapshot) -> Revision {
    let commit = snapshot.revision.rsplit(':').next().unwrap_or_default();
    Revision {
        commit: commit_of(&snapshot),
        ..of_files(commit, &snapshot.files())
    }
}

fn of_files(name: &str, files: &Files) -> Revision {
    Revision {
        name: name.into(),
        digest: files.digest(),
        tree: files.tree(),
        generation: 0,
        origin: None,
        commit: None,
    }
}
