//! RollingSync: which Applications of a set may sync now, step by step.

use std::collections::{HashMap, HashSet};

use api::argo::{
    ApplicationSetSpec, Initiator, MatchExpression, NamedValue, Operation, Retry, RolloutStatus,
    RolloutStep, SyncOperation, Template, TemplateMetadata,
};
use serde_json::json;

use super::members::{ByName, Member};

/// The note on an operation that tells one request from the next. It holds when it was made.
pub const REQUEST: &str = "Pending since";

const WAITING: &str = "Waiting";
const PENDING: &str = "Pending";
const PROGRESSING: &str = "Progressing";
const HEALTHY: &str = "Healthy";

#[derive(Clone, Copy)]
pub struct Steps<'a>(&'a [RolloutStep]);

impl<'a> Steps<'a> {
    pub fn of(spec: &'a ApplicationSetSpec) -> Option<Self> {
        let strategy = spec.strategy.as_ref()?;
        let steps = &strategy.rolling_sync.as_ref()?.steps;
        (strategy.type_ == "RollingSync" && !steps.is_empty()).then_some(Self(steps))
    }

    /// The steps, if the Applications are to be deleted from the last to the first.
    pub fn for_deletion(spec: &'a ApplicationSetSpec) -> Option<Self> {
        let order = &spec.strategy.as_ref()?.deletion_order;
        Self::of(spec).filter(|_| order.eq_ignore_ascii_case("Reverse"))
    }

    /// The first that selects it. An Application in none is never synced.
    pub fn index_of(self, metadata: &TemplateMetadata) -> Option<usize> {
        let holds = |it: &MatchExpression| {
            let value = metadata.labels.get(&it.key);
            value.is_some_and(|value| it.values.contains(value)) == (it.operator == "In")
        };
        (self.0.iter()).position(|step| step.match_expressions.iter().all(holds))
    }

    /// `outdated` names the members whose spec is about to change.
    pub fn advance(
        self,
        wanted: &[Template],
        members: &ByName,
        outdated: &HashSet<&str>,
        before: &[RolloutStatus],
        now: &str,
    ) -> Vec<RolloutStatus> {
        let before: HashMap<_, _> = before.iter().map(|it| (&it.application, it)).collect();
        let step_of =
            |it: &Template| Some((it.metadata.name.clone(), self.index_of(&it.metadata)?));
        let step_of: HashMap<_, _> = wanted.iter().filter_map(step_of).collect();
        let is_settled = |name: &str| members[name].is_current && !outdated.contains(name);
        let mut entries = Vec::from_iter(members.iter().map(|(name, member)| {
            let mut entry = observe(
                name,
                member,
                is_settled(name),
                before.get(name).copied(),
                now,
            );
            entry.step = (step_of.get(name)).map_or("-1".to_owned(), |it| (it + 1).to_string());
            entry
        }));

        // A commit reaches the Applications one by one, and a later step may hear of it first.
        let mut earlier: HashMap<_, HashSet<_>> = HashMap::new();
        for (index, step) in self.0.iter().enumerate() {
            let size = step_of.values().filter(|it| **it == index).count();
            let is_in_step = |it: &&mut RolloutStatus| step_of.get(&it.application) == Some(&index);
            let mut own = Vec::from_iter(entries.iter_mut().filter(is_in_step));
            let busy = (own
                .iter()
                .filter(|it| [PENDING, PROGRESSING].contains(&&*it.status)))
            .count();
            let is_ahead = |name: &str| {
                revisions(&members[name]).any(|(source, at)| {
                    earlier
                        .get(&source)
                        .is_some_and(|all| all.iter().any(|it| *it != at))
                })
            };
            let may_go = |it: &&mut &mut RolloutStatus| {
                it.status == WAITING && is_settled(&it.application) && !is_ahead(&it.application)
            };
            let room = most_at_once(step, size).saturating_sub(busy);
            for entry in own.iter_mut().filter(may_go).take(room) {
                turn(
                    entry,
                    PENDING,
                    "its turn has come, and a sync is asked for",
                    now,
                );
            }
            if own.iter().filter(|it| it.status == HEALTHY).count() < size {
                break;
            }
            for (source, at) in own
                .iter()
                .flat_map(|it| revisions(&members[&it.application]))
            {
                earlier.entry(source).or_default().insert(at);
            }
        }
        entries
    }
}

