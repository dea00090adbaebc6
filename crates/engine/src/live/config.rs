//! The values of a ConfigMap or Secret that a unit or a source refers to.
//!
//! They are read once per version, however many refer to them, and stay in memory only.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use manifest::ObjectId;
use render::ConfigData;
use serde_json::Value;
use tokio::sync::Notify;

use super::{Live, LiveView, Tracked};
use crate::cluster::{Api, ApiError, Resource};

/// The last version read, and its values.
pub(super) type ConfigCache = tokio::sync::Mutex<Option<(Box<str>, Arc<ConfigData>)>>;

pub struct ConfigWatch {
    tracked: Tracked,
    api: Api,
}

impl LiveView {
    /// `id` names a Secret or a ConfigMap.
    pub fn watch_config(&self, id: &ObjectId, waker: &Arc<Notify>) -> ConfigWatch {
        let plural = if id.kind.is("", "Secret") {
            "secrets"
        } else {
            "configmaps"
        };
        let resource = Arc::new(Resource::namespaced(id.kind.clone(), "v1", plural));
        ConfigWatch {
            tracked: self.track(&resource, id, waker),
            api: self.api.clone(),
        }
    }
}

impl ConfigWatch {
    pub fn id(&self) -> &ObjectId {
        self.tracked.id()
    }

    /// `None` if the object does not exist.
    pub async fn values(&self) -> Result<Option<Arc<ConfigData>>, ApiError> {
        let cache = self.tracked.config_cache();
        let mut cache = cache.lock().await;
        match (self.tracked.live(), &*cache) {
            (Live::Absent | Live::Expired(_), _) => *cache = None,
            (Live::Present(seen), Some((version, _))) if seen.version == *version => {}
            (Live::Present(_) | Live::Unknown, _) => {
                *cache = self.tracked.read(&self.api).await?.map(|object| {
                    let version = object["metadata"]["resourceVersion"].as_str();
                    (
                        version.unwrap_or_default().into(),
                        Arc::new(values_of(&object)),
                    )
                });
            }
        }
        Ok(cache.as_ref().map(|(_, values)| values.clone()))
    }
}

fn values_of(object: &Value) -> ConfigData {
    let encoded = object["kind"] == "Secret";
    let entries = object["data"].as_object().into_iter().flatten();
    entries
        .filter_map(|(key, value)| {
            let text = value.as_str()?;
            let bytes = if encoded {
                BASE64_STANDARD.decode(text).ok()?
            } else {
                text.into()
            };
            Some((key.clone(), bytes))
        })
        .collect()
}
