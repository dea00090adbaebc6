//! A patch's `target`, for objects that are built already.

use manifest::{ObjectId, yaml};
use serde_json::Value;

use super::{Matcher, Patterns};
use crate::Result;
use crate::spec::Selector;

pub struct Target(Matcher);

impl Target {
    pub fn parse(target: &Value) -> Result<Self> {
        let text = |field: &str| target[field].as_str().unwrap_or_default().to_owned();
        let selector = Selector {
            group: text("group"),
            version: text("version"),
            kind: text("kind"),
            name: text("name"),
            namespace: text("namespace"),
            label_selector: text("labelSelector"),
            annotation_selector: text("annotationSelector"),
        };
        let matcher = Matcher::new(&selector, &mut Patterns::default())?;
        matcher
            .labels
            .as_ref()
            .and(matcher.annotations.as_ref())
            .map_err(Clone::clone)?;
        Ok(Self(matcher))
    }

    pub fn matches(&self, object: &Value) -> bool {
        let Self(matcher) = self;
        let Some(id) = ObjectId::of(object) else {
            return false;
        };
        let version = object["apiVersion"]
            .as_str()
            .and_then(|text| text.rsplit('/').next());
        let pairs = [
            (&matcher.labels, "labels"),
            (&matcher.annotations, "annotations"),
        ];
        matcher.group.matches(&id.kind.group)
            && matcher.version.matches(version.unwrap_or_default())
            && matcher.kind.matches(&id.kind.kind)
            && matcher.name.matches(&id.name)
            && matcher.namespace.matches(&id.namespace)
            && pairs.iter().all(|(selector, section)| {
                let pairs = yaml::from_json(&object["metadata"][section]);
                selector
                    .as_ref()
                    .is_ok_and(|selector| selector.matches(Some(&pairs)))
            })
    }
}