/// A mistyped strategy must not pass for none, which would sync every Application at once.
pub fn check(spec: &ApplicationSetSpec) -> Result<(), String> {
    let strategy = spec.strategy.clone().unwrap_or_default();
    let steps = strategy.rolling_sync.unwrap_or_default().steps;
    let expressions = steps.iter().flat_map(|step| &step.match_expressions);
    let operators = expressions.map(|it| ("an operator", &it.operator, ["In", "NotIn"]));
    let choices = [
        ("type", &strategy.type_, ["AllAtOnce", "RollingSync"]),
        (
            "deletionOrder",
            &strategy.deletion_order,
            ["AllAtOnce", "Reverse"],
        ),
    ];
    let given = choices.into_iter().filter(|(_, word, _)| !word.is_empty());
    for (field, word, [first, second]) in given.chain(operators) {
        let is = |known: &str| match field {
            "deletionOrder" => word.eq_ignore_ascii_case(known),
            _ => word == known,
        };
        if !is(first) && !is(second) {
            return Err(format!(
                "spec.strategy: {field} is {word:?}, and must be {first} or {second}"
            ));
        }
    }
    Ok(())
}

/// Each source's repository, chart and target, with the revision that it has come to.
fn revisions(member: &Member) -> impl Iterator<Item = ([&str; 4], &String)> {
    let sources = member.spec.all_sources().iter();
    (sources.map(|it| {
        [
            &*it.repo_url,
            &it.chart,
            &it.tag_prefix,
            &it.target_revision,
        ]
    }))
    .zip(&member.revisions)
}

fn observe(
    name: &str,
    member: &Member,
    is_settled: bool,
    before: Option<&RolloutStatus>,
    now: &str,
) -> RolloutStatus {
    let mut entry = before.cloned().unwrap_or_default();
    if before.is_none() || !is_settled || entry.target_revisions != member.revisions {
        name.clone_into(&mut entry.application);
        entry.target_revisions.clone_from(&member.revisions);
        turn(
            &mut entry,
            WAITING,
            "it has changes that wait for its turn",
            now,
        );
    }
    let is_synced = is_settled && member.sync == "Synced";
    let was_asked = entry.status == PENDING && member.answered == entry.last_transition_time;
    let has_begun =
        was_asked || entry.status == PROGRESSING || (entry.status == WAITING && is_synced);
    if has_begun && is_synced && member.health == HEALTHY && !member.is_syncing {
        turn(&mut entry, HEALTHY, "it is synced and healthy", now);
    } else if has_begun {
        turn(
            &mut entry,
            PROGRESSING,
            "it is not both synced and healthy yet",
            now,
        );
    }
    entry
}

fn turn(entry: &mut RolloutStatus, status: &str, message: &str, now: &str) {
    if entry.status != status {
        status.clone_into(&mut entry.status);
        message.clone_into(&mut entry.message);
        now.clone_into(&mut entry.last_transition_time);
    }
}

/// A percentage rounds down, but to no less than one. What is neither counts as one.
fn most_at_once(step: &RolloutStep, size: usize) -> usize {
    let limit = json!(step.max_update);
    match (limit.as_i64(), limit.as_str()) {
        (Some(count), _) => usize::try_from(count).unwrap_or(0),
        (_, Some("0%")) => 0,
        (_, Some(text)) => {
            let percent = text.strip_suffix('%').and_then(|it| it.parse().ok());
            (size.saturating_mul(percent.unwrap_or(0)) / 100).max(1)
        }
        _ => usize::MAX,
    }
}

/// The set starts each sync, so the Application must not.
pub fn without_automation(mut application: Template) -> Template {
    let policy = application.spec.sync_policy.as_mut();
    if let Some(automated) = policy.and_then(|it| it.automated.as_mut()) {
        automated.enabled = Some(false);
    }
    application
}

/// The sync to ask for, if it is the Application's turn and it is free. `generated` is still automated.
pub fn request(generated: &Template, member: &Member, entry: &RolloutStatus) -> Option<Operation> {
    if entry.status != PENDING || member.is_syncing {
        return None;
    }
    let policy = generated.spec.sync_policy.clone().unwrap_or_default();
    let automated = policy.automated.filter(|it| it.enabled != Some(false));
    let note = |name: &str, value: &str| NamedValue {
        name: name.to_owned(),
        value: value.to_owned(),
    };
    Some(Operation {
        sync: Some(SyncOperation {
            prune: automated.is_some_and(|it| it.prune == Some(true)),
            sync_options: policy.sync_options,
            ..SyncOperation::default()
        }),
        initiated_by: Initiator {
            username: "applicationset-controller".to_owned(),
            automated: true,
        },
        info: vec![
            note("Reason", &format!("step {} of a RollingSync", entry.step)),
            note(REQUEST, &entry.last_transition_time),
        ],
        retry: policy.retry.unwrap_or(Retry {
            limit: 5,
            ..Retry::default()
        }),
    })
}

