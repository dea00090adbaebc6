//! What delivering Crossplane's objects takes. It is no dialect: a unit of any may render them.

mod health;
mod lookalikes;
mod order;
mod resource;

pub use health::{assess, assess_resource, outdated};
pub use lookalikes::Lookalikes;
use manifest::GroupKind;
pub(crate) use order::{Tier, arrange, is_resource, put_last, tiers_of_deletion};
pub(crate) use resource::{External, external, looks_like_resource, orphans};
pub use resource::{is_resource_kind, parts};
use serde_json::Value;

const PACKAGES: &str = "pkg.crossplane.io";
const DEFINITIONS: &str = "apiextensions.crossplane.io";

/// The kinds that Crossplane itself brings.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Package,
    Xrd,
    /// Any other, such as a Composition.
    Definition,
    Usage,
}

impl Kind {
    fn of(group: &str, kind: &str) -> Option<Self> {
        Some(match (group, kind) {
            (PACKAGES, "Provider" | "Function" | "Configuration") => Self::Package,
            (DEFINITIONS | "protection.crossplane.io", "Usage" | "ClusterUsage") => Self::Usage,
            (DEFINITIONS, "CompositeResourceDefinition") => Self::Xrd,
            (DEFINITIONS, _) => Self::Definition,
            _ => return None,
        })
    }
}

pub(crate) fn is_xrd(kind: &GroupKind) -> bool {
    Kind::of(&kind.group, &kind.kind) == Some(Kind::Xrd)
}

/// A package owns its revisions, and they own its CRDs.
pub(crate) fn may_own_crds(kind: &GroupKind) -> bool {
    &*kind.group == PACKAGES
}

/// The name of the CRD for an XRD's claims. That for its composites has the XRD's own name.
pub(crate) fn claim_crd(xrd: &Value) -> Option<String> {
    let spec = &xrd["spec"];
    let (plural, group) = (
        spec["claimNames"]["plural"].as_str()?,
        spec["group"].as_str()?,
    );
    Some(format!("{plural}.{group}"))
}
