//! Serves Flux's HelmRepository: an index that is followed, or the settings for a registry.

use std::sync::Arc;
use std::time::Duration;

use api::flux::HelmRepositorySpec;
use engine::cluster::Resource;
use source::chart::{Charts, IndexFile, Origin, Repository};

use super::sources::{
    self, AUTHENTICATION_FAILED, Availability, Content, FETCH_FAILED, Fetched, Look, Outcome,
    Problem, SourceKind, URL_INVALID,
};
use crate::spec::{UNSUPPORTED_FIELD, unsupported};

/// For both the interval and the timeout.
const DEFAULT_DURATION: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct HelmRepositories(pub Charts);

/// What a HelmRepository offers to charts. A registry has no status, so they report its problem.
type Offer = Result<Origin, Problem>;

#[derive(Default)]
pub struct Known {
    file: Option<IndexFile>,
    offer: Option<Arc<Offer>>,
}

impl Known {
    /// The same offer again must wake no chart.
    fn offer(&mut self, offer: Offer) -> Arc<Offer> {
        let same = self.offer.take().filter(|known| **known == offer);
        self.offer.insert(same.unwrap_or(offer.into())).clone()
    }
}

/// `None` unless the source is a HelmRepository that charts can ask.
pub fn offer_of(source: &Availability) -> Option<&Offer> {
    match source {
        Availability::Available(published) => published.content.detail.as_ref()?.downcast_ref(),
        Availability::Static(detail) => detail.downcast_ref(),
        Availability::Missing | Availability::Fetching | Availability::Unavailable(_) => None,
    }
}

impl SourceKind for HelmRepositories {
    type Spec = HelmRepositorySpec;
    type State = Known;

    fn resource() -> Resource {
        sources::resource("HelmRepository", "helmrepositories")
    }

    /// For a registry this only reads a Secret again that could not be read.
    fn interval(spec: &HelmRepositorySpec) -> Option<Duration> {
        Some(or_default(spec.interval.as_ref()))
    }

    fn is_static(spec: &HelmRepositorySpec) -> bool {
        spec.is_oci()
    }

    async fn fetch(
        &self,
        spec: &HelmRepositorySpec,
        known: &mut Known,
        look: &mut Look<'_>,
    ) -> Result<Outcome, Problem> {
        let repository = lower(spec, look).await;
        if spec.is_oci() {
            known.file = None;
            let offer = repository.map(|repository| Origin::new(repository, None));
            return Ok(Outcome::Static(known.offer(offer)));
        }
        let repository = repository?;
        if let Some(file) = known.file.as_mut().filter(|_| look.asked) {
            file.distrust();
        }
        let file = self.0.fetch_index(&repository, known.file.as_ref()).await;
        let file = file.map_err(Problem::during(
            "Failed",
            "failed to fetch Helm repository index",
        ))?;
        let IndexFile { content, index, .. } = known.file.insert(file).clone();
        let index = index.map_err(|error| {
            let message = format!("failed to load Helm repository from index YAML: {error}");
            Problem::failed("IndexationFailed", message)
        })?;

        let (digest, size, url) = (content.sha256(), Size(content.size()), repository.shown());
        let content = Content {
            revision: format!("sha256:{digest}"),
            archive: Some(content),
            file_name: format!("index-{digest}.yaml"),
            link: Some("index.yaml"),
            detail: Some(known.offer(Ok(Origin::new(repository, Some(index))))),
            ..Content::default()
        };
        let old_field = spec
            .access_from
            .as_ref()
            .map(|_| "spec.accessFrom has no effect; remove it");
        Ok(Outcome::from(Fetched {
            message: format!("stored artifact: revision '{}'", content.revision),
            event: Some((
                "NewArtifact",
                format!("stored fetched index of size {size} from '{url}'"),
            )),
            warnings: old_field.into_iter().map(str::to_owned).collect(),
            ..Fetched::new(content)
        }))
    }
}

async fn lower(spec: &HelmRepositorySpec, look: &mut Look<'_>) -> Result<Repository, Problem> {
    let provider = spec.provider.as_deref().unwrap_or("generic");
    // Flux turns to the cloud's identity only for a registry that has no Secret.
    if spec.is_oci() && spec.secret_ref.is_none() && provider != "generic" {
        let message = format!(
            "this version of hawser does not support workload identity (spec.provider {provider} \
             of {}); name a Secret with a login in spec.secretRef",
            look.id
        );
        return Err(Problem::stalled(UNSUPPORTED_FIELD, message));
    }
    if let Some(message) = unsupported(&[], &spec.unknown) {
        return Err(Problem::stalled(
            UNSUPPORTED_FIELD,
            format!("{}: {message}", look.id),
        ));
    }
    let invalid = |cause: &str| {
        let message = format!("invalid Helm repository URL: {cause}");
        Problem::new(FETCH_FAILED, URL_INVALID, message).stalling()
    };
    let mut repository = Repository::new(&spec.url).map_err(|error| invalid(&error.message))?;
    if repository.is_oci() != spec.is_oci() {
        return Err(invalid(
            "an oci:// URL and the type oci go together; set both or neither",
        ));
    }
    if let Some(secret) = &spec.secret_ref {
        let add = |secret: &_| repository.with_secret(secret);
        repository = look
            .read_secret(&secret.name, AUTHENTICATION_FAILED, add)
            .await?;
    }
    if let Some(secret) = &spec.cert_secret_ref {
        repository = repository.with_connection(look.connection(Some(secret), None).await?);
    }
    Ok(repository
        .with_timeout(or_default(spec.timeout.as_ref()))
        .passing_credentials(spec.pass_credentials)
        .insecure(spec.insecure))
}

fn or_default(duration: Option<&api::Duration>) -> Duration {
    let given = duration
        .map(api::Duration::get)
        .filter(|given| !given.is_zero());
    given.unwrap_or(DEFAULT_DURATION)
}

/// Prints four digits and a decimal unit.
struct Size(u64);

impl std::fmt::Display for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let digits = self.0.max(1).ilog10() as i32;
        let unit = (digits / 3).min(3);
        let shown = (self.0 as f64 / 10_f64.powi(digits - 3)).round();
        let number = shown / 10_f64.powi(3 - digits + 3 * unit);
        write!(f, "{number}{}", ["B", "kB", "MB", "GB"][unit as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_has_four_digits() {
        let sizes = [0, 7, 999, 1000, 43_217, 60_129_999].map(|size| Size(size).to_string());
        assert_eq!(sizes, ["0B", "7B", "999B", "1kB", "43.22kB", "60.13MB"]);
    }
}
