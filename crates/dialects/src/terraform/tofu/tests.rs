//! What a Terraform is lowered to, and what its status says.

use engine::terraform::{Applied, Mode, Piece, Plan, Planned, Record, Text, Values, Variable};
use engine::{Outcome, Phase, Teardown};
use serde_json::json;

use super::*;
use crate::terraform::shared::sample::*;

fn lowered_object(object: Value) -> Unit {
    let usual =
        json!({"spec": {"interval": "1m", "sourceRef": {"kind": "GitRepository", "name": "git"}}});
    let settings = Settings {
        trusted_namespaces: vec!["platform".to_owned()],
        ..Settings::default()
    };
    let conventions = Arc::new(crate::terraform::conventions(&settings));
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or("shop");
    let id = ObjectId::new(resource().kind, namespace, "net");
    lower::unit(&id, &merged(usual, object), &conventions, &settings)
}

fn lowered(spec: Value) -> Unit {
    lowered_object(json!({"spec": spec}))
}

#[test]
fn the_state_is_where_tofu_controller_keeps_it() {
    let cloud = json!({"organization": "a${b}", "workspaces": {"tags": ["x", "y"]}});
    for (spec, want) in [
        (json!({}), "tfstate-default-net"),
        (json!({"workspace": "prod"}), "tfstate-prod-net"),
        (
            json!({"backendConfig": {"secretSuffix": "old", "inClusterConfig": true}}),
            "tfstate-default-old",
        ),
        (
            json!({"backendConfig": {"disable": true, "customConfiguration": "a"}}),
            "the module's",
        ),
        (
            json!({"backendConfig": {"customConfiguration": "backend \"s3\" {}"}}),
            "terraform { backend \"s3\" {} } ",
        ),
        (
            json!({"cloud": cloud}),
            r#"terraform { cloud { organization = "a$${b}" workspaces { tags = ["x", "y"] } } } "#,
        ),
    ] {
        let unit = lowered(spec);
        let (state, files) = (&work(&unit).state, &work(&unit).files);
        let got = match (state.overrides_module, files.first()) {
            (true, _) => format!("tfstate-{}-{}", state.workspace, state.suffix),
            (false, Some(file)) => shown(&file.text).replace('\n', " "),
            (false, None) => "the module's".to_owned(),
        };
        assert_eq!((&*got, &*state.namespace), (want, "shop"));
    }
}

#[test]
fn the_fields_that_allow_an_apply_win_in_tofu_controller_s_order() {
    for (spec, want) in [
        (json!({}), Mode::Manual(None)),
        (json!({"approvePlan": "auto"}), Mode::Automatic),
        (
            json!({"approvePlan": "auto", "planOnly": true}),
            Mode::PlanOnly,
        ),
        (json!({"force": true, "planOnly": true}), Mode::Automatic),
        (
            json!({"approvePlan": "disable", "force": true, "destroy": true}),
            Mode::DriftOnly,
        ),
    ] {
        let unit = lowered(spec.clone());
        assert_eq!(
            (&work(&unit).mode, work(&unit).destroy),
            (&want, false),
            "{spec}"
        );
        assert_eq!(unit.policy.teardown, Teardown::Orphan);
    }
}

#[test]
fn deleting_a_suspended_one_waits() {
    let spec = json!({"suspend": true, "destroyResourcesOnDeletion": true});
    let unit = lowered_object(json!({"metadata": {"deletionTimestamp": "now"}, "spec": spec}));
    assert!(!unit.suspended && unit.pause.is_some());
    assert_eq!(unit.policy.teardown, Teardown::Delete);
}

