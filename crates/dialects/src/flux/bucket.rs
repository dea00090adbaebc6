//! Serves Flux's Bucket as a source.

use std::time::Duration;

use api::flux::BucketSpec;
use engine::cluster::Resource;
use serde_json::json;
use source::bucket::{AccessKeys, Bucket, BucketAccess};

use super::sources::{
    self, AUTHENTICATION_FAILED, Content, Fetched, LATEST, Look, Outcome, Problem, SourceKind,
    URL_INVALID,
};
use crate::spec::{UNSUPPORTED_FIELD, filled, period, unsupported};

const OPERATION_FAILED: &str = "BucketOperationFailed";

#[derive(Clone)]
pub struct Buckets;

impl SourceKind for Buckets {
    type Spec = BucketSpec;
    type State = Option<Bucket>;

    fn resource() -> Resource {
        sources::resource("Bucket", "buckets")
    }

    fn interval(spec: &BucketSpec) -> Option<Duration> {
        Some(period(&spec.interval))
    }

    async fn fetch(
        &self,
        spec: &BucketSpec,
        state: &mut Option<Bucket>,
        look: &mut Look<'_>,
    ) -> Result<Outcome, Problem> {
        let access = access(spec, look).await?;
        let bucket = match state.take().filter(|known| *known.access() == access) {
            Some(known) => known,
            None => Bucket::new(access)
                .map_err(|e| Problem::failed(URL_INVALID, e.message).stalling())?,
        };
        let bucket = state.insert(bucket);
        let (store, name) = (&look.sources.store, &spec.bucket_name);
        let prefix = spec.prefix.as_deref().unwrap_or_default();
        let context = format!("indexation of objects from bucket '{name}' failed");
        let listing = bucket.list(prefix, spec.ignore.as_deref(), store).await;
        let listing = listing.map_err(Problem::during(OPERATION_FAILED, context))?;
        let context = format!("fetch from bucket '{name}' failed");
        let files = bucket.fetch(&listing, store).await;
        let files = files.map_err(Problem::during(OPERATION_FAILED, context))?;

        let (digest, count) = (listing.digest(), listing.count());
        let event = format!("stored artifact with {count} fetched files from '{name}' bucket");
        let content = Content {
            revision: format!("sha256:{digest}"),
            files,
            file_name: format!("{digest}.tar.gz"),
            link: Some(LATEST),
            ..Content::default()
        };
        let old_field = spec.access_from.as_ref();
        let warning = old_field.map(|_| "spec.accessFrom has no effect; remove it".to_owned());
        Ok(Fetched {
            message: format!("stored artifact: revision '{}'", content.revision),
            event: Some(("NewArtifact", event)),
            warnings: warning.into_iter().collect(),
            fields: json!({"observedIgnore": spec.ignore}),
            ..Fetched::new(content)
        }
        .into())
    }
}

async fn access(spec: &BucketSpec, look: &mut Look<'_>) -> Result<BucketAccess, Problem> {
    let provider = filled(&spec.provider).unwrap_or("generic");
    let fields = [
        (
            &*format!("provider {provider}"),
            !matches!(provider, "generic" | "aws"),
        ),
        ("sts", spec.sts.is_some()),
    ];
    if let Some(message) = unsupported(&fields, &spec.unknown) {
        return Err(Problem::stalled(UNSUPPORTED_FIELD, message));
    }
    let keys = match &spec.secret_ref {
        Some(secret) => {
            (look.read_secret(&secret.name, AUTHENTICATION_FAILED, AccessKeys::from_secret)).await?
        }
        None if provider == "generic" => None,
        None => return Err(Problem::workload_identity(provider)),
    };
    let (certificates, proxy) = (
        spec.cert_secret_ref.as_ref(),
        spec.proxy_secret_ref.as_ref(),
    );
    Ok(BucketAccess {
        endpoint: spec.endpoint.clone(),
        name: spec.bucket_name.clone(),
        region: filled(&spec.region).map(str::to_owned),
        insecure: spec.insecure,
        keys,
        connection: look.connection(certificates, proxy).await?,
        timeout: sources::timeout(spec.timeout.as_ref()),
    })
}
