//! The part of a pass that asks whether the unit's dependencies let it apply.

use std::ops::ControlFlow::{Break, Continue};

use super::pass::{Flow, Pass};
use crate::cluster::ApiError;
use crate::graph::Needs;
use crate::health::Health;
use crate::report::Outcome;
use crate::unit::Gate;

impl Pass<'_> {
    /// Once met, they are asked again only for a new revision or spec, or in a full round.
    pub async fn needs(&mut self, revision: &str) -> Needs {
        if self.memory.needs_met_for == Some(self.basis) && !self.memory.full_round {
            return Needs::Met;
        }
        let unit = self.unit;
        self.memory
            .gates
            .retain(|id, _| unit.gates.iter().any(|gate| gate.unit == *id));
        for gate in &unit.gates {
            let name = format!("dependency '{}/{}'", gate.unit.namespace, gate.unit.name);
            match self.judge(gate).await {
                Ok(Some(health)) if health.is_ready() => {}
                Ok(Some(health)) => {
                    return Needs::Unmet(format!("{name} {}", health.message()));
                }
                Ok(None) => return Needs::Unsettled,
                Err(error) => {
                    self.retry_soon();
                    return Needs::Unmet(format!("cannot read {name}: {error}"));
                }
            }
        }
        self.shared.graph.lock().needs(unit, revision)
    }

    async fn judge(&mut self, gate: &Gate) -> Result<Option<Health>, ApiError> {
        if !self.memory.gates.contains_key(&gate.unit)
            && let Some(resource) = self
                .shared
                .local
                .discovery
                .at_any_version(&gate.unit.kind, "v1")
                .await?
        {
            let tracked = self
                .shared
                .local
                .live
                .track(&resource, &gate.unit, self.waker);
            self.memory.gates.insert(gate.unit.clone(), tracked);
        }
        let Some(tracked) = self.memory.gates.get_mut(&gate.unit) else {
            return Ok(Some(Health::Progressing("not found".into())));
        };
        tracked.judge_by(Some(&gate.rule));
        tracked.learn(&self.shared.api).await?;
        Ok(tracked.health())
    }

    pub fn require(&mut self, needs: Needs) -> Flow {
        match needs {
            Needs::Met => {
                self.memory.needs_met_for = Some(self.basis);
                Continue(())
            }
            Needs::Unsettled => Break(Outcome::Pending),
            Needs::Unmet(message) => Break(Outcome::AwaitingDependency(message)),
        }
    }
}
