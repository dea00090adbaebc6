//! The part of a pass that judges health, from the live view alone.

use std::ops::ControlFlow::{Break, Continue};

use manifest::ObjectId;
use tokio::time::Instant;

use super::pass::{Flow, Pass};
use crate::health::Health;
use crate::report::{Outcome, Phase, Stored, summarize};
use crate::unit::Wait;

/// Once passed, health is judged again only after a write or at the next full round. Otherwise
/// each scale-up would make the unit, and all that depend on it, flap.
#[derive(Default)]
pub struct HealthWait {
    passed: bool,
    since: Option<Instant>,
    /// The wait ran out before the restart, and does not begin again because of it.
    overdue: bool,
}

impl HealthWait {
    pub fn resuming(stored: &Stored) -> Self {
        Self {
            overdue: stored.failed_in == Some(Phase::Health),
            ..Self::default()
        }
    }

    /// A new render supersedes the wait for the old one.
    pub fn restart(&mut self) {
        *self = Self::default();
    }

    pub fn look_again(&mut self) {
        self.passed = false;
    }
}

pub type Unhealthy = Vec<(ObjectId, Health)>;

impl Pass<'_> {
    pub async fn await_health(&mut self, applied: &[ObjectId]) -> Flow<Outcome> {
        let unit = self.unit;
        let health_checked = match &unit.policy.wait {
            Wait::Nothing => false,
            Wait::Everything => !applied.is_empty(),
            Wait::Listed(checks) => !checks.is_empty(),
        };
        if self.memory.health.passed {
            return Continue(Outcome::Ready { health_checked });
        }
        let unhealthy = match &unit.policy.wait {
            Wait::Nothing => Vec::new(),
            Wait::Everything => self.unhealthy(applied.iter()),
            Wait::Listed(checks) => self.unhealthy_among_listed(checks).await?,
        };
        let wait = &mut self.memory.health;
        if unhealthy.is_empty() {
            *wait = HealthWait {
                passed: true,
                ..HealthWait::default()
            };
            return Continue(Outcome::Ready { health_checked });
        }
        let since = *wait.since.get_or_insert_with(Instant::now);
        let remaining = unit
            .policy
            .timeout
            .checked_sub(since.elapsed())
            .filter(|_| !wait.overdue);
        let (failed, objects) = (unhealthy.iter().any(is_failed), describe(&unhealthy));
        self.wake_after(remaining);
        Break(match remaining {
            _ if failed && unit.policy.fail_fast => {
                Outcome::Failed(Phase::Health, format!("health check failed: {objects}"))
            }
            Some(_) => Outcome::AwaitingHealth(format!("waiting for {objects}")),
            None => Outcome::Failed(
                Phase::Health,
                format!("health check failed: timeout waiting for {objects}"),
            ),
        })
    }

    async fn unhealthy_among_listed(
        &mut self,
        checks: &[(ObjectId, std::sync::Arc<str>)],
    ) -> Flow<Unhealthy> {
        let (mut ids, mut unhealthy) = (Vec::new(), Unhealthy::new());
        for (id, version) in checks {
            let why = match self.objects.track_any_version(id, version).await {
                Ok(Some(id)) => {
                    ids.push(id);
                    continue;
                }
                Ok(None) => "the cluster does not have its kind".to_owned(),
                Err(error) => error.to_string(),
            };
            // No watch can tell us when the kind arrives.
            self.wake_after(Some(std::time::Duration::from_secs(2)));
            unhealthy.push((id.clone(), Health::Progressing(why.into())));
        }
        if let Err(message) = self.objects.learn(ids.iter(), &self.api).await {
            return Break(self.fail_for_now(Phase::Health, message));
        }
        unhealthy.extend(self.unhealthy(ids.iter()));
        Continue(unhealthy)
    }

    /// An ancestor of a unit that syncs by operations may be waiting for that very unit.
    pub fn is_self_or_ancestor(&self, id: &ObjectId) -> bool {
        let unit = self.unit;
        let is_ancestor = || {
            (unit.syncing.is_some() && id.kind == unit.id.kind)
                && self.shared.graph.lock().has_ancestor(&unit.id, id)
        };
        unit.is_local() && (*id == unit.id || is_ancestor())
    }

    /// A unit that renders itself never waits for itself.
    pub fn unhealthy<'i>(&self, ids: impl Iterator<Item = &'i ObjectId>) -> Unhealthy {
        let health = |id: &ObjectId| {
            let health = self
                .objects
                .managed
                .get(id)
                .and_then(|managed| managed.tracked.health());
            health.unwrap_or_else(|| Health::Progressing("not seen yet".into()))
        };
        ids.filter(|id| !self.is_self_or_ancestor(id))
            .map(|id| (id, health(id)))
            .filter(|(_, health)| !health.is_ready())
            .map(|(id, health)| (id.clone(), health))
            .collect()
    }
}

pub fn is_failed((_, health): &(ObjectId, Health)) -> bool {
    matches!(health, Health::Failed(_))
}

/// Failed objects come first, so that a long list does not hide them.
pub fn describe(unhealthy: &Unhealthy) -> String {
    let mut sorted: Vec<_> = unhealthy.iter().collect();
    sorted.sort_by_key(|entry| !is_failed(entry));
    summarize(sorted.into_iter().map(|(id, health)| match health {
        Health::Failed(why) => format!("{id} (failed: {why})"),
        _ if health.message().is_empty() => id.to_string(),
        _ => format!("{id} ({})", health.message()),
    }))
}