#[test]
fn values_are_filled_in_from_the_inputs() {
    let secret = [
        ("id", "a\"b"),
        ("zone", r#"{"size":3}"#),
        ("zone__type", "[]"),
    ];
    let secret = Arc::new(
        secret
            .map(|(key, value)| (key.to_owned(), value.into()))
            .into(),
    );
    for (text, want) in [
        (
            "<${{ .net.id }}${{.net.zone.size}}>",
            Ok(r#"{"values":["<a\"b3>",1]}"#),
        ),
        ("${{ .net.gone }}", Err("no such key")),
        ("${{ .other.id }}", Err("readInputsFromSecrets")),
        ("${{ .net.zone }}", Err("no string, number or bool")),
        ("${{ .net }}", Err("no string, number or bool")),
    ] {
        let unit = lowered(
            json!({"values": [text, 1], "readInputsFromSecrets": [{"name": "a", "as": "net"}]}),
        );
        let Values::Json(Text::Derived(derived)) = &work(&unit).values[0] else {
            panic!("{text}");
        };
        match ((derived.make)(std::slice::from_ref(&secret)), want) {
            (Err(error), Err(part)) => assert!(error.contains(part), "{error}"),
            (got, want) => assert_eq!(got.as_deref().ok(), want.ok(), "{text}"),
        }
    }
}

#[test]
fn paths_environment_and_probes_are_lowered() {
    let unit = lowered(json!({
        "path": "./infra/net/",
        "tfVarsFiles": ["infra/net/a.tfvars", "./env/b.tfvars"],
        "healthChecks": [{"name": "db", "type": "tcp", "address": "${{ .host }}:5432"}],
        "runnerPodTemplate": {"spec": {
            "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}],
            "envFrom": [{"prefix": "TF_VAR_", "configMapRef": {"name": "c"}}],
            "nodeSelector": {"a": "b"},
        }},
    }));
    let workspace = work(&unit);
    assert!(
        workspace.variables
            == ["a.tfvars", "../../env/b.tfvars"].map(|path| Variable::Path(path.into()))
    );
    assert_eq!(
        Vec::from_iter(workspace.environment.iter().map(shown_pairs)),
        ["TF_VAR_ConfigMap/shop/c:None", "A=Secret/shop/s:k"]
    );
    assert_eq!(workspace.probes[0].target[1], Piece::Output("host".into()));
    assert!(unit.warnings[0].ends_with("spec.runnerPodTemplate.spec.nodeSelector"));
}

#[test]
fn what_cannot_be_done_stalls_by_name() {
    let pod = |spec| json!({"runnerPodTemplate": {"spec": spec}});
    for (spec, want) in [
        (json!({"novel": 1}), "spec.novel"),
        (json!({"interval": "soon"}), "'soon' is not a duration"),
        (json!({"webhooks": [{"url": "a"}]}), "spec.webhooks"),
        (
            json!({"serviceAccountName": "admin"}),
            "spec.serviceAccountName",
        ),
        (
            json!({"tfstate": {"forceUnlock": "auto"}}),
            "spec.tfstate.forceUnlock",
        ),
        (
            json!({"backendConfig": {"configPath": "/a"}}),
            "spec.backendConfig.configPath",
        ),
        (
            json!({"vars": [{"name": "a", "valueFrom": {}}]}),
            "spec.vars[0].valueFrom",
        ),
        (
            pod(json!({"image": "runner:1"})),
            "spec.runnerPodTemplate.spec.image",
        ),
        (
            pod(json!({"volumes": [{}]})),
            "spec.runnerPodTemplate.spec.volumes",
        ),
        (
            pod(json!({"env": [{"name": "A", "valueFrom": {"fieldRef": {}}}]})),
            "env[0].valueFrom.fieldRef",
        ),
        (json!({"path": "a/../../b"}), "leaves its root"),
        (
            json!({"values": "${{ range .a }}"}),
            "does not support '${{ range .a }}'",
        ),
        (json!({"values": "${{ .a.b }}"}), "readInputsFromSecrets"),
        (json!({"values": {"${{ .a": 1}}), "is not closed"),
        (
            json!({"varsFrom": [{"kind": "Secret", "name": "a", "varsKeys": ["a:"]}]}),
            "varsFrom[0].varsKeys",
        ),
        (
            json!({"healthChecks": [{"name": "a", "type": "http"}]}),
            "healthChecks[0].url",
        ),
        (
            json!({"cliConfigSecretRef": {"name": "a", "namespace": "b"}}),
            "--terraform-trusted-namespaces=shop",
        ),
    ] {
        let stall = lowered(spec).stall.expect(want);
        assert!(
            stall.target_unknown && stall.message.contains(want),
            "{want}: {}",
            stall.message
        );
    }
}

#[test]
fn the_status_follows_a_plan_from_pending_to_drift() {
    let (at, revision) = (jiff::Timestamp::UNIX_EPOCH, "main@sha1:abc".to_owned());
    let plan = Plan {
        id: "0123456789".repeat(6),
        revision: revision.clone(),
        counts: Default::default(),
        destroys_all: false,
        corrects_drift: false,
    };
    let planned = Record {
        planned: Some(Planned {
            at,
            revision,
            generation: 2,
            inputs: String::new(),
        }),
        ..Record::default()
    };
    let pending = Record {
        pending: Some(plan.clone()),
        ..planned.clone()
    };
    let applied = Record {
        applied: Some(Applied { plan, at }),
        ..planned
    };

    let drifted = Record {
        pending: pending.pending.clone(),
        ..applied.clone()
    };
    let ready = || Outcome::Ready {
        health_checked: false,
    };
    let (name, planned) = (
        "plan-main-0123456789",
        "Plan=True/TerraformPlannedWithChanges",
    );
    let waiting = format!("{planned} Ready=Unknown/TerraformPlannedWithChanges");
    let done = |ready| format!("Apply=True/TerraformAppliedSucceed {planned} Ready={ready}");
    let mut status = Status::default();
    for (outcome, record, want, ids) in [
        (ready(), pending.clone(), waiting.clone(), (name, "")),
        (Outcome::Held(String::new()), pending, waiting, (name, "")),
        (
            ready(),
            applied,
            done("True/TerraformAppliedSucceed"),
            ("", name),
        ),
        (
            Outcome::Failed(Phase::Apply, String::new()),
            drifted,
            done("False/DriftDetected"),
            ("", name),
        ),
    ] {
        let facts = status::Facts {
            only_detects_drift: matches!(outcome, Outcome::Failed(..)),
            ..Default::default()
        };
        status = status::next(&status, &report(outcome, record), &facts);
        assert_eq!(conditions(&status.conditions), want);
        assert_eq!((&*status.plan.pending, &*status.plan.last_applied), ids);
        assert_eq!(status.last_applied_revision.is_some(), !ids.1.is_empty());
    }
}

#[test]
fn only_a_trusted_namespace_names_another() {
    let other = json!({"name": "a", "namespace": "other"});
    for spec in [
        json!({"sourceRef": other}),
        json!({"dependsOn": [other]}),
        json!({"cliConfigSecretRef": other}),
    ] {
        for (namespace, want) in [
            ("shop", Some("AccessDenied")),
            ("platform", None),
            ("other", None),
        ] {
            let unit = lowered_object(json!({"metadata": {"namespace": namespace}, "spec": spec}));
            assert_eq!(
                unit.stall.map(|stall| stall.reason),
                want,
                "{namespace}: {spec}"
            );
        }
    }
}
