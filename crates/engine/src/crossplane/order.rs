//! The order of Crossplane's kinds, in every dialect: packages, then definitions, then what they
//! define. Deletion goes in reverse.

use std::sync::Arc;

use manifest::{GroupKind, ObjectId};
use serde_json::Value;

use super::{Kind, Lookalikes, is_xrd, looks_like_resource};
use crate::cluster::Resource;
use crate::desired::{Desired, is_built_in};

/// After every stage of a dialect, since the unit may install Crossplane itself.
const FIRST_STAGE: i32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    Other,
    Package,
    Definition,
    Resource,
}

impl Tier {
    fn stage(self) -> i32 {
        FIRST_STAGE + self as i32
    }

    /// Whether resources stand on it.
    fn is_foundation(self) -> bool {
        matches!(self, Self::Package | Self::Definition)
    }
}

fn tier_of_kind(kind: &GroupKind) -> Tier {
    match Kind::of(&kind.group, &kind.kind) {
        Some(Kind::Package) => Tier::Package,
        Some(Kind::Xrd | Kind::Definition) => Tier::Definition,
        // It blocks the deletion of a resource, and so must not wait for that.
        Some(Kind::Usage) => Tier::Resource,
        None => Tier::Other,
    }
}

/// A claim, a composite or a managed resource, as far as the object itself tells.
pub fn is_resource(kind: &GroupKind, object: &Value, lookalikes: &Lookalikes) -> bool {
    !is_built_in(kind) && !lookalikes.contains(kind) && looks_like_resource(object)
}

fn has_foundations(objects: &[Desired]) -> bool {
    (objects.iter()).any(|it| tier_of_kind(&it.id.kind).is_foundation())
}

/// Moves Crossplane's objects to stages of their own, if the render has packages or definitions.
pub fn arrange(objects: &mut [Desired], lookalikes: &Lookalikes) {
    if !has_foundations(objects) {
        return;
    }
    let mut defined: Vec<GroupKind> = Vec::new();
    for spec in objects
        .iter()
        .filter(|it| is_xrd(&it.id.kind))
        .map(Desired::value)
    {
        let (spec, names) = (&spec["spec"], ["names", "claimNames"].into_iter());
        let group = spec["group"].as_str().unwrap_or_default();
        let kinds = names.filter_map(|names| spec[names]["kind"].as_str());
        defined.extend(kinds.map(|kind| GroupKind::new(group, kind)));
    }
    for object in objects {
        let kind = &object.id.kind;
        let is_defined = || {
            defined.contains(kind)
                || !is_built_in(kind) && is_resource(kind, &object.value(), lookalikes)
        };
        let tier = match tier_of_kind(kind) {
            Tier::Other if is_defined() => Tier::Resource,
            Tier::Other => continue,
            tier => tier,
        };
        object.place.awaited = tier == Tier::Package || is_xrd(kind);
        object.place.stage = tier.stage();
    }
}

/// Does the same for the resources that only the server's list of kinds gives away, such as the
/// claims of a Configuration's XRDs.
pub fn put_last<'a>(objects: &mut [Desired], served: impl Iterator<Item = &'a Arc<Resource>>) {
    let served = served.filter(|it| it.by_crossplane);
    let kinds: Vec<&GroupKind> = served.map(|it| &it.kind).collect();
    if kinds.is_empty() || !has_foundations(objects) {
        return;
    }
    for object in objects.iter_mut().filter(|it| kinds.contains(&&it.id.kind)) {
        (object.place.stage, object.place.awaited) = (Tier::Resource.stage(), false);
    }
    objects.sort_by(|a, b| (a.wave, a.place, &a.id).cmp(&(b.wave, b.place, &b.id)));
}

/// For objects that go together, each with whether it [`is_resource`]. A lower tier waits until
/// the higher ones are gone. Others' objects wait only where Crossplane may need them for that.
pub fn tiers_of_deletion(going: &[(&ObjectId, bool)], lookalikes: &Lookalikes) -> Vec<Tier> {
    let tier = |(id, is_resource): &(&ObjectId, bool)| match tier_of_kind(&id.kind) {
        Tier::Other if *is_resource => Tier::Resource,
        Tier::Other
            if id.kind.kind.ends_with("ProviderConfig") && !lookalikes.contains(&id.kind) =>
        {
            Tier::Definition
        }
        tier => tier,
    };
    let tiers: Vec<Tier> = going.iter().map(tier).collect();
    let is_dismantled = tiers.iter().any(|it| it.is_foundation());
    let has_resources = tiers.contains(&Tier::Resource);
    let holds_credentials = |id: &ObjectId| id.kind.is("", "Secret") || id.kind.is("", "Namespace");
    let settle = |((id, _), tier): (&(&ObjectId, bool), &Tier)| match tier {
        Tier::Other if has_resources && !is_dismantled && !holds_credentials(id) => Tier::Resource,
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
        let lookalikes = Lookalikes {
            groups: vec!["own.example"],
            ..Lookalikes::default()
        };
        let tiers = |ids: &[&ObjectId]| {
            tiers_of_deletion(
                &Vec::from_iter(ids.iter().map(|id| (*id, **id == claim))),
                &lookalikes,
            )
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
        let usage = id("apiextensions.crossplane.io", "Usage");
        let [ours, theirs] = ["own.example", "cloud.example"].map(|it| id(it, "ProviderConfig"));
        assert_eq!(
            tiers(&[&claim, &usage, &theirs, &ours]),
            [Resource, Resource, Definition, Other]
        );
    }
}
