//! How an Application reads the annotations of its objects, Argo's own and Helm's.

use std::sync::Arc;

use engine::Marks;
use engine::sync::{HookPhase, HookRules, Retention, Role, Treatment, Wishes};
use manifest::{Digest, Hasher, ObjectId};
use serde_json::Value;

use super::filter::Filter;
use super::options::{Options, retention};
use super::tracking::Tracking;
use crate::argo::conventions::SYNC_OPTIONS;
use crate::argo::health::HOOK_FINALIZER;
use crate::argo::ignore::Rules;
use crate::argo::project::Limits;

const HOOK: &str = "argocd.argoproj.io/hook";
const HELM_HOOK: &str = "helm.sh/hook";

#[derive(Default)]
pub struct Handling {
    pub tracking: Tracking,
    pub limits: Limits,
    pub filter: Filter,
    pub ignored: Option<Rules>,
    /// The Application's, for an object that does not give the option itself.
    pub options: String,
    /// The namespaces, as manifests may spell them, in which hawser stands in for Argo CD.
    pub own_namespaces: Vec<Arc<str>>,
}

impl Treatment for Handling {
    fn id(&self) -> Digest {
        let mut digest = Hasher::default();
        self.tracking.add_to(&mut digest);
        self.filter.add_to(&mut digest);
        digest.part(self.ignored.as_ref().map(Rules::digest).unwrap_or_default());
        digest.finish()
    }

    fn sign(&self, id: &ObjectId, manifest: &mut Value) {
        self.tracking.sign(id, manifest);
    }

    fn owns(&self, id: &ObjectId, marks: &Marks) -> bool {
        self.tracking.owns(id, marks)
    }

    fn wishes(&self, marks: &Marks) -> Wishes {
        let own = Options(marks.annotation(SYNC_OPTIONS).unwrap_or_default());
        let option = |name: &str| own.get(name).or(Options(&self.options).get(name));
        let has = |name: &str| option(name) == Some("true");
        let number = |key: &str| marks.annotation(key)?.parse().ok();
        Wishes {
            role: role(marks),
            wave: (number("argocd.argoproj.io/sync-wave"))
                .or(number("helm.sh/hook-weight"))
                .unwrap_or_default(),
            on_prune: retention(option("Prune")),
            on_teardown: match marks.annotation("helm.sh/resource-policy") {
                Some("keep") => Retention::Keep,
                _ => retention(option("Delete")),
            },
            goes_last: has("PruneLast"),
            recreates: has("Force") && has("Replace"),
            may_linger: words(marks, "argocd.argoproj.io/compare-options")
                .any(|it| it == "IgnoreExtraneous"),
            hides_health: marks.annotation("argocd.argoproj.io/ignore-healthcheck") == Some("true"),
        }
    }

    fn hook_finalizer(&self) -> &'static str {
        HOOK_FINALIZER
    }

    fn excludes(&self, id: &ObjectId) -> Option<&'static str> {
        // Once it ran, we would leave every Application to it.
        let is_peer = &*id.kind.group == "apps"
            && ["-application-controller", "-applicationset-controller"]
                .iter()
                .any(|it| id.name.ends_with(it))
            && self.own_namespaces.contains(&id.namespace);
        match is_peer {
            true => Some("not applied, because hawser takes its place"),
            false => self.filter.excludes(&id.kind).then_some(EXCLUDED),
        }
    }

    fn forbids(&self, id: &ObjectId) -> Option<String> {
        self.limits.forbids(id)
    }

    fn ignores_some_of(&self, id: &ObjectId) -> bool {
        self.ignored.as_ref().is_some_and(|rules| rules.covers(id))
    }

    fn ignored(&self, id: &ObjectId, desired: &Value, live: &Value) -> Vec<String> {
        let rules = self.ignored.as_ref();
        rules
            .map(|it| it.pointers(id, desired, live))
            .unwrap_or_default()
    }
}

pub const EXCLUDED: &str = "the settings exclude its kind";

fn words<'a>(marks: &'a Marks, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    marks
        .annotation(key)
        .unwrap_or_default()
        .split(',')
        .map(str::trim)
}

fn role(marks: &Marks) -> Role {
    let is_helm_s = marks
        .annotation(HELM_HOOK)
        .is_some_and(|it| it != "crd-install");
    if marks.annotation(HOOK).is_none() && !is_helm_s {
        return Role::Object;
    }
    let mut phases: Vec<HookPhase> = words(marks, HOOK).filter_map(HookPhase::parse).collect();
    if phases.is_empty() && words(marks, HOOK).all(|it| it != "Skip") {
        phases.extend(words(marks, HELM_HOOK).filter_map(|word| match word {
            "pre-install" | "pre-upgrade" => Some(HookPhase::PreSync),
            "post-install" | "post-upgrade" => Some(HookPhase::PostSync),
            "pre-delete" => Some(HookPhase::PreDelete),
            "post-delete" => Some(HookPhase::PostDelete),
            _ => None,
        }));
    }
    phases.sort();
    phases.dedup();
    let has_policy = |argo: &str, helm: &str| {
        words(marks, "argocd.argoproj.io/hook-delete-policy").any(|it| it == argo)
            || words(marks, "helm.sh/hook-delete-policy").any(|it| it == helm)
    };
    let goes_on_success = has_policy("HookSucceeded", "hook-succeeded");
    let goes_on_failure = has_policy("HookFailed", "hook-failed");
    match phases.is_empty() {
        true => Role::Skipped,
        false => Role::Hook(HookRules {
            phases,
            goes_before_next: has_policy("BeforeHookCreation", "before-hook-creation")
                || !(goes_on_success || goes_on_failure),
            goes_on_success,
            goes_on_failure,
        }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn wishes(annotations: Value) -> Wishes {
        let handling = Handling {
            options: "Prune=confirm,Replace=true".into(),
            ..Handling::default()
        };
        handling.wishes(&Marks::of(
            &json!({"metadata": {"annotations": annotations}}),
            &[""],
        ))
    }

    #[test]
    fn argo_s_word_wins_over_helm_s() {
        for (annotations, want) in [
            (json!({}), "Object"),
            (json!({HELM_HOOK: "crd-install"}), "Object"),
            (json!({HELM_HOOK: "test"}), "Skipped"),
            (json!({HOOK: "Skip", HELM_HOOK: "pre-install"}), "Skipped"),
            (json!({HOOK: "presync"}), "Skipped"),
            (
                json!({HELM_HOOK: "pre-install, pre-upgrade,post-delete"}),
                "[PreSync, PostDelete]",
            ),
            (
                json!({HOOK: "SyncFail", HELM_HOOK: "pre-install"}),
                "[SyncFail]",
            ),
        ] {
            let got = match wishes(annotations.clone()).role {
                Role::Hook(rules) => format!("{:?}", rules.phases),
                other => format!("{other:?}"),
            };
            assert_eq!(got, want, "{annotations}");
        }
        let both = json!({"argocd.argoproj.io/sync-wave": "-2", "helm.sh/hook-weight": "5"});
        assert_eq!(wishes(both).wave, -2);
    }

    #[test]
    fn an_object_s_option_wins_over_its_application_s() {
        assert_eq!(wishes(json!({})).on_prune, Retention::Confirm);
        let own = wishes(json!({SYNC_OPTIONS: "Force=true, Prune=false"}));
        assert_eq!(
            (own.on_prune, own.on_teardown, own.recreates),
            (Retention::Keep, Retention::Delete, true)
        );
    }
}
