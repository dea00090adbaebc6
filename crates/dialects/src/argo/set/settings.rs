//! What argocd-cmd-params-cm says about all sets.

use api::argo::{ApplicationSetSpec, PreservedFields};

use crate::argo::config::Config;

const PREFIX: &str = "applicationsetcontroller";

/// What a set may do to its Applications beyond creating them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    pub updates: bool,
    pub deletes: bool,
}

impl Policy {
    /// A policy for all sets wins over a set's own, unless it says otherwise.
    pub fn of(spec: &ApplicationSetSpec, config: &Config) -> Result<Self, String> {
        let own = spec
            .sync_policy
            .as_ref()
            .map_or("", |it| &it.applications_sync);
        let common = get(config, "policy");
        let may_override = common.is_empty() || get(config, "enable.policy.override") == "true";
        let (word, place) = match may_override && !own.is_empty() {
            true => (own, "spec.syncPolicy.applicationsSync".to_owned()),
            false => (common, format!("argocd-cmd-params-cm: {PREFIX}.policy")),
        };
        let (updates, deletes) = match word {
            "" | "sync" => (true, true),
            "create-update" => (true, false),
            "create-delete" => (false, true),
            "create-only" => (false, false),
            _ => {
                let words = "sync, create-only, create-update or create-delete";
                return Err(format!("{place} is {word:?}, and must be {words}"));
            }
        };
        Ok(Self { updates, deletes })
    }
}

/// The set's own, and those of all sets.
pub fn preserved_fields(spec: &ApplicationSetSpec, config: &Config) -> PreservedFields {
    let listed = |field: &str| {
        let keys = get(config, &format!("global.preserved.{field}")).split(',');
        keys.map(|key| key.trim().to_owned())
    };
    let mut fields = spec.preserved_fields.clone().unwrap_or_default();
    fields.annotations.extend(listed("annotations"));
    fields.labels.extend(listed("labels"));
    fields
}

pub fn globs_as_a_shell(config: &Config) -> bool {
    get(config, "enable.new.git.file.globbing") == "true"
}

/// Why no set may write. Whoever asks for a dry run must not get a real one.
pub fn refusal(config: &Config) -> Option<String> {
    let dry_run = (get(config, "dryrun") == "true").then(|| {
        format!("argocd-cmd-params-cm: this version of hawser does not support {PREFIX}.dryrun")
    });
    config.fault.clone().or(dry_run)
}

fn get<'a>(config: &'a Config, key: &str) -> &'a str {
    let value = config.parameters.get(&format!("{PREFIX}.{key}"));
    value.map_or("", |it| it.trim())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_policy_for_all_sets_wins_unless_it_may_be_overridden() {
        for (own, common, may_override, want) in [
            ("", "", "", Some((true, true))),
            ("create-only", "", "", Some((false, false))),
            ("sync", "create-update", "", Some((true, false))),
            (
                "create-delete",
                "create-update",
                "true",
                Some((false, true)),
            ),
            ("", "create-update", "true", Some((true, false))),
            ("create", "", "", None),
        ] {
            let spec = from_value(json!({"syncPolicy": {"applicationsSync": own}})).unwrap();
            let mut config = Config::default();
            for (key, value) in [("policy", common), ("enable.policy.override", may_override)] {
                (config.parameters).insert(format!("{PREFIX}.{key}"), value.to_owned());
            }
            let got = Policy::of(&spec, &config).map(|it| (it.updates, it.deletes));
            assert_eq!(got.ok(), want, "{own} {common} {may_override}");
        }
    }
}
