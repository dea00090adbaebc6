use serde_json::json;

use super::*;

fn word(health: &Health) -> &'static str {
    match health {
        Health::Ready => "Healthy",
        Health::Progressing(_) => "Progressing",
        Health::Failed(_) => "Degraded",
        Health::Paused(_) => "Suspended",
        Health::Unknown(_) => "Unknown",
        Health::Unjudged => "none",
    }
}

/// Sets fields by `a/b=JSON` or `a/b=word`, and adds conditions by `Type:Status[:Reason]`.
fn with(mut object: Value, changes: &str) -> Value {
    let mut conditions = Vec::new();
    for change in changes.split_whitespace() {
        if let Some((path, value)) = change.split_once('=') {
            let place = path.split('/').fold(&mut object, |at, name| &mut at[name]);
            *place = serde_json::from_str(value).unwrap_or_else(|_| value.into());
        } else {
            let words = Vec::from_iter(change.split(':'));
            conditions.push(json!({"type": words[0], "status": words[1], "reason": words.get(2)}));
            object["status"]["conditions"] = conditions.clone().into();
        }
    }
    object
}

fn object(name: &str, changes: &str) -> Value {
    let (group, kind) = name.split_once('/').unwrap_or(("", name));
    let api_version = GroupKind::new(group, kind).api_version("v1");
    with(json!({"apiVersion": api_version, "kind": kind}), changes)
}

fn settings(entries: &[(&str, &str)]) -> Settings {
    let own = |(key, text): &(&str, &str)| (key.to_string(), text.to_string());
    entries.iter().map(own).collect()
}

