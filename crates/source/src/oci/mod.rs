//! Pulls from OCI registries: tags, manifests, layers and cosign's signatures.
//!
//! Whatever is asked for by digest is checked against it, and every answer has a size limit.

mod address;
pub(crate) mod challenge;
mod cosign;
mod keychain;
mod manifest;
pub(crate) mod repository;
#[cfg(test)]
mod tests;

pub use address::{Address, OciDigest};
pub use cosign::PublicKeys;
pub use keychain::Keychain;
pub use manifest::{Descriptor, Manifest};
pub use repository::{Access, Repository};

/// The layer that holds a Helm chart's `.tgz`.
pub const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
