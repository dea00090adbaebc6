//! Where our own resources go: plans and pages of the history.

use std::sync::Arc;

use manifest::ObjectId;
use serde_json::json;

use crate::cluster::ApiError;
use crate::engine::{Options, Shared};

impl Options {
    /// The unit's namespace, or home for a cluster-scoped unit.
    pub fn records_namespace(&self, unit: &ObjectId) -> Arc<str> {
        match &*unit.namespace {
            "" => self.home.clone(),
            _ => unit.namespace.clone(),
        }
    }
}

impl Shared {
    /// Sends a `write` into `namespace`. If that is home and is missing, makes it and writes again.
    pub async fn making_home<T, F>(
        &self,
        namespace: &str,
        write: impl Fn() -> F,
    ) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        let lacks_home = |error: &ApiError| {
            *namespace == *self.options.home && error.is_not_found() && !error.is_kind_missing()
        };
        match write().await {
            Err(error) if lacks_home(&error) => self.make_home().await?,
            answer => return answer,
        }
        write().await
    }

    async fn make_home(&self) -> Result<(), ApiError> {
        let Options {
            home, namespace, ..
        } = &self.options;
        // Someone has deleted the very namespace that we serve, and it must not come back.
        if namespace.as_ref() == Some(home) {
            return Ok(());
        }
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": home}});
        let created = self
            .api
            .post("/api/v1/namespaces", object.to_string().into());
        match created.await {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }
}
