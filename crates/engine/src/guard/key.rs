//! The key under which secret values enter the id of a step, so that no reader of a Plan can test
//! a guess at them. It is kept in the cluster, so that ids outlast a restart.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use manifest::{Digest, Hasher};
use serde_json::json;

use crate::cluster::{ApiError, escape, loopback};
use crate::desired::Desired;
use crate::engine::Shared;

const NAME: &str = "hawser-plan-key";

/// Names the object's content for anyone to see.
pub async fn content_of(shared: &Shared, object: &Desired) -> Digest {
    if !object.id.kind.is("", "Secret") && object.secrets().is_empty() {
        return object.digest;
    }
    let key = shared.guard.key.get_or_init(async || {
        // With no random numbers there is no TLS either, and so no cluster to talk to.
        let fresh = BASE64_STANDARD.encode(loopback::random().unwrap_or_default());
        stored(shared, &fresh).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot keep the Secret {NAME}, so a restart renames some plans");
            fresh
        })
    });
    let key = key.await;
    Hasher::default().part(key).part(object.digest).finish()
}

async fn stored(shared: &Shared, fresh: &str) -> Result<String, ApiError> {
    let secrets = format!(
        "/api/v1/namespaces/{}/secrets",
        escape(&shared.options.home)
    );
    let path = format!("{secrets}/{NAME}");
    let secret = match shared.api.get(&path).await? {
        Some(secret) => secret,
        None => {
            let secret = json!({"metadata": {"name": NAME}, "data": {"key": fresh}});
            let create = || shared.api.post(&secrets, secret.to_string().into());
            shared.making_home(&shared.options.home, create).await?
        }
    };
    Ok(secret["data"]["key"].as_str().unwrap_or(fresh).to_owned())
}
