//! A cluster's version and kinds, for the charts that ask about them.

use std::collections::BTreeSet;
use std::sync::Arc;

use manifest::{Digest, GroupKind};
use render::Fetched;
use render::argo::Capabilities;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::discovery::{ALL_GROUPS, is_unknown};
use super::{Api, ApiError};
use crate::health::{items, text};

#[derive(Default)]
pub struct Profile(tokio::sync::Mutex<Known>);

#[derive(Default)]
struct Known {
    /// The last one, and when it was asked for.
    answer: Option<(Instant, Fetched)>,
    /// As of the last answer that was no failure.
    apis: Vec<String>,
}

impl Profile {
    /// All who ask while one answer is on its way share the next.
    pub async fn fetch(&self, api: &Api) -> Fetched {
        let needed_at = Instant::now();
        let Known {
            answer: known,
            apis,
        } = &mut *self.0.lock().await;
        if let Some((_, answer)) = known.as_ref().filter(|(asked, _)| *asked >= needed_at) {
            return answer.clone();
        }
        let asked = Instant::now();
        let answer = match read(api, apis).await {
            Ok(capabilities) => {
                let content: Arc<[u8]> = json!(capabilities).to_string().into_bytes().into();
                *apis = capabilities.apis;
                Fetched::File(content.clone(), Digest::of(content))
            }
            Err(error) => Fetched::Failed(format!("cannot list the cluster's kinds: {error}")),
        };
        // Each render keeps its answer, so equal ones should be one in memory.
        let same = known
            .take()
            .filter(|(_, old)| old.digest() == answer.digest());
        let answer = same.map_or(answer, |(_, old)| old);
        known.insert((asked, answer)).1.clone()
    }
}

async fn read(api: &Api, before: &[String]) -> Result<Capabilities, ApiError> {
    let (version, core, others) = tokio::try_join!(
        api.read("/version"),
        api.page("/api", ALL_GROUPS),
        api.page("/apis", ALL_GROUPS),
    )?;
    let mut apis = BTreeSet::new();
    for list in [core, others] {
        let list: Value = serde_json::from_slice(&list).unwrap_or_default();
        if !list["items"].is_array() {
            let message = "the API server cannot list them all at once; set helm.apiVersions";
            return Err(ApiError {
                code: 406,
                message: message.to_owned(),
            });
        }
        for group in items(&list["items"]) {
            let name = GroupKind::new(text(&group["metadata"]["name"]), "");
            for served in items(&group["versions"]) {
                let api = name.api_version(text(&served["version"]));
                let kinds = items(&served["resources"]).map(|it| text(&it["responseKind"]["kind"]));
                apis.extend(
                    kinds
                        .filter(|it| !it.is_empty())
                        .map(|kind| format!("{api}/{kind}")),
                );
                // A chart would drop the objects that it renders only if such a kind is there.
                if is_unknown(served) {
                    let prefix = format!("{api}/");
                    apis.extend(before.iter().filter(|it| it.starts_with(&prefix)).cloned());
                }
                apis.insert(api);
            }
        }
    }
    Ok(Capabilities {
        version: text(&version["gitVersion"]).to_owned(),
        apis: apis.into_iter().collect(),
    })
}
