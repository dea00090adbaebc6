//! The Secret in which a unit keeps the output of charts that may be random.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use manifest::{Digest, GroupKind, ObjectId};
use render::argo::Failure;
use serde_json::json;

use crate::cluster::{ApiError, Patch, Resource};
use crate::engine::Shared;
use crate::unit::Unit;

const TYPE: &str = "hawser.dev/helm-output";
const KEY: &str = "outputs.json.gz";
const FIELD_MANAGER: &str = "hawser";
const LONGEST_NAME: usize = 253;
const NAME_DIGEST: usize = 12;

pub struct Kept<'a> {
    shared: &'a Shared,
    unit: &'a Unit,
    id: ObjectId,
    path: String,
}

impl<'a> Kept<'a> {
    pub fn of(shared: &'a Shared, unit: &'a Unit) -> Self {
        let secrets = Resource::namespaced(GroupKind::new("", "Secret"), "v1", "secrets");
        let namespace = shared.options.records_namespace(&unit.id);
        let id = ObjectId::new(secrets.kind.clone(), &namespace, &name_for(&unit.id.name));
        Self {
            path: secrets.path(&id),
            shared,
            unit,
            id,
        }
    }

    pub async fn read(&self) -> Result<Option<Vec<u8>>, Failure> {
        let secret = self.shared.api.get(&self.path).await;
        let Some(secret) = secret.map_err(|error| self.failure("read", &error))? else {
            return Ok(None);
        };
        if secret["type"] != TYPE {
            return Err(Failure::Passing(format!(
                "{} is not of the type {TYPE}, so the chart's random values cannot be kept there; rename it",
                self.id
            )));
        }
        let content = secret["data"][KEY].as_str();
        Ok(content.and_then(|text| BASE64_STANDARD.decode(text).ok()))
    }

    pub async fn write(&self, content: &[u8]) -> Result<(), Failure> {
        let (id, unit) = (&self.id, self.unit);
        let owner = json!({
            "apiVersion": unit.api_version,
            "kind": unit.id.kind.kind,
            "name": unit.id.name,
            "uid": unit.uid,
        });
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": id.name, "namespace": id.namespace, "ownerReferences": [owner]},
            "type": TYPE,
            "data": {KEY: BASE64_STANDARD.encode(content)},
        });
        let body = secret.to_string().into_bytes();
        let written = (self.shared.api).patch(&self.path, Patch::Apply, FIELD_MANAGER, body);
        let written = written.await.map(drop);
        written.map_err(|error| self.failure("write", &error))
    }

    fn failure(&self, verb: &str, error: &ApiError) -> Failure {
        let id = &self.id;
        Failure::Passing(format!(
            "cannot {verb} {id}, which keeps the chart's random values: {error}"
        ))
    }
}

fn name_for(unit: &str) -> String {
    let name = format!("hawser-helm.{unit}");
    if name.len() <= LONGEST_NAME {
        return name;
    }
    let start = &name[..name.floor_char_boundary(LONGEST_NAME - NAME_DIGEST)];
    format!("{start}{}", &Digest::of(unit).to_string()[..NAME_DIGEST])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_fit_and_stay_apart() {
        assert_eq!(name_for("shop"), "hawser-helm.shop");
        let [a, b] = ["a", "b"].map(|end| name_for(&("x".repeat(252) + end)));
        assert!(a != b && a.len() == LONGEST_NAME);
    }
}
