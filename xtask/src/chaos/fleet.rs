//! The model: what a commit wants, and what the manual promises about it. It uses none of hawser's code.

use std::collections::{BTreeMap, BTreeSet};

/// Holds the units, and Terraform's state.
pub const HOME: &str = "fleet";
/// Holds what the units deliver.
pub const TARGET: &str = "shop";
/// Every secret value begins with it.
pub const HUSH: &str = "hushhushword";

/// Units by their key, which outlasts a rename.
pub type Fleet = BTreeMap<String, Unit>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    /// Also the name of its release.
    pub key: String,
    pub name: String,
    pub directory: String,
    pub sort: Sort,
    pub root: Root,
    /// Gives its chart's version and its password.
    pub edition: u64,
    pub items: BTreeMap<String, Item>,
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Kustomization,
    Application,
    /// An Application whose source is a chart.
    ChartApplication,
    /// An Application that is a real release.
    ReleaseApplication,
    /// A HelmRelease that meets a failure with another upgrade.
    Release,
    /// A HelmRelease that meets a failure with a rollback.
    RolledBackRelease,
    Terraform,
    Workspace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Objects,
    Helm,
    Terraform,
}

/// The unit that makes the others. Each has its own view of the repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    Flux,
    Argo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// It does not render.
    Syntax,
    /// It renders, and the server or the program refuses it.
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item {
    pub shape: Shape,
    pub value: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    ConfigMap,
    Secret,
    Service,
    Deployment,
    Claim,
    /// A `terraform_data`.
    Cell,
    /// A `local_file`.
    File,
}

/// A deletion that the guard must keep back.
#[derive(Clone, Debug)]
pub struct Hold {
    /// As it was before the commit.
    pub unit: Unit,
    pub items: Vec<String>,
}

impl Sort {
    pub const ALL: [Self; 8] = [
        Self::Kustomization,
        Self::Application,
        Self::ChartApplication,
        Self::ReleaseApplication,
        Self::Release,
        Self::RolledBackRelease,
        Self::Terraform,
        Self::Workspace,
    ];

    pub fn kind(self) -> &'static str {
        match self {
            Self::Kustomization => "Kustomization",
            Self::Application | Self::ChartApplication | Self::ReleaseApplication => "Application",
            Self::Release | Self::RolledBackRelease => "HelmRelease",
            Self::Terraform => "Terraform",
            Self::Workspace => "Workspace",
        }
    }

    pub fn driver(self) -> Driver {
        match self {
            Self::Kustomization | Self::Application | Self::ChartApplication => Driver::Objects,
            Self::ReleaseApplication | Self::Release | Self::RolledBackRelease => Driver::Helm,
            Self::Terraform | Self::Workspace => Driver::Terraform,
        }
    }

    /// What it can deliver that the guard holds. A rollback that met a claim would wait for an approval.
    pub fn precious_shape(self) -> Option<Shape> {
        match self.driver() {
            _ if self == Self::RolledBackRelease => None,
            Driver::Objects | Driver::Helm => Some(Shape::Claim),
            Driver::Terraform => Some(Shape::File),
        }
    }
}

impl Shape {
    pub fn kind(self) -> &'static str {
        match self {
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
            Self::Service => "Service",
            Self::Deployment => "Deployment",
            Self::Claim => "PersistentVolumeClaim",
            Self::Cell => "terraform_data",
            Self::File => "local_file",
        }
    }

    pub fn is_precious(self) -> bool {
        matches!(self, Self::Claim | Self::File)
    }
}

impl Unit {
    pub fn password(&self) -> String {
        secret_value(self.edition)
    }

    /// The name of the `terraform_data` that has the password.
    pub fn password_cell(&self) -> Option<String> {
        (self.sort.driver() == Driver::Terraform).then(|| format!("{}-password", self.key))
    }

    /// The name of the Secret beside it, with its values or variables.
    pub fn inputs(&self) -> Option<String> {
        let has_some = !matches!(self.sort.kind(), "Kustomization" | "Application");
        has_some.then(|| format!("{}-inputs", self.key))
    }

    pub fn precious(&self) -> impl Iterator<Item = &String> {
        let items = self.items.iter();
        items.filter_map(|(name, item)| item.shape.is_precious().then_some(name))
    }

    /// The root whose view of Git tells both that the unit exists and what it wants.
    pub fn sole_view(&self) -> Option<Root> {
        match (self.sort, self.root) {
            (Sort::Kustomization | Sort::Release, Root::Flux) => Some(Root::Flux),
            (Sort::Application | Sort::ChartApplication, Root::Argo) => Some(Root::Argo),
            _ => None,
        }
    }

    /// Whether an object keeps its UID on its way from one to the other. Between sources and between
    /// charts it needs an annotation, and without one it is only promised to be there in the end.
    fn hands_over_to(&self, other: &Self) -> bool {
        let both_are_charts = self.sort == Sort::Release && other.sort == Sort::Release;
        self.key == other.key
            || self.sole_view().is_some()
                && self.sole_view() == other.sole_view()
                && !both_are_charts
    }
}

pub fn secret_value(number: u64) -> String {
    format!("{HUSH}{number}end")
}

pub fn is_precious(name: &str) -> bool {
    name.starts_with("claim-") || name.starts_with("file-")
}

/// All that a commit wants to exist. No two things have one name.
pub fn names(fleet: &Fleet) -> BTreeSet<String> {
    let of_unit = |unit: &Unit| {
        let own = [Some(unit.name.clone()), unit.inputs(), unit.password_cell()];
        Vec::from_iter(unit.items.keys().cloned().chain(own.into_iter().flatten()))
    };
    fleet.values().flat_map(of_unit).collect()
}

/// The items that may be deleted and made again, though each commit wants them, while the controller
/// sees these commits in any grouping. The cluster was equal to the first.
pub fn exposed(commits: &[&Fleet]) -> BTreeSet<String> {
    let mut owners: BTreeMap<&String, Vec<&Unit>> = BTreeMap::new();
    for unit in commits.iter().flat_map(|fleet| fleet.values()) {
        for name in unit.items.keys() {
            owners.entry(name).or_default().push(unit);
        }
    }
    let may_be_rolled_back = |name: &String, unit: &Unit| {
        let had_it = |earlier: &Unit| earlier.items.contains_key(name);
        unit.sort == Sort::RolledBackRelease && !commits[0].get(&unit.key).is_some_and(had_it)
    };
    owners.retain(|name, units| {
        let is_safe = |from: &&Unit| units.iter().all(|to| from.hands_over_to(to));
        !units.iter().all(is_safe) || units.iter().any(|unit| may_be_rolled_back(name, unit))
    });
    owners.into_keys().cloned().collect()
}
