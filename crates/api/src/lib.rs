//! The resource types and their CRDs.
//!
//! The schemas are strict and the Rust types lenient: a closed set of words is a `String` here, so
//! that an object stored under a peer's newer CRD still reads, and can be refused by name.

pub mod advice;
pub mod annotations;
pub mod argo;
pub mod condition;
mod duration;
pub mod flux;
pub mod own;
mod schema;
pub mod terraform;

pub use condition::Condition;
pub use duration::{Duration, InvalidDuration};
pub use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

/// A cluster that lacks any other kind, or the right to list it, is served without that kind until
/// it appears: the CRDs and roles may be those of an earlier release.
pub const ESSENTIAL_KINDS: [&str; 2] = ["GitRepository", "Kustomization"];

/// The CRDs of every dialect, and our own.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let groups = [
        flux::crds(),
        argo::crds(),
        terraform::provider_terraform_crds(),
        terraform::tofu_controller_crds(),
        own::crds(),
    ];
    groups.concat()
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
