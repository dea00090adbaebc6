//! A set's status, in Argo CD's words.

use api::argo::names::GROUP;
use api::argo::{ApplicationSetStatus, RolloutStatus, SetCondition};
use serde_json::{Value, json};

use super::members::{ByName, Member};
use super::rollout;

pub const GENERATION_ERROR: &str = "ApplicationGenerationFromParamsError";
pub const RENDER_ERROR: &str = "RenderTemplateParamsError";
pub const VALIDATION_ERROR: &str = "ApplicationValidationError";
pub const CREATE_ERROR: &str = "CreateApplicationError";
pub const UPDATE_ERROR: &str = "UpdateApplicationError";
pub const DELETE_ERROR: &str = "DeleteApplicationError";
/// Ours: Argo CD would delete every Application.
pub const EMPTY_RESULT: &str = "EmptyResult";

const ERROR: &str = "ErrorOccurred";
/// More would not fit into one object.
const MAX_RESOURCES: usize = 5000;
const MAX_MESSAGE: usize = 4000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: &'static str,
    pub message: String,
}

impl Failure {
    pub fn new(reason: &'static str, message: impl AsRef<str>) -> Self {
        let message = message.as_ref().chars().take(MAX_MESSAGE).collect();
        Self { reason, message }
    }

    /// The first, with a count of the others.
    pub fn summary(failures: Vec<Self>) -> Option<Self> {
        let more = failures.len().checked_sub(1)?;
        let mut first = failures
            .into_iter()
            .min_by(|a, b| a.message.cmp(&b.message))?;
        if more > 0 {
            first.message += &format!(" (and {more} more)");
        }
        Some(first)
    }
}

pub fn status(
    before: &ApplicationSetStatus,
    failure: Option<&Failure>,
    rollout: Option<Vec<RolloutStatus>>,
    namespace: &str,
    members: &ByName,
) -> ApplicationSetStatus {
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let condition = |type_: &str, is_true: bool, reason: &str, message: &str| {
        let made = |time: &String| SetCondition {
            type_: type_.to_owned(),
            status: if is_true { "True" } else { "False" }.to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            last_transition_time: time.clone(),
        };
        let same = (before.conditions.iter()).find(|it| **it == made(&it.last_transition_time));
        same.cloned().unwrap_or_else(|| made(&now))
    };
    let (reason, message) = match failure {
        Some(failure) => (failure.reason, &*failure.message),
        None => (
            "ApplicationSetUpToDate",
            "all Applications are as generated",
        ),
    };
    let is_well = failure.is_none();
    let mut conditions = vec![
        condition(ERROR, !is_well, reason, message),
        match [GENERATION_ERROR, RENDER_ERROR].contains(&reason) {
            true => condition("ParametersGenerated", false, ERROR, message),
            false => condition(
                "ParametersGenerated",
                true,
                "ParametersGenerated",
                "every generator has run",
            ),
        },
        condition(
            "ResourcesUpToDate",
            is_well,
            if is_well { reason } else { ERROR },
            message,
        ),
    ];
    let mut health =
        json!({"status": if is_well { "Healthy" } else { "Degraded" }, "message": message});
    if let Some(entries) = &rollout {
        let step = rollout::step_under_way(entries);
        let (reason, message) = match step {
            Some(step) => (
                "ApplicationSetModified",
                format!("step {step} is rolling out"),
            ),
            None => (
                "ApplicationSetRolloutComplete",
                "the rollout is complete".to_owned(),
            ),
        };
        conditions.push(condition(
            "RolloutProgressing",
            step.is_some(),
            reason,
            &message,
        ));
        if is_well && step.is_some() {
            health = json!({"status": "Progressing", "message": message});
        }
    }
    let resources = members.iter().take(MAX_RESOURCES);
    ApplicationSetStatus {
        conditions,
        application_status: rollout.unwrap_or_default(),
        resources: (resources.map(|(name, it)| resource(namespace, name, it))).collect(),
        resources_count: members.len() as i64,
        health: Some(health),
    }
}

fn resource(namespace: &str, name: &str, member: &Member) -> Value {
    let mut entry = json!({
        "group": GROUP, "version": "v1alpha1", "kind": "Application",
        "namespace": namespace, "name": name, "health": {},
    });
    if !member.sync.is_empty() {
        entry["status"] = member.sync.as_str().into();
    }
    if !member.health.is_empty() {
        entry["health"]["status"] = member.health.as_str().into();
    }
    entry
}

/// A merge patch that leaves nothing of an earlier status.
pub fn patch(status: &ApplicationSetStatus) -> Value {
    let mut fields = json!({"applicationStatus": null, "resources": null, "resourcesCount": null});
    manifest::values::merge(&mut fields, &json!(status));
    json!({"status": fields})
}
