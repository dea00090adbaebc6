//! A Terraform workspace as a unit wants it, in no dialect's words.
//!
//! The rest comes from the `Unit`: `policy.interval` is the time between drift checks,
//! `policy.timeout` the deadline of one run, `policy.retry_interval` the longest wait after a
//! failure, and any `policy.teardown` but `Orphan` destroys on deletion. A unit whose module is not
//! in a source names itself as its `source`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use manifest::{Digest, ObjectId};
use render::ConfigData;
use serde_json::{Map, Value};

#[derive(Clone, Default, PartialEq)]
pub struct Workspace {
    pub module: Module,
    /// The root module's directory within `module`. Empty is the top.
    pub path: String,
    /// Written over the module's own files, in order.
    pub files: Vec<File>,
    /// Names that stall the unit if the root module of its source has them, each with the message.
    pub refused_files: Vec<(String, String)>,
    /// Merged in order into `generated.auto.tfvars.json`.
    pub values: Vec<Values>,
    /// As on the command line: they win over `values`, and the later over the earlier.
    pub variables: Vec<Variable>,
    /// All that the program gets, besides `PATH`, proxies and what the driver sets. The last wins.
    pub environment: Vec<Pairs>,
    /// In place of the operator's CLI configuration.
    pub cli_config: Option<CliConfig>,
    /// Another resource that the dialect has made this from. A parent prunes it after the destroy.
    pub rests_on: Option<ObjectId>,
    pub state: State,
    pub program: Program,
    pub arguments: Arguments,
    pub targets: Vec<String>,
    /// Plans the destruction of everything, while the unit stays.
    pub destroy: bool,
    pub mode: Mode,
    pub limits: Limits,
    /// No plan is made while the inputs stay the same, unless one is waiting or requested.
    pub ignores_drift: bool,
    /// Providers are not taken from the shared cache.
    pub private_providers: bool,
    /// How often a failed run is tried again before something must change. `None` is for ever.
    pub retries: Option<u32>,
    pub outputs: Option<OutputSecret>,
    /// A ConfigMap that gets the masked text of each plan with changes, under the key `tfplan`.
    pub plan_text: Option<ObjectId>,
    /// A Secret that gets what `show -json` prints of it, gzipped, under the same key.
    pub plan_json: Option<ObjectId>,
    /// Must answer after each apply for the unit to be ready.
    pub probes: Vec<Probe>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Module {
    /// The tree of the unit's source.
    #[default]
    Source,
    /// Nothing but `files`.
    Inline,
    Remote {
        /// As in a module block's `source`.
        address: String,
        /// Fetched again for each drift check, and not only when the address changes.
        follows: bool,
    },
}

/// Some bytes, which count as secret if they come from a Secret.
#[derive(Clone, PartialEq)]
pub enum Text {
    Literal(String),
    Key {
        /// A Secret or a ConfigMap. A change to it makes a new plan.
        object: ObjectId,
        key: String,
        /// If it is missing, whatever holds this text is left out.
        optional: bool,
    },
    Derived(Derived),
}

/// A text that the dialect makes of several Secrets or ConfigMaps, all of which must exist.
///
/// One that reads none is a credential of the controller's own. It is secret, is made anew for
/// each run, and may be renewed without voiding a plan.
#[derive(Clone)]
pub struct Derived {
    /// Equal for those that make the same of the same.
    pub id: Digest,
    pub reads: Vec<ObjectId>,
    /// Gets the data of `reads`, in order.
    pub make: Arc<Derive>,
}

pub type Derive = dyn Fn(&[Arc<ConfigData>]) -> Result<String, String> + Send + Sync;

impl PartialEq for Derived {
    fn eq(&self, other: &Self) -> bool {
        (self.id, &self.reads) == (other.id, &other.reads)
    }
}

/// Names with a text each.
#[derive(Clone, PartialEq)]
pub enum Pairs {
    One(String, Text),
    Keys {
        /// A Secret or a ConfigMap.
        object: ObjectId,
        /// Each key with the name that it gets. `None` is all keys, under their own names.
        keys: Option<Vec<(String, String)>>,
        /// Put before each name.
        prefix: String,
        optional: bool,
    },
}

#[derive(Clone, PartialEq)]
pub struct File {
    pub place: Place,
    /// Relative to `place`, which it cannot leave.
    pub path: String,
    pub text: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The top of the module.
    Top,
    /// The root module's directory.
    Root,
    /// The run's home directory. Git uses a `.git-credentials` there.
    Home,
}

#[derive(Clone, PartialEq)]
pub enum Values {
    Literal(Map<String, Value>),
    /// Each is a string.
    Strings(Pairs),
    /// A JSON object.
    Json(Text),
}

#[derive(Clone, PartialEq)]
pub enum Variable {
    /// As `-var`: the value is parsed if the variable's type is not primitive.
    Assigned {
        name: String,
        value: String,
    },
    File {
        text: Text,
        json: bool,
    },
    /// A file of the module, relative to the root module.
    Path(String),
}

#[derive(Clone, PartialEq)]
pub enum CliConfig {
    Text(Text),
    /// The one key of this Secret.
    OnlyKeyOf(ObjectId),
}

#[derive(Clone, Default, PartialEq)]
pub struct State {
    /// Terraform's name for the workspace. Empty is `default`.
    pub workspace: String,
    /// With no backend given, state is the Secret `tfstate-<workspace>-<suffix>`.
    pub suffix: String,
    /// Of that Secret. Empty is the namespace of the unit's records.
    pub namespace: String,
    pub labels: BTreeMap<String, String>,
    /// That Secret is used even if the module has a backend. To put another backend in the
    /// module's place, leave this off and add a file `backend_override.tf`.
    pub overrides_module: bool,
    /// A `kubernetes` backend of the user's may name another namespace than the unit's.
    pub any_namespace: bool,
    /// It may name one of these in any case.
    pub other_namespaces: Vec<String>,
    /// As `-backend-config`, in order.
    pub settings: Vec<Setting>,
    /// Someone has applied the workspace before us, so an empty state is a lost one.
    pub expected: bool,
    /// The id of a lock that the user asks to have broken.
    pub unlock: Option<String>,
    /// After destroying on deletion, the workspace and its empty state go too.
    pub removes_workspace: bool,
}

#[derive(Clone, PartialEq)]
pub enum Setting {
    File(Text),
    Strings(Pairs),
}

/// What the user has pinned. The module's own pins are honoured as well.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    pub distribution: Option<Distribution>,
    /// A version, or a constraint as in `required_version`.
    pub version: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    OpenTofu,
    Terraform,
}

