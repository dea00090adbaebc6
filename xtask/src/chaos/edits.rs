//! The changes that a commit can make to a fleet.

use std::collections::BTreeMap;

use super::fleet::{Driver, Flaw, Fleet, Item, Root, Shape, Sort, Unit};
use crate::random::Random;

const FEWEST_UNITS: usize = 8;
const MOST_UNITS: usize = 12;
/// The guard holds the loss of ten objects at once.
const MOST_ITEMS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    AddObject,
    AddUnit,
    ChangeObject,
    /// A new password, and a new version of the chart.
    ChangeInputs,
    MoveObject,
    /// A new unit takes an object from another.
    SplitUnit,
    /// A unit goes, and another takes its objects.
    MergeUnits,
    RenameObject,
    RenameUnit,
    RemoveObject,
    RemoveUnit,
}

pub const EDITS: [(Edit, u64); 11] = [
    (Edit::AddObject, 16),
    (Edit::AddUnit, 6),
    (Edit::ChangeObject, 10),
    (Edit::ChangeInputs, 5),
    (Edit::MoveObject, 18),
    (Edit::SplitUnit, 4),
    (Edit::MergeUnits, 4),
    (Edit::RenameObject, 7),
    (Edit::RenameUnit, 8),
    (Edit::RemoveObject, 10),
    (Edit::RemoveUnit, 5),
];

pub struct Editor {
    pub random: Random,
    /// Makes each name and each value new.
    pub serial: u64,
}

impl Editor {
    /// One unit of each sort, and second ones for objects to move to.
    pub fn first_fleet(&mut self) -> Fleet {
        let mut fleet = Fleet::new();
        for sort in (Sort::ALL.into_iter()).chain([Sort::Kustomization, Sort::Application]) {
            let mut unit = self.unit(sort);
            let precious = sort.precious_shape().map(|shape| self.item(shape));
            unit.items.extend(precious);
            fleet.insert(unit.key.clone(), unit);
        }
        fleet
    }

    /// Says what it did. If it returns `None` the edit did not fit, and the fleet is to be dropped.
    pub fn apply(&mut self, edit: Edit, fleet: &mut Fleet) -> Option<String> {
        let (has_room, can_shrink) = (fleet.len() < MOST_UNITS, fleet.len() > FEWEST_UNITS);
        let mut unit = self.random.pick(fleet.values())?.clone();
        let (name, item) = self.random.pick(unit.items.clone())?;
        let (key, owner) = (unit.key.clone(), unit.name.clone());
        let can_spare = unit.items.len() > 1;
        let said = match edit {
            Edit::AddObject => {
                let wants_precious = unit.precious().count() < 2 && self.random.percent(40);
                let (name, item) = match unit.sort.precious_shape().filter(|_| wants_precious) {
                    Some(shape) => self.item(shape),
                    None => self.plain_item(unit.sort),
                };
                unit.items.insert(name.clone(), item);
                format!("add {name} to {owner}")
            }
            Edit::AddUnit if has_room => {
                let is_missing = |sort: &Sort| fleet.values().all(|unit| unit.sort != *sort);
                let missing = self.random.pick(Sort::ALL.into_iter().filter(is_missing));
                let sort = missing.or_else(|| self.random.pick(Sort::ALL))?;
                unit = self.unit(sort);
                format!("add {} under {:?}'s root", unit.name, unit.root)
            }
            Edit::ChangeObject if !item.shape.is_precious() => {
                unit.items.get_mut(&name)?.value = self.number();
                format!("change {name} in {owner}")
            }
            Edit::ChangeInputs if !matches!(unit.sort, Sort::Kustomization | Sort::Application) => {
                unit.edition = self.number();
                format!("change the inputs of {owner}")
            }
            Edit::MoveObject if can_spare => {
                let heir = self.heir(&unit, fleet)?;
                heir.items.extend(unit.items.remove_entry(&name));
                format!("move {name} from {owner} to {}", heir.name)
            }
            Edit::SplitUnit if can_spare && has_room => {
                let sorts = match unit.sole_view()? {
                    Root::Flux => [Sort::Kustomization, Sort::Release],
                    Root::Argo => [Sort::Application, Sort::ChartApplication],
                };
                let sort = self.random.pick(sorts)?;
                let mut heir = self.unit(sort);
                heir.items.extend(unit.items.remove_entry(&name));
                let said = format!("move {name} from {owner} to the new {}", heir.name);
                fleet.insert(heir.key.clone(), heir);
                said
            }
            Edit::MergeUnits if can_shrink => {
                let heir = self.heir(&unit, fleet)?;
                heir.items.append(&mut unit.items);
                format!("merge {owner} into {}", heir.name)
            }
            Edit::RenameObject if !item.shape.is_precious() => {
                let (new, _) = self.item(item.shape);
                unit.items.remove(&name);
                unit.items.insert(new.clone(), item);
                format!("rename {name} to {new} in {owner}")
            }
            // The others' names lead to their state or their release.
            Edit::RenameUnit
                if unit.sort.driver() == Driver::Objects || unit.sort.kind() == "HelmRelease" =>
            {
                unit.name = format!("{key}-as-{}", self.number());
                let can_move = unit.sort.driver() == Driver::Objects && unit.sole_view().is_some();
                if can_move && self.random.percent(50) {
                    unit.directory.clone_from(&unit.name);
                }
                format!("rename {owner} to {}, in {}", unit.name, unit.directory)
            }
            Edit::RemoveObject if can_spare && !item.shape.is_precious() => {
                unit.items.remove(&name);
                format!("remove {name} from {owner}")
            }
            Edit::RemoveUnit if can_shrink && unit.precious().next().is_none() => {
                unit.items.clear();
                format!("remove {owner}")
            }
            _ => return None,
        };
        match unit.items.is_empty() {
            true => fleet.remove(&key),
            false => fleet.insert(unit.key.clone(), unit),
        };
        let fits = fleet.values().all(|unit| unit.items.len() <= MOST_ITEMS);
        fits.then_some(said)
    }

