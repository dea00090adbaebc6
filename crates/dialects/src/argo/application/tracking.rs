//! The marks by which an object says which Application it belongs to.

use api::argo::names::{INSTANCE_LABEL, TRACKING_ID};
use engine::Marks;
use manifest::{Hasher, ObjectId};
use serde_json::Value;

use crate::argo::config::Config;
use crate::argo::conventions::MARK_PREFIX;

const INSTALLATION_ID: &str = "argocd.argoproj.io/installation-id";
const MAX_LABEL: usize = 63;

#[derive(Clone, Default)]
pub struct Tracking {
    instance: String,
    /// That of the destination, which stands in the id of a cluster-scoped object.
    namespace: String,
    installation: String,
    label: Option<String>,
    /// The label alone decides, and there is no annotation.
    by_label: bool,
}

/// The Application's name among those of all namespaces.
pub fn instance(id: &ObjectId, config: &Config) -> String {
    match id.namespace == config.namespace {
        true => id.name.to_string(),
        false => format!("{}_{}", id.namespace, id.name),
    }
}

impl Tracking {
    pub fn new(id: &ObjectId, namespace: &str, config: &Config) -> Result<Self, String> {
        let key = Some(config.setting("application.instanceLabelKey")).filter(|it| !it.is_empty());
        let (key, instance) = (key.unwrap_or(INSTANCE_LABEL), instance(id, config));
        let (has_label, by_label) = match config.setting("application.resourceTrackingMethod") {
            "" | "annotation" => (false, false),
            "annotation+label" => (true, false),
            // The live view keeps no other labels, and a shortened name may be another's.
            "label" => {
                let is_kept = key == INSTANCE_LABEL || key.starts_with(MARK_PREFIX);
                (true, is_kept && instance.len() <= MAX_LABEL)
            }
            other => {
                return Err(format!(
                    "argocd-cm: application.resourceTrackingMethod is '{other}'; write annotation, label or annotation+label"
                ));
            }
        };
        Ok(Self {
            instance,
            namespace: namespace.to_owned(),
            installation: config.setting("installationID").to_owned(),
            label: has_label.then(|| key.to_owned()),
            by_label,
        })
    }

    pub fn add_to(&self, digest: &mut Hasher) {
        digest
            .part(&self.instance)
            .part(&self.namespace)
            .part(&self.installation);
        (digest.part(self.label.as_deref().unwrap_or_default())).part([u8::from(self.by_label)]);
    }

    /// A CRD gets no mark, and so is never pruned.
    pub fn sign(&self, id: &ObjectId, manifest: &mut Value) {
        if id
            .kind
            .is("apiextensions.k8s.io", "CustomResourceDefinition")
        {
            return;
        }
        let metadata = &mut manifest["metadata"];
        if let Some(key) = &self.label {
            let short = &self.instance[..self.instance.floor_char_boundary(MAX_LABEL)];
            metadata["labels"][key] = short.trim_end_matches(['-', '_', '.']).into();
        }
        if self.by_label {
            return;
        }
        let namespace = if id.namespace.is_empty() {
            &*self.namespace
        } else {
            &*id.namespace
        };
        let (instance, kind, name) = (&self.instance, &id.kind, &id.name);
        metadata["annotations"][TRACKING_ID] =
            format!("{instance}:{}/{}:{namespace}/{name}", kind.group, kind.kind).into();
        if !self.installation.is_empty() {
            metadata["annotations"][INSTALLATION_ID] = self.installation.as_str().into();
        }
    }

    /// An id that was copied from another object gives no ownership.
    pub fn owns(&self, id: &ObjectId, marks: &Marks) -> bool {
        if let Some(key) = self.label.as_ref().filter(|_| self.by_label) {
            return marks.label(key) == Some(&self.instance);
        }
        let describes_it = |mark: &str| {
            let (instance, rest) = mark.split_once(':')?;
            let (kind, place) = rest.split_once(':')?;
            let (kind, (namespace, name)) = (kind.split_once('/')?, place.split_once('/')?);
            Some(
                (instance, kind, name)
                    == (
                        &*self.instance,
                        (&*id.kind.group, &*id.kind.kind),
                        &*id.name,
                    )
                    && (id.namespace.is_empty() || namespace == &*id.namespace),
            )
        };
        marks.annotation(TRACKING_ID).and_then(describes_it) == Some(true)
            && marks.annotation(INSTALLATION_ID).unwrap_or_default() == self.installation
    }
}

#[cfg(test)]
mod tests {
    use manifest::GroupKind;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_is_owned_only_by_the_mark_that_was_made_for_it() {
        let id = |kind, namespace, name| ObjectId::new(GroupKind::new("g", kind), namespace, name);
        let (role, service) = (id("ClusterRole", "", "a:b"), id("Service", "shop", "web"));
        for (method, installation) in [("", ""), ("annotation+label", "one"), ("label", "")] {
            let settings = [
                ("application.resourceTrackingMethod", method),
                ("installationID", installation),
            ];
            let config = Config {
                namespace: "argocd".into(),
                settings: settings
                    .map(|(key, value)| (key.into(), value.into()))
                    .into(),
                ..Config::default()
            };
            let of = |namespace| {
                Tracking::new(&id("Application", namespace, "app"), "to", &config).unwrap()
            };
            for (object, other) in [(&role, &service), (&service, &role)] {
                let mut manifest = json!({});
                of("argocd").sign(object, &mut manifest);
                let marks = Marks::of(&manifest, &[""]);
                assert!(of("argocd").owns(object, &marks), "{manifest}");
                assert!(!of("tenant").owns(object, &marks), "{manifest}");
                assert_eq!(of("argocd").owns(other, &marks), method == "label");
                if method.is_empty() && *object == role {
                    assert_eq!(
                        marks.annotation(TRACKING_ID),
                        Some("app:g/ClusterRole:to/a:b")
                    );
                }
            }
        }
    }
}