/// The user's own options, such as `-parallelism=3`, `-lock-timeout=1m` or `-upgrade`. The driver
/// stalls the unit on one that it does not allow.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Arguments {
    pub init: Vec<String>,
    pub plan: Vec<String>,
    pub apply: Vec<String>,
    pub destroy: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Applies whatever the guard allows.
    #[default]
    Automatic,
    /// Each plan waits for an approval. The destroy on deletion waits only for the guard.
    Manual(Option<Consent>),
    /// Nothing is applied, or destroyed on deletion. Dependants wait while a plan is pending.
    PlanOnly,
    /// Only reports drift, and is not ready while there is some.
    DriftOnly,
}

/// The spec itself approves one plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Consent {
    /// A plan's [name](super::Plan::name). Its mere beginning could fit other plans too, so those
    /// that it fits need no approval of their own, and still wait for the guard.
    pub prefix: String,
    /// For the history, such as `spec.approvePlan`.
    pub by: String,
}

/// What may not be done to the workspace as a whole. Such a plan is reported and not applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// An apply while the state has neither resources nor outputs.
    pub no_create: bool,
    /// Any other apply.
    pub no_update: bool,
}

/// The Secret that gets the outputs. A string is written as it is, and any other value as JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputSecret {
    pub id: ObjectId,
    pub secret_type: &'static str,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// Each output with its key. Empty is all outputs, under their own names.
    pub keys: Vec<(String, String)>,
    /// The type of a value that is no string goes under its key with this ending.
    pub type_suffix: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    pub name: String,
    /// Sends a GET to a URL. Otherwise it connects to `host:port`.
    pub http: bool,
    pub target: Vec<Piece>,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Literal(String),
    /// A key of the output Secret.
    Output(String),
}