    /// Takes away something that the guard holds, or its whole unit. Returns what is held.
    pub fn remove_precious(&mut self, key: &str, fleet: &mut Fleet) -> Option<Vec<String>> {
        let goes_whole = fleet.len() > FEWEST_UNITS && self.random.percent(35);
        let unit = fleet.get_mut(key)?;
        let mut held = Vec::from_iter(unit.precious().cloned());
        let name = self.random.pick(held.clone())?;
        if goes_whole {
            fleet.remove(key);
            return Some(held);
        }
        held.retain(|it| *it == name);
        unit.items.remove(&name);
        (!unit.items.is_empty()).then_some(held)
    }

    pub fn flaw(&mut self) -> Flaw {
        (self.random).weighted(&[(Flaw::Syntax, 1), (Flaw::Refused, 1)])
    }

    /// Mostly one to which a move is promised to delete nothing.
    fn heir<'a>(&mut self, from: &Unit, fleet: &'a mut Fleet) -> Option<&'a mut Unit> {
        let is_any = self.random.percent(15);
        let can_inherit = |to: &&mut Unit| {
            let are_objects = [from, to].map(|it| it.sort.driver() != Driver::Terraform);
            let is_near = from.sole_view().is_some() && from.sole_view() == to.sole_view();
            to.key != from.key && are_objects == [true; 2] && (is_any || is_near)
        };
        self.random.pick(fleet.values_mut().filter(can_inherit))
    }

    fn number(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn unit(&mut self, sort: Sort) -> Unit {
        let prefix = match sort {
            Sort::Kustomization => "ks",
            Sort::Application => "app",
            Sort::ChartApplication => "chartapp",
            Sort::ReleaseApplication => "releaseapp",
            Sort::Release => "hr",
            Sort::RolledBackRelease => "rollback",
            Sort::Terraform => "tf",
            Sort::Workspace => "ws",
        };
        let key = format!("{prefix}-{}", self.number());
        let is_under_argo = sort.kind() == "Application" && self.random.percent(85);
        Unit {
            name: key.clone(),
            directory: key.clone(),
            key,
            sort,
            root: if is_under_argo {
                Root::Argo
            } else {
                Root::Flux
            },
            edition: self.number(),
            items: BTreeMap::from([self.plain_item(sort), self.plain_item(sort)]),
            flaw: None,
        }
    }

    fn plain_item(&mut self, sort: Sort) -> (String, Item) {
        let shape = match sort.driver() {
            Driver::Terraform => Shape::Cell,
            Driver::Objects | Driver::Helm => self.random.weighted(&[
                (Shape::ConfigMap, 3),
                (Shape::Secret, 3),
                (Shape::Service, 2),
                (Shape::Deployment, 1),
            ]),
        };
        self.item(shape)
    }

    fn item(&mut self, shape: Shape) -> (String, Item) {
        let value = self.number();
        let name = format!("{shape:?}-{value}").to_lowercase();
        (name, Item { shape, value })
    }
}