/// The first step that is not through.
pub fn step_under_way(entries: &[RolloutStatus]) -> Option<usize> {
    let unfinished = entries.iter().filter(|it| it.status != HEALTHY);
    unfinished.filter_map(|it| it.step.parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::from_value;

    use super::*;

    #[test]
    fn a_step_goes_only_when_those_before_it_are_healthy_at_the_same_commit() {
        let step = |stage, most| json!({"matchExpressions": [{"key": "stage", "operator": "In", "values": [stage]}], "maxUpdate": most});
        let steps: Vec<_> = from_value(json!([
            step("dev", json!(null)),
            step("prod", json!("10%"))
        ]))
        .unwrap();
        let wanted: Vec<Template> =
            Vec::from(["dev-1", "other-1", "prod-1", "prod-2"].map(|name| {
                let metadata = json!({"name": name, "labels": {"stage": name[..name.len() - 2]}});
                from_value(json!({"metadata": metadata, "spec": {"source": {"repoURL": "u"}}}))
                    .unwrap()
            }));
        let mut entries: Vec<RolloutStatus> = Vec::new();
        // Each is at commit a or b, and Synced and healthy, Out of sync, Unhealthy, or has a new spec (?).
        for (time, (states, want)) in [
            ("aS aS aS aS", "Healthy Healthy Healthy Healthy"),
            ("aS bO bO bO", "Healthy Waiting Waiting Waiting"),
            ("bO bO bO bO", "Pending Waiting Waiting Waiting"),
            ("bU bO bO bO", "Progressing Waiting Waiting Waiting"),
            ("bS bO bO bO", "Healthy Waiting Pending Waiting"),
            ("bS bO bS bO", "Healthy Waiting Healthy Pending"),
            ("bS bO bS bS", "Healthy Waiting Healthy Healthy"),
            ("b? bO b? bS", "Waiting Waiting Waiting Healthy"),
            ("bO bO bO bS", "Pending Waiting Waiting Healthy"),
        ]
        .into_iter()
        .enumerate()
        {
            let member = |(index, state): (usize, &str)| {
                let asked = entries.get(index).filter(|_| !state.ends_with('O'));
                let member = Member {
                    spec: wanted[index].spec.clone(),
                    revisions: vec![state[..1].to_owned()],
                    sync: if state.ends_with('O') {
                        "OutOfSync"
                    } else {
                        "Synced"
                    }
                    .to_owned(),
                    health: if state.ends_with('U') {
                        "Degraded"
                    } else {
                        HEALTHY
                    }
                    .to_owned(),
                    is_current: !state.ends_with('?'),
                    answered: asked
                        .map(|it| it.last_transition_time.clone())
                        .unwrap_or_default(),
                    ..Member::default()
                };
                (wanted[index].metadata.name.clone(), Arc::new(member))
            };
            let members = states.split(' ').enumerate().map(member).collect();
            entries = Steps(&steps).advance(
                &wanted,
                &members,
                &HashSet::new(),
                &entries,
                &time.to_string(),
            );
            assert_eq!(
                Vec::from_iter(entries.iter().map(|it| &*it.status)).join(" "),
                want,
                "{states}"
            );
        }
        assert_eq!(
            (&*entries[1].step, step_under_way(&entries)),
            ("-1", Some(1))
        );
    }

    #[test]
    fn a_step_does_not_wait_for_the_commit_of_other_tags() {
        let step = |stage| json!({"matchExpressions": [{"key": "stage", "operator": "In", "values": [stage]}]});
        let steps: Vec<_> = from_value(json!([step("api"), step("web")])).unwrap();
        let (mut wanted, mut members) = (Vec::<Template>::new(), ByName::new());
        for (name, sync) in [("api", "Synced"), ("web", "OutOfSync")] {
            let source = json!({"repoURL": "u", "targetRevision": "1.*", "tagPrefix": name});
            let metadata = json!({"name": name, "labels": {"stage": name}});
            let template: Template =
                from_value(json!({"metadata": metadata, "spec": {"source": source}})).unwrap();
            let member = Member {
                spec: template.spec.clone(),
                revisions: vec![format!("commit of {name}")],
                sync: sync.to_owned(),
                health: HEALTHY.to_owned(),
                is_current: true,
                ..Member::default()
            };
            members.insert(name.to_owned(), Arc::new(member));
            wanted.push(template);
        }
        let entries = Steps(&steps).advance(&wanted, &members, &HashSet::new(), &[], "now");
        assert_eq!(entries[1].status, PENDING);
    }
}
