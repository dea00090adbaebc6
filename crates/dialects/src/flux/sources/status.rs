//! Turns the result of a fetch into a source's status and event. No client.

use api::Condition;
use api::condition::{PAUSED, READY, RECONCILING, STALLED, WARNING};
use api::flux::Artifact;
use api::flux::names::SOURCE_GROUP;
use engine::{Pause, summarize};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Fetched, Problem, Produced, SOURCE_VERIFIED, SUCCEEDED};
use crate::conditions::{Conditions, Truth, find};
use crate::writer::Event;

const ARTIFACT_IN_STORAGE: &str = "ArtifactInStorage";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(skip_serializing_if = "is_zero")]
    pub observed_generation: i64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handled_reconcile_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact: Option<Artifact>,
    /// Those of the kind.
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

fn is_zero(number: &i64) -> bool {
    *number == 0
}

impl Status {
    pub fn stored(&self, generation: i64, fetched: &Fetched, artifact: &Artifact) -> Self {
        let mut conditions = Conditions::after(&self.conditions, generation);
        for type_ in [READY, ARTIFACT_IN_STORAGE] {
            conditions.set(type_, Truth::True, fetched.reason, &fetched.message);
        }
        if let Some(message) = &fetched.verified {
            conditions.set(SOURCE_VERIFIED, Truth::True, SUCCEEDED, message);
        }
        if !fetched.warnings.is_empty() {
            conditions.set(WARNING, Truth::True, WARNING, &summarize(&fetched.warnings));
        }
        let mut artifact = artifact.clone();
        if let Some(known) = &self.artifact
            && (&known.revision, &known.digest) == (&artifact.revision, &artifact.digest)
        {
            // After a restart it is described afresh, and must not look like a new one.
            artifact.last_update_time = known.last_update_time.clone();
        }
        Self {
            observed_generation: generation,
            conditions: conditions.list,
            last_handled_reconcile_at: self.last_handled_reconcile_at.clone(),
            artifact: Some(artifact),
            fields: self.fields_with(&fetched.fields),
        }
    }

    pub fn produced(&self, generation: i64, produced: &Produced) -> Self {
        let mut conditions = Conditions::after(&self.conditions, generation);
        conditions.set(READY, Truth::True, produced.reason, &produced.message);
        Self {
            observed_generation: generation,
            conditions: conditions.list,
            fields: self.fields_with(&produced.fields),
            ..self.clone()
        }
    }

    fn fields_with(&self, changes: &Value) -> Map<String, Value> {
        let mut fields = self.fields.clone();
        for (name, value) in changes.as_object().into_iter().flatten() {
            match value {
                Value::Null | Value::Bool(false) => fields.remove(name),
                Value::Array(items) if items.is_empty() => fields.remove(name),
                _ => fields.insert(name.clone(), keeping_times(value, self.fields.get(name))),
            };
        }
        fields
    }

    pub fn failed(&self, generation: i64, problem: &Problem) -> Self {
        let Problem {
            reason,
            message,
            condition,
            ..
        } = problem;
        let mut status = self.clone();
        let mut conditions = Conditions::after(&self.conditions, generation);
        if problem.stalls {
            status.observed_generation = generation;
        } else {
            conditions.set(
                RECONCILING,
                Truth::True,
                "ProgressingWithRetry",
                "trying again",
            );
        }
        conditions.set(READY, Truth::False, reason, message);
        if problem.stalls && *condition != STALLED {
            conditions.set(STALLED, Truth::True, reason, message);
        }
        let truth = match *condition {
            SOURCE_VERIFIED => Truth::False,
            _ => Truth::True,
        };
        conditions.set(condition, truth, reason, message);
        if let Some(message) = problem
            .outdated
            .as_ref()
            .filter(|_| self.artifact.is_some())
        {
            conditions.set("ArtifactOutdated", Truth::True, "NewRevision", message);
        }
        conditions.keep(|type_| type_ == ARTIFACT_IN_STORAGE);
        if let Some((name, value)) = problem.field.as_deref() {
            status
                .fields
                .insert((*name).to_owned(), value.as_str().into());
        }
        status.conditions = conditions.list;
        status
    }

    pub fn suspended(&self, generation: i64, pause: Option<Pause>) -> Self {
        let mut status = self.clone();
        let mut conditions = Conditions::after(&self.conditions, generation);
        conditions.keep(|type_| type_ != PAUSED);
        if let Some(pause) = pause {
            conditions.set(PAUSED, Truth::True, PAUSED, &format!("suspended {pause}"));
        }
        if self.ready().is_some_and(|ready| ready.status == "True") {
            status.observed_generation = generation;
        }
        status.conditions = conditions.list;
        status
    }

    /// What to announce on the way from this status to `next`.
    pub fn event(&self, next: &Self, result: Result<&Fetched, &Problem>) -> Option<Event> {
        let message = &next.ready()?.message;
        let is_news = self.ready().is_none_or(|ready| ready.message != *message);
        let fetched = match result {
            Ok(fetched) => fetched,
            Err(problem) => {
                return is_news.then(|| Event {
                    warning: true,
                    reason: problem.reason.to_owned(),
                    message: message.clone(),
                    annotations: Value::Null,
                });
            }
        };
        let artifact = next.artifact.as_ref()?;
        let known = self.artifact.as_ref();
        let has_new_digest = known.is_none_or(|known| known.digest != artifact.digest);
        let (reason, message) = match &fetched.event {
            Some((reason, message)) if has_new_digest => (*reason, message),
            _ if !is_news => return None,
            Some((_, message)) => (SUCCEEDED, message),
            None if known == Some(artifact) => (SUCCEEDED, message),
            None => ("NewArtifact", message),
        };
        Some(Event {
            warning: false,
            reason: reason.to_owned(),
            message: message.clone(),
            annotations: json!({
                format!("{SOURCE_GROUP}/revision"): artifact.revision,
                format!("{SOURCE_GROUP}/digest"): artifact.digest,
            }),
        })
    }

    fn ready(&self) -> Option<&Condition> {
        find(&self.conditions, READY)
    }
}

/// In a list of artifacts, those that were there before keep their time.
fn keeping_times(value: &Value, before: Option<&Value>) -> Value {
    let mut value = value.clone();
    for item in value.as_array_mut().into_iter().flatten() {
        let mut known = before.and_then(Value::as_array).into_iter().flatten();
        let same =
            known.find(|k| k["revision"] == item["revision"] && k["digest"] == item["digest"]);
        if let Some((now, then)) =
            (item.get_mut("lastUpdateTime")).zip(same.and_then(|same| same.get("lastUpdateTime")))
        {
            now.clone_from(then);
        }
    }
    value
}
