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
    /// For when a write has found the home namespace missing.
    pub async fn make_home(&self) -> Result<(), ApiError> {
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
