//! The order of Crossplane's kinds, in every dialect: packages, then definitions, then what they
//! define. Deletion goes in reverse.

use manifest::{GroupKind, ObjectId};
use serde_json::Value;

use crate::desired::{Desired, is_built_in};
use crate::guard::is_crossplane_s;

/// After every stage of a dialect, since the unit may install Crossplane itself.
const FIRST_STAGE: i32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    Other,
    Package,
    Definition,
    Resource,
}

/// Terraform workspaces look like Crossplane's, and we run them ourselves.
fn is_terraform_s(kind: &GroupKind) -> bool {
    kind.group.starts_with("tf.")
}

fn tier_of_kind(kind: &GroupKind) -> Tier {
    match (&*kind.group, &*kind.kind) {
        ("pkg.crossplane.io", "Provider" | "Function" | "Configuration") => Tier::Package,
        ("apiextensions.crossplane.io", _) => Tier::Definition,
        _ => Tier::Other,
    }
}

/// A claim, a composite or a managed resource, as far as the object itself tells.
pub fn is_resource(kind: &GroupKind, object: &Value) -> bool {
    !is_built_in(kind) && !is_terraform_s(kind) && is_crossplane_s(object)
}

/// Moves Crossplane's objects to stages of their own, if the render has packages or definitions.
pub fn arrange(objects: &mut [Desired]) {
    if (objects.iter()).all(|it| tier_of_kind(&it.id.kind) == Tier::Other) {
        return;
    }
    let is_xrd = |it: &Desired| &*it.id.kind.kind == "CompositeResourceDefinition";
    let mut defined: Vec<GroupKind> = Vec::new();
    for spec in objects.iter().filter(|it| is_xrd(it)).map(Desired::value) {
        let (spec, names) = (&spec["spec"], ["names", "claimNames"].into_iter());
        let group = spec["group"].as_str().unwrap_or_default();
        let kinds = names.filter_map(|names| spec[names]["kind"].as_str());
        defined.extend(kinds.map(|kind| GroupKind::new(group, kind)));
    }
    for object in objects {
        let kind = &object.id.kind;
        let is_defined =
            || defined.contains(kind) || !is_built_in(kind) && is_resource(kind, &object.value());
        let tier = match tier_of_kind(kind) {
            Tier::Other if is_defined() => Tier::Resource,
            Tier::Other => continue,
            tier => tier,
        };
        object.place.awaited = tier == Tier::Package || is_xrd(object);
        object.place.stage = FIRST_STAGE + tier as i32;
    }
}

/// For objects that go together, each with whether it [`is_resource`]. A lower tier waits until
/// the higher ones are gone. Others' objects wait only where Crossplane may need them for that.
pub fn tiers_of_deletion(going: &[(&ObjectId, bool)]) -> Vec<Tier> {
    let tier = |(id, is_resource): &(&ObjectId, bool)| match tier_of_kind(&id.kind) {
        Tier::Other if *is_resource => Tier::Resource,
        Tier::Other if id.kind.kind.ends_with("ProviderConfig") && !is_terraform_s(&id.kind) => {
            Tier::Definition
        }
        tier => tier,
    };
    let tiers: Vec<Tier> = going.iter().map(tier).collect();
    let is_dismantled = (tiers.iter()).any(|it| matches!(it, Tier::Package | Tier::Definition));
    let has_resources = tiers.contains(&Tier::Resource);
    let settle = |((id, _), tier): (&(&ObjectId, bool), &Tier)| match tier {
        Tier::Other if has_resources && !is_dismantled && !id.kind.is("", "Secret") => {
            Tier::Resource
        }
        tier => *tier,
    };
    going.iter().zip(&tiers).map(settle).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_objects_wait_only_if_crossplane_may_need_them() {
        let id = |group, kind| ObjectId::new(GroupKind::new(group, kind), "", "a");
        let (claim, provider) = (id("a.example", "Db"), id("pkg.crossplane.io", "Provider"));
        let (service, secret) = (id("", "Service"), id("", "Secret"));
        let tiers = |ids: &[&ObjectId]| {
            tiers_of_deletion(&Vec::from_iter(ids.iter().map(|id| (*id, **id == claim))))
        };
        use Tier::*;
        assert_eq!(tiers(&[&service, &secret]), [Other, Other]);
        assert_eq!(
            tiers(&[&claim, &service, &secret]),
            [Resource, Resource, Other]
        );
        assert_eq!(
            tiers(&[&claim, &provider, &service]),
            [Resource, Package, Other]
        );
    }
}
