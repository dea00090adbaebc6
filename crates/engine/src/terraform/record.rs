//! What a unit knows of its workspace, for its dialect to show.
//!
//! The driver stores this itself, in a Secret, because a peer's CRD would drop it from the status.
//! A dialect therefore restores nothing. It holds no secret value.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    #[serde(skip)]
    pub running: Option<Stage>,
    /// The program of the last plan, such as `OpenTofu 1.11.5`.
    pub program: Option<String>,
    /// The last plan that was made, with changes or without.
    pub planned: Option<Planned>,
    /// A plan with changes that has not been applied.
    pub pending: Option<Plan>,
    /// The last apply that succeeded.
    pub applied: Option<Applied>,
    /// The last time that a plan had changes though its inputs had none.
    pub drift: Option<Drift>,
    /// A sensitive output has no value here.
    pub outputs: BTreeMap<String, Option<Value>>,
    /// The keys of the output Secret, once it is written.
    #[serde(skip)]
    pub written: Vec<String>,
    /// The first thousand managed resources in the state.
    pub resources: Vec<Resource>,
    /// The lock that stopped the last run.
    pub lock: Option<Lock>,
    /// Why the last run failed, if it did.
    pub failure: Option<Failure>,
    /// Runs that have failed in a row, with the same inputs.
    pub failures: u32,
    /// When an apply began that was stopped or killed. The next apply that succeeds, or plan
    /// with no changes, clears it.
    pub interrupted: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Init,
    Plan,
    Apply,
    Outputs,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Planned {
    pub at: Timestamp,
    pub revision: String,
    pub generation: i64,
    /// A keyed digest of the module and of all else that went in.
    pub inputs: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// 64 hex digits. It names content and inputs, and changes with each apply.
    pub id: String,
    /// The revision at which a plan first had this id.
    pub revision: String,
    pub counts: Counts,
    pub destroys_all: bool,
    pub corrects_drift: bool,
}

impl Plan {
    /// Such as `plan-main-3f9a1c07be`, with the branch or tag if the revision has one.
    pub fn name(&self) -> String {
        let digits = self.id.get(..10).unwrap_or(&self.id);
        match self.revision.rsplit_once('@') {
            Some((reference, _)) => format!("plan-{reference}-{digits}"),
            None => format!("plan-{digits}"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub create: u32,
    pub update: u32,
    pub replace: u32,
    pub delete: u32,
    /// Imports, moves, and resources that are forgotten: they change only the state.
    pub other: u32,
    pub outputs: u32,
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            (self.create, "to create"),
            (self.update, "to update"),
            (self.replace, "to replace"),
            (self.delete, "to destroy"),
            (self.other, "to import, move or forget"),
            (self.outputs, "to change among the outputs"),
        ];
        let parts = parts.iter().filter(|(count, _)| *count > 0);
        let parts: Vec<String> = parts.map(|(n, what)| format!("{n} {what}")).collect();
        match parts.is_empty() {
            true => f.write_str("no changes"),
            false => f.write_str(&parts.join(", ")),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    pub plan: Plan,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drift {
    pub at: Timestamp,
    /// The first hundred.
    pub addresses: Vec<String>,
    /// It has not been corrected yet.
    pub present: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resource {
    pub address: String,
    pub kind: String,
    pub name: String,
    /// Its `arn`, or else its `id`. Empty if that is sensitive.
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    pub id: String,
    pub holder: String,
    /// A run of ours took it and never gave it back.
    pub orphaned: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub stage: Stage,
    pub message: String,
}
