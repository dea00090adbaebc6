//! The parts of an OCI manifest or index that we read.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use super::OciDigest;

#[derive(Clone, Debug, Deserialize)]
pub struct Manifest {
    #[serde(default, deserialize_with = "or_empty")]
    pub layers: Vec<Descriptor>,
    #[serde(default, deserialize_with = "or_empty")]
    pub annotations: BTreeMap<String, String>,
    /// The members of an index.
    #[serde(default, deserialize_with = "or_empty")]
    pub(super) manifests: Vec<Descriptor>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    #[serde(default)]
    pub media_type: String,
    pub digest: OciDigest,
    pub size: u64,
    #[serde(default, deserialize_with = "or_empty")]
    pub annotations: BTreeMap<String, String>,
    pub(super) platform: Option<Platform>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Platform {
    os: String,
    architecture: String,
}

impl Manifest {
    /// The first layer, or the first of `media_type`.
    pub fn layer(&self, media_type: Option<&str>) -> Option<&Descriptor> {
        let fits = |layer: &&Descriptor| media_type.is_none_or(|type_| layer.media_type == type_);
        self.layers.iter().find(fits)
    }

    /// Flux takes linux/amd64 from an index, whatever it runs on.
    pub(super) fn member(&self) -> Option<&Descriptor> {
        let fits = |p: &Platform| p.os == "linux" && p.architecture == "amd64";
        let mut members = self.manifests.iter();
        members.find(|member| member.platform.as_ref().is_none_or(fits))
    }
}

/// Go writes an empty list or map as `null`.
pub(super) fn or_empty<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(
    input: D,
) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}
