//! What `managementPolicies` and `deletionPolicy` let us do, by Crossplane's rules.

use api::terraform::WorkspaceSpec;
use engine::Stall;

use crate::terraform::shared::invalid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowed {
    pub anything: bool,
    pub create: bool,
    pub update: bool,
    pub delete: bool,
}

pub fn allowed(spec: &WorkspaceSpec) -> Result<Allowed, Stall> {
    let all = ["*".to_owned()];
    let policies = spec.management_policies.as_deref().unwrap_or(&all);
    let has = |action: &str| policies.iter().any(|policy| policy == action);
    let is_default = has("*");
    let known = ["Observe", "Create", "Update", "Delete", "LateInitialize"];
    let is_supported = if is_default {
        policies.iter().all(|policy| policy == "*")
    } else {
        let deletes_what_it_changes = has("Delete") && (has("Update") || has("LateInitialize"));
        policies.iter().all(|policy| known.contains(&&**policy))
            && (has("Observe") || policies.is_empty())
            && (has("Create") || !deletes_what_it_changes)
    };
    if !is_supported {
        return Err(invalid(format!(
            "spec.managementPolicies is [{}], which Crossplane does not support; write * alone, \
             or Observe with other actions",
            policies.join(", ")
        )));
    }
    let orphans = match spec.deletion_policy.as_deref() {
        None | Some("Delete") => false,
        Some("Orphan") => true,
        Some(other) => {
            return Err(invalid(format!(
                "spec.deletionPolicy is '{other}'; write Delete or Orphan"
            )));
        }
    };
    Ok(Allowed {
        anything: !policies.is_empty(),
        create: is_default || has("Create"),
        update: is_default || has("Update"),
        // Whichever field is not at its default wins, and `managementPolicies` if neither is.
        delete: if is_default { !orphans } else { has("Delete") },
    })
}
