//! Serves Flux's OCIRepository as a source.

mod pull;
mod version;

use std::time::Duration;

use api::flux::OciRepositorySpec;
use engine::cluster::Resource;
use pull::Pulled;
use serde_json::json;
use source::oci::{Access, Address, OciDigest, PublicKeys, Repository};
use version::Wanted;
pub use version::highest;

use super::sources::{
    self, Content, Fetched, Look, ORIGIN_REVISION, Outcome, Problem, SourceKind, URL_INVALID,
    VERIFICATION_FAILED,
};
use crate::spec::{UNSUPPORTED_FIELD, filled, period, unsupported};

const PULL_FAILED: &str = "OCIArtifactPullFailed";
const ORIGIN_SOURCE: &str = "org.opencontainers.image.source";

#[derive(Clone)]
pub struct OciRepositories;

#[derive(Default)]
pub struct Known {
    repository: Option<Repository>,
    verified: Option<(OciDigest, PublicKeys)>,
    pulled: Option<Pulled>,
}

impl SourceKind for OciRepositories {
    type Spec = OciRepositorySpec;
    type State = Known;

    fn resource() -> Resource {
        sources::resource("OCIRepository", "ocirepositories")
    }

    fn interval(spec: &OciRepositorySpec) -> Option<Duration> {
        Some(period(&spec.interval))
    }

    async fn fetch(
        &self,
        spec: &OciRepositorySpec,
        known: &mut Known,
        look: &mut Look<'_>,
    ) -> Result<Outcome, Problem> {
        if let Some(message) = unsupported(&[], &spec.unknown) {
            return Err(Problem::stalled(UNSUPPORTED_FIELD, message));
        }
        let repository = known.repository(address(spec)?, access(spec, look).await?);
        // A pinned revision was verified when it was first pulled.
        let keys = match spec.verify.as_ref().filter(|_| look.pinned.is_none()) {
            Some(verify) => {
                Some((look.trusted_keys(&verify.provider, verify.secret_ref.as_ref())).await?)
            }
            None => None,
        };
        let wanted = match look.pinned {
            Some(revision) => Wanted::of_revision(revision)?,
            None => Wanted::resolve(spec, &repository).await?,
        };
        let content = async {
            if let Some(keys) = keys {
                known.verify(&repository, &wanted.digest, keys).await?;
            }
            let store = &look.sources.store;
            pull::content(spec, &repository, &wanted, &mut known.pulled, store).await
        };
        let mut problem = match content.await {
            Ok(content) => return Ok(describe(spec, content).into()),
            Err(problem) => problem,
        };
        let (revision, published) = (wanted.revision(), look.sources.artifacts.get(look.id));
        if published.is_some_and(|published| published.content.revision != revision) {
            let reference = wanted.reference(repository.address());
            problem.outdated = Some(format!("new revision '{revision}' for '{reference}'"));
        }
        Err(problem)
    }
}

impl Known {
    /// What was pulled from one repository proves nothing about another.
    fn repository(&mut self, address: Address, access: Access) -> Repository {
        match &self.repository {
            Some(known) if *known.address() != address => *self = Self::default(),
            Some(known) if *known.access() != access => self.repository = None,
            _ => {}
        }
        let new = || Repository::new(address, access);
        self.repository.get_or_insert_with(new).clone()
    }

    async fn verify(
        &mut self,
        repository: &Repository,
        digest: &OciDigest,
        keys: PublicKeys,
    ) -> Result<(), Problem> {
        let claim = (digest.clone(), keys);
        if self.verified.as_ref() != Some(&claim) {
            let context = "failed to verify the signature using provider 'cosign'";
            let verified = repository.verify(digest, &claim.1).await;
            verified.map_err(Problem::during(VERIFICATION_FAILED, context))?;
            self.verified = Some(claim);
        }
        Ok(())
    }
}

fn address(spec: &OciRepositorySpec) -> Result<Address, Problem> {
    spec.url.parse().map_err(|cause| {
        let shown = match spec.url.rsplit_once('@') {
            Some((_, rest)) if !rest.starts_with("sha") => format!("oci://***@{rest}"),
            _ => spec.url.clone(),
        };
        let message = format!("URL validation failed for '{shown}': {cause}");
        Problem::failed(URL_INVALID, message).stalling()
    })
}

async fn access(spec: &OciRepositorySpec, look: &mut Look<'_>) -> Result<Access, Problem> {
    let account = filled(&spec.service_account_name);
    let keychain = look.keychain(spec.secret_ref.as_ref(), account).await?;
    if let Some(provider) = filled(&spec.provider).filter(|provider| *provider != "generic")
        && keychain.is_empty()
    {
        return Err(Problem::workload_identity(provider));
    }
    let (certificates, proxy) = (
        spec.cert_secret_ref.as_ref(),
        spec.proxy_secret_ref.as_ref(),
    );
    Ok(Access {
        keychain,
        connection: look.connection(certificates, proxy).await?,
        insecure: spec.insecure,
        timeout: sources::timeout(spec.timeout.as_ref()),
    })
}

fn describe(spec: &OciRepositorySpec, content: Content) -> Fetched {
    let (revision, url) = (&content.revision, &spec.url);
    let mut event = format!("stored artifact with revision '{revision}' from '{url}'");
    let stated = |key| content.metadata.get(key).filter(|value| !value.is_empty());
    if let Some((source, revision)) = stated(ORIGIN_SOURCE).zip(stated(ORIGIN_REVISION)) {
        event += &format!(", origin source '{source}', origin revision '{revision}'");
    }
    Fetched {
        message: format!("stored artifact for digest '{revision}'"),
        event: Some(("NewArtifact", event)),
        verified: (spec.verify.as_ref())
            .map(|_| format!("verified signature of revision {revision}")),
        fields: json!({"observedIgnore": spec.ignore, "observedLayerSelector": spec.layer_selector}),
        ..Fetched::new(content)
    }
}
