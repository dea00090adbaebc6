//! Delivering to Crossplane, in both dialects. The tests play Crossplane's part: see `stand_in`.

mod corpus;
mod deletion;
mod delivery;
mod stand_in;

use stand_in::{DEFINITIONS, PACKAGES, XRD, resource};

use super::argo;
use super::prelude::*;

/// One unit, with an API group of its own. Its name, `flux` or `argo`, is also its directory.
struct Site<'a> {
    world: &'a World,
    name: &'static str,
    group: String,
}

impl<'a> Site<'a> {
    fn both(world: &'a World) -> [Self; 2] {
        ["flux", "argo"].map(|name| Self {
            world,
            name,
            group: format!("{name}.{}.example", world.name),
        })
    }

    fn is_argo(&self) -> bool {
        self.name == "argo"
    }

    fn package(&self, kind: &str) -> Value {
        let spec = json!({"package": "registry.example/package:v1"});
        resource(PACKAGES, kind, &self.group, spec)
    }

    /// Defines the claim `Database` and the composite `XDatabase`.
    fn xrd(&self) -> Value {
        let spec = json!({
            "group": self.group,
            "names": {"kind": "XDatabase", "plural": "xdatabases"},
            "claimNames": {"kind": "Database", "plural": "databases"},
        });
        resource(
            DEFINITIONS,
            XRD,
            &format!("xdatabases.{}", self.group),
            spec,
        )
    }

    /// Nothing in it tells that it is a claim.
    fn claim(&self, kind: &str, name: &str) -> Value {
        let claim = resource(&self.group, kind, name, json!({"parameters": {"size": 1}}));
        with(claim, json!({"metadata": {"namespace": self.world.name}}))
    }

    fn bucket(&self, name: &str, deletion_policy: &str) -> Value {
        let spec = json!({"forProvider": {}, "deletionPolicy": deletion_policy});
        resource(&self.group, "Bucket", name, spec)
    }

    /// Commits these objects in place of all earlier ones, and returns the unit's revision.
    async fn push(&self, objects: &[&Value]) -> String {
        let (world, name) = (self.world, self.name);
        let documents = Vec::from_iter(objects.iter().map(|it| manifest::yaml::to_string(it)));
        world
            .repo
            .write(&format!("{name}/all.yaml"), documents.join("---\n"));
        world.put(&format!("{name}/stays.yaml"), &[config_map(name, "1")]);
        if !self.is_argo() {
            let revision = world.push().await;
            world.follow(name, json!({"wait": true})).await;
            return revision;
        }
        let commit = world.repo.commit("Change");
        // The garbage collector takes half a minute to learn of a new kind.
        let options = json!({"syncOptions": ["PrunePropagationPolicy=background"]});
        argo::follow(world, name, json!({"syncPolicy": options})).await;
        argo::refresh(world, name).await;
        commit
    }

    fn unit(&self) -> String {
        let kind = if self.is_argo() {
            "Application"
        } else {
            "Kustomization"
        };
        format!("{kind}/{}", self.name)
    }

    /// Waits until the unit's status has `text` anywhere, and returns all of that status.
    async fn says(&self, text: &str) -> String {
        let has_text = |unit: &Value| unit["status"].to_string().contains(text);
        self.world.until(&self.unit(), has_text).await["status"].to_string()
    }

    async fn ready_at(&self, revision: &str) -> Value {
        match self.is_argo() {
            true => argo::synced(self.world, self.name, revision).await,
            false => self.world.ready_at(self.name, revision).await,
        }
    }
}
