//! Lowers the fields that each of Flux's kinds of unit has.

use std::sync::Arc;

use api::flux::{Dependency, HealthCheckExpression, IgnoreRule};
use engine::{Conventions, Gate, Ignore, Policy, Stall, Unit, Work};
use manifest::ObjectId;
use serde::Serialize;
use serde_json::{Value, json};

use super::rules;
use crate::flux::Settings;
use crate::spec::filled;
use crate::units::bare;

pub struct Common<'a> {
    pub id: &'a ObjectId,
    pub object: &'a Value,
    pub conventions: &'a Arc<Conventions>,
    pub settings: &'a Settings,
    /// The keys of the labels for its name and its namespace.
    pub owner_keys: [&'static str; 2],
    pub depends_on: &'a [Dependency],
    pub health_checks: &'a [HealthCheckExpression],
    pub ignore: &'a [IgnoreRule],
    pub service_account: &'a Option<String>,
    pub suspended: bool,
    pub stall: Option<Stall>,
}

pub fn values(entries: &[impl Serialize]) -> Vec<Value> {
    entries.iter().map(|entry| json!(entry)).collect()
}

impl Common<'_> {
    pub fn unit(self, source: ObjectId, work: Work, policy: Policy) -> Unit {
        let Self { id, object, .. } = self;
        let bare = bare(id, object, self.conventions, work);
        let mut needs: Vec<ObjectId> = (self.depends_on.iter())
            .map(|other| {
                let namespace = filled(&other.namespace).unwrap_or(&id.namespace);
                ObjectId::new(id.kind.clone(), namespace, &other.name)
            })
            .collect();
        let expressions = rules::health_rules(self.health_checks)
            .and_then(|rules| Ok((rules, self.gates(&needs)?)));
        let is_overridden = self.settings.impersonates && filled(self.service_account).is_some();
        let overridden = is_overridden.then(|| {
            let message = "cannot act as spec.serviceAccountName, because the controller's kubeconfig \
                           impersonates someone already; give it one with no `as`";
            Stall::new("AccessDenied", message).with_unknown_target(true)
        });
        let stall = (overridden.or(self.stall))
            .or(expressions
                .as_ref()
                .err()
                .map(|cause| Stall::new("InvalidCELExpression", cause)))
            .or(bare.stall);
        let (health_rules, gates) = expressions.unwrap_or_default();
        needs.extend(bare.needs);
        let ignore = self.ignore.iter().map(|rule| Ignore {
            pointers: rule.paths.clone(),
            target: json!(rule.target.clone().unwrap_or_default()),
        });
        let owner = self.owner_keys.iter().zip([&id.name, &id.namespace]);
        Unit {
            owner_labels: owner
                .map(|(key, value)| ((*key).to_owned(), value.to_string()))
                .collect(),
            source,
            acting_as: filled(self.service_account)
                .map(|name| format!("system:serviceaccount:{}:{name}", id.namespace).into()),
            needs,
            gates,
            ignore: ignore.collect(),
            policy: Policy {
                health_rules,
                ..policy
            },
            suspended: self.suspended,
            stall,
            ..bare
        }
    }

    fn gates(&self, needs: &[ObjectId]) -> Result<Vec<Gate>, String> {
        let mut gates = Vec::new();
        for (index, (dependency, unit)) in self.depends_on.iter().zip(needs).enumerate() {
            if let Some(text) = filled(&dependency.ready_expr) {
                let rule = rules::ready_rule(text, self.object)
                    .map_err(|cause| format!("spec.dependsOn[{index}].readyExpr: {cause}"))?;
                gates.push(Gate {
                    unit: unit.clone(),
                    rule,
                    replaces_readiness: !self.settings.additive_ready_expr,
                });
            }
        }
        Ok(gates)
    }
}

/// The warnings whose old field is set.
pub fn warnings(old_fields: &[(bool, &str)]) -> Vec<String> {
    let set = old_fields.iter().filter(|(set, _)| *set);
    set.map(|(_, warning)| (*warning).to_owned()).collect()
}