#[test]
#[rustfmt::skip]
fn each_kind_has_argos_verdict() {
    let rule = Rule::new(&Settings::new(), false);
    let rolled = "spec/replicas=2 status/replicas=2 status/updatedReplicas=2 status/availableReplicas=2";
    let running = "spec/restartPolicy=Always status/phase=Running";
    let old_rollout = format!("{rolled} status/currentPodHash=b");
    for (kind, base, cases) in [
        ("apps/Deployment", rolled, &[
            ("", "Healthy"), ("spec/paused=true", "Suspended"), ("metadata/generation=2", "Progressing"),
            ("status/replicas=3", "Progressing"), ("status/availableReplicas=1", "Progressing"), ("spec/replicas=3", "Progressing"),
            ("Progressing:False:ProgressDeadlineExceeded", "Degraded"), ("metadata/deletionTimestamp=now", "Progressing"),
        ][..]),
        ("apps/StatefulSet", "spec/replicas=2 status/readyReplicas=2 status/observedGeneration=1", &[
            ("", "Healthy"), ("status/readyReplicas=1", "Progressing"), ("status/updateRevision=b", "Progressing"),
            ("status/updateRevision=b spec/updateStrategy/type=OnDelete", "Healthy"),
            ("spec/updateStrategy/type=RollingUpdate spec/updateStrategy/rollingUpdate/partition=1", "Progressing"),
            ("spec/updateStrategy/type=RollingUpdate spec/updateStrategy/rollingUpdate/partition=2 status/updateRevision=b", "Healthy"),
        ]),
        ("apps/DaemonSet", "status/desiredNumberScheduled=1 status/updatedNumberScheduled=1", &[
            ("", "Progressing"), ("status/numberAvailable=1", "Healthy"), ("spec/updateStrategy/type=OnDelete", "Healthy"),
        ]),
        ("apps/ReplicaSet", rolled, &[("", "Healthy"), ("ReplicaFailure:True", "Degraded"), ("spec/replicas=3", "Progressing")]),
        ("Pod", running, &[
            ("", "Progressing"), ("Ready:True", "Healthy"), ("Ready:True spec/restartPolicy=Never", "Progressing"),
            (r#"status/containerStatuses=[{"state":{"waiting":{"reason":"ErrImagePull"}}}]"#, "Degraded"),
            (r#"status/containerStatuses=[{"state":{"waiting":{"reason":"ErrImagePull"}}}] spec/restartPolicy=Never"#, "Progressing"),
            (r#"status/containerStatuses=[{"lastState":{"terminated":{}}}]"#, "Degraded"),
            ("status/phase=Succeeded", "Healthy"), ("status/phase=Failed", "Degraded"), ("status/phase=Unknown", "Unknown"),
        ]),
        ("batch/Job", "", &[
            ("", "Progressing"), ("Complete:True", "Healthy"), ("Failed:True", "Degraded"), ("Suspended:True", "Suspended"),
            ("Suspended:False", "Progressing"), ("Complete:True metadata/deletionTimestamp=now", "Progressing"),
            ("Complete:True metadata/deletionTimestamp=now spec/ttlSecondsAfterFinished=0", "Healthy"),
            (r#"Failed:True metadata/deletionTimestamp=now metadata/finalizers=["argocd.argoproj.io/hook-finalizer"]"#, "Degraded"),
        ]),
        ("batch/CronJob", "status/lastScheduleTime=T2", &[
            ("", "Healthy"), ("status/lastSuccessfulTime=T1", "Degraded"), ("status/lastSuccessfulTime=T3", "Healthy"),
            ("status/lastSuccessfulTime=T1 status/active=[{}]", "Healthy"),
        ]),
        ("Service", "", &[("", "Healthy"), ("spec/type=LoadBalancer", "Progressing"), ("spec/type=LoadBalancer status/loadBalancer/ingress=[{}]", "Healthy")]),
        ("networking.k8s.io/Ingress", "", &[("", "Progressing"), ("status/loadBalancer/ingress=[{}]", "Healthy")]),
        ("PersistentVolumeClaim", "", &[("", "Unknown"), ("status/phase=Pending", "Progressing"), ("status/phase=Lost", "Degraded")]),
        ("autoscaling/HorizontalPodAutoscaler", "", &[
            ("", "Progressing"), ("AbleToScale:True", "Healthy"), ("AbleToScale:True ScalingActive:False:InvalidSelector", "Degraded"),
        ]),
        ("policy/PodDisruptionBudget", "", &[("DisruptionAllowed:False:InsufficientPods", "Healthy"), ("DisruptionAllowed:False:SyncFailed", "Degraded")]),
        ("apiextensions.k8s.io/CustomResourceDefinition", "", &[
            ("", "Progressing"), ("Established:False:Installing", "Progressing"), ("Established:True", "Healthy"), ("NamesAccepted:False", "Degraded"),
        ]),
        ("cert-manager.io/Certificate", "", &[("", "Progressing"), ("Ready:False", "Degraded"), ("Ready:False Issuing:True", "Progressing"), ("Ready:True", "Healthy")]),
        ("external-secrets.io/ClusterExternalSecret", "", &[("NotReady:True Ready:True", "Healthy"), ("Ready:True NotReady:True", "Degraded")]),
        ("argoproj.io/Workflow", "", &[("", "Progressing"), ("status/phase=Error", "Degraded"), ("status/phase=Succeeded", "Healthy")]),
        ("argoproj.io/Rollout", "metadata/generation=2", &[
            ("", "Progressing"), ("status/phase=Paused", "Suspended"), ("status/phase=Healthy", "Healthy"),
            (r#"status/phase=Healthy status/observedGeneration="1""#, "Progressing"), ("status/phase=Degraded", "Degraded"),
        ]),
        ("argoproj.io/Rollout", &old_rollout, &[
            ("spec/strategy/canary={} status/stableRS=a", "Progressing"), ("spec/strategy/canary={} status/stableRS=b", "Healthy"),
            ("spec/strategy/blueGreen={}", "Progressing"), ("Progressing:False:RolloutAborted", "Degraded"), ("spec/paused=true", "Suspended"),
        ]),
        ("argoproj.io/ApplicationSet", "", &[("ResourcesUpToDate:True", "Healthy"), ("ResourcesUpToDate:True RolloutProgressing:True", "Progressing"), ("ErrorOccurred:True", "Degraded")]),
        ("flagger.app/Canary", "", &[("", "Unknown"), ("status/phase=Promoting", "Progressing"), ("status/phase=Initialized", "Healthy")]),
        ("cluster.x-k8s.io/Cluster", "status/phase=Provisioned", &[("", "Healthy"), ("Ready:False", "Degraded"), ("spec/paused=true", "Suspended")]),
        ("tf.upbound.io/Workspace", "", &[("", "Progressing"), ("Ready:True Synced:True", "Healthy")]),
        ("helm.toolkit.fluxcd.io/HelmRelease", "", &[("Ready:False", "Progressing"), ("Stalled:True", "Degraded"), ("Ready:True", "Healthy")]),
        ("pkg.crossplane.io/Provider", "", &[("Installed:True", "Progressing"), ("Installed:True Healthy:True", "Healthy")]),
        ("apiextensions.crossplane.io/Composition", "", &[("", "none")]),
        ("example.com/Widget", "", &[("Ready:False", "none"), ("metadata/deletionTimestamp=now", "Progressing")]),
    ] {
        for (changes, want) in cases {
            let health = rule.assess(&object(kind, &format!("{base} {changes}")));
            assert_eq!(word(&health), *want, "{kind} {changes}: {health:?}");
        }
    }
}

fn healthy_child() -> Value {
    object(
        "argoproj.io/Application",
        "spec/source/path=a spec/source/directory/recurse=false spec/destination/name=east \
         status/sync/comparedTo/source/path=a status/sync/comparedTo/destination/name=east \
         status/sync/comparedTo/destination/server=filled-in status/health/status=Healthy",
    )
}

#[test]
fn a_child_has_a_health_only_where_someone_asks() {
    let own_key = [(
        "resource.customizations.health.argoproj.io_Application",
        "return hs",
    )];
    let all_in_one = [(
        "resource.customizations",
        "argoproj.io/Application:\n  health.lua: return hs",
    )];
    let mut marked = healthy_child();
    marked["metadata"]["annotations"][WAIT] = "true".into();
    for (entries, parent_asks, child, want) in [
        (&[][..], false, healthy_child(), Health::Unjudged),
        (&[], true, healthy_child(), Health::Ready),
        (&[], false, marked, Health::Ready),
        (&own_key, false, healthy_child(), Health::Ready),
        (&all_in_one, false, healthy_child(), Health::Ready),
    ] {
        let settings = settings(entries);
        assert_eq!(
            Rule::new(&settings, parent_asks).assess(&child),
            want,
            "{entries:?}"
        );
        let kinds = [GroupKind::new("argoproj.io", "Application")];
        assert_eq!(warnings_in(&settings, &kinds), [""; 0]);
    }
    let id = |asks| Rule::new(&Settings::new(), asks).id();
    assert!(id(true) == id(true) && id(true) != id(false));
}

#[test]
fn a_childs_old_health_does_not_count() {
    for (changes, want) in [
        ("status=null", "Progressing"),
        ("spec/source/path=b", "Progressing"),
        ("spec/source/directory/recurse=true", "Progressing"),
        ("spec/destination/namespace=shop", "Progressing"),
        (r#"spec/sources=[{"path":"a"}]"#, "Progressing"),
        ("operation/sync={}", "Progressing"),
        ("status/operationState/phase=Running", "Progressing"),
        ("status/operationState/phase=Succeeded", "Healthy"),
        ("status/sync/status=Unknown", "Unknown"),
        ("status/health/status=Missing", "Progressing"),
        ("status/health/status=Degraded", "Degraded"),
        ("status/health/status=Suspended", "Suspended"),
    ] {
        let health = child::assess(&with(healthy_child(), changes));
        assert_eq!(word(&health), want, "{changes}");
    }
}

#[test]
fn lua_warns_by_name_until_cel_takes_its_place() {
    let lua = [
        (
            "resource.customizations.health.example.com_Widget",
            "return hs",
        ),
        (
            "resource.customizations",
            "'*.example.com/*':\n  health.lua: return hs",
        ),
    ];
    let kinds = [
        ("example.com", "Widget"),
        ("db.example.com", "Table"),
        ("", "Pod"),
    ];
    let kinds = kinds.map(|(group, kind)| GroupKind::new(group, kind));
    let warnings = warnings_in(&settings(&lua), &kinds);
    assert_eq!(warnings.len(), 2, "{warnings:?}");
    assert!(warnings[0].contains("resource.customizations (*.example.com/*)"));
    assert!(warnings[1].contains(lua[0].0));
    assert!(warnings[1].ends_with("hawser.health.example.com_Widget"));

    let cel = [
        (
            "hawser.health.example.com_Widget",
            "current: status.up\nfailed: has(status.error)",
        ),
        ("hawser.health.db.example.com", "current: status.rows > 0"),
        ("hawser.health.example.com", "current: false"),
    ];
    let settings = settings(&[&lua[..], &cel].concat());
    assert_eq!(warnings_in(&settings, &kinds), [""; 0]);
    for (kind, changes, want) in [
        ("example.com/Widget", "status/up=true", "Healthy"),
        ("example.com/Widget", "status/up=false", "Progressing"),
        ("example.com/Widget", "status/error=no", "Degraded"),
        ("example.com/Widget", "", "Progressing"),
        ("db.example.com/Table", "status/rows=1", "Healthy"),
    ] {
        let health = Rule::new(&settings, false).assess(&object(kind, changes));
        assert_eq!(word(&health), want, "{kind} {changes}");
    }
}

#[test]
fn a_broken_cel_rule_is_named_and_passes_nothing() {
    for (text, fault) in [
        ("current: 1 +", "current: line 1"),
        ("healthy: true", "healthy is not current"),
        ("failed: true", "needs an expression under current"),
        ("[a]", "must hold a YAML map"),
        ("a: [", "hawser.health.Pod"),
    ] {
        let settings = settings(&[("hawser.health.Pod", text)]);
        let warnings = warnings_in(&settings, &[GroupKind::new("", "Pod")]);
        assert!(warnings[0].contains(fault), "{warnings:?}");
        let health = Rule::new(&settings, false).assess(&object("Pod", "status/phase=Succeeded"));
        assert_eq!(health, Health::Unknown(warnings[0].as_str().into()));
    }
}
