//! What a Workspace is lowered to, and what its status says.

use api::terraform::names::{CLUSTER_GROUP, FORMER_GROUP};
use engine::terraform::{Module, Record, Variable};
use engine::{Outcome, Phase, Teardown};
use serde_json::json;

use super::*;
use crate::terraform::shared::sample::*;

fn lowered(group: &str, object: Value, config: Value) -> Unit {
    let namespace = if group == NAMESPACED_GROUP {
        "shop"
    } else {
        ""
    };
    let id = ObjectId::new(resource(group).kind, namespace, "net");
    let usual = json!({"spec": {
        "forProvider": {"source": "Inline", "module": "# text"},
        "providerConfigRef": {"kind": "ProviderConfig", "name": "cloud"},
    }});
    let settings = Settings::default();
    let conventions = Arc::new(crate::terraform::conventions(&settings));
    let config = Some(&config).filter(|config| !config.is_null());
    lower::unit(&id, &merged(usual, object), config, &conventions, &settings)
}

fn with_parameters(group: &str, parameters: Value) -> Unit {
    lowered(
        group,
        json!({"spec": {"forProvider": parameters}}),
        json!({}),
    )
}

/// These names are a stored format: any other would create everything a second time.
#[test]
fn the_state_s_name_is_fixed_and_differs_by_group() {
    let names = [CLUSTER_GROUP, NAMESPACED_GROUP, FORMER_GROUP].map(|group| {
        let state = work(&with_parameters(group, json!({}))).state.clone();
        format!("{}-{}", state.workspace, state.suffix)
    });
    assert_eq!(
        names,
        [
            "net-w3f32993bef7d2742",
            "net-w6495f239895f82cf",
            "net-w8cf3ef8ad2615b19"
        ]
    );
    for (stated, want) in [("prod", "prod"), ("default", "default"), ("", "net")] {
        let object = json!({"metadata": {"annotations": {EXTERNAL_NAME: stated}}});
        assert_eq!(
            work(&lowered(CLUSTER_GROUP, object, json!({})))
                .state
                .workspace,
            want
        );
    }
}

#[test]
fn policies_decide_as_in_crossplane() {
    for (policies, deletion, want) in [
        (None, None, "create update delete"),
        (Some("*"), Some("Orphan"), "create update"),
        (Some("Observe"), Some("Delete"), ""),
        (
            Some("Observe Create Update"),
            Some("Delete"),
            "create update",
        ),
        (Some("Observe Delete"), Some("Orphan"), "delete"),
        (Some("Observe Create LateInitialize"), None, "create"),
        (Some("Observe Update"), None, "update"),
        (Some(""), None, "delete paused"),
        (Some("Create"), None, "stalled"),
        (Some("* Observe"), None, "stalled"),
        (Some("Observe Update Delete"), None, "stalled"),
        (None, Some("Keep"), "stalled"),
    ] {
        let list = policies.map(|words| Vec::from_iter(words.split_whitespace()));
        let spec = json!({"managementPolicies": list, "deletionPolicy": deletion});
        let unit = lowered(CLUSTER_GROUP, json!({"spec": spec}), json!({}));
        let got = match &unit.stall {
            Some(stall) if stall.target_unknown => "stalled".to_owned(),
            _ => {
                let limits = work(&unit).limits;
                let facts = [
                    ("create", !limits.no_create),
                    ("update", !limits.no_update),
                    ("delete", unit.policy.teardown != Teardown::Orphan),
                    ("paused", unit.pause.is_some()),
                ];
                Vec::from_iter(facts.iter().filter(|it| it.1).map(|it| it.0)).join(" ")
            }
        };
        assert_eq!(got, want, "{policies:?} {deletion:?}");
    }
}

#[test]
fn variables_keep_the_provider_s_order_and_a_tenant_stays_in_its_namespace() {
    let key = json!({"namespace": "other", "name": "a", "key": "k"});
    let parameters = json!({
        "varmap": {"n": 1},
        "varFiles": [{"source": "SecretKey", "secretKeyRef": key}],
        "vars": [{"key": "a", "value": "1"}],
        "env": [{"name": "A", "value": "x", "secretKeyRef": key}, {"name": "B", "configMapKeyRef": key}],
    });
    let credentials = json!([{"filename": "a/.terraformrc", "source": "Secret", "secretRef": key}]);
    for (group, namespace) in [(CLUSTER_GROUP, "other"), (NAMESPACED_GROUP, "shop")] {
        let spec = json!({"forProvider": parameters, "writeConnectionSecretToRef": {"name": "o", "namespace": "other"}});
        let unit = lowered(
            group,
            json!({"spec": spec}),
            json!({"credentials": credentials}),
        );
        let workspace = work(&unit);
        let secret = format!("Secret/{namespace}/a:k");
        let variables = workspace.variables.iter().map(|variable| match variable {
            Variable::Assigned { name, value } => format!("{name}={value}"),
            Variable::File { text, .. } => shown(text),
            Variable::Path(path) => path.clone(),
        });
        assert_eq!(Vec::from_iter(variables), ["a=1", &secret, r#"{"n":1}"#]);
        assert_eq!(
            Vec::from_iter(workspace.environment.iter().map(shown_pairs)),
            ["A=x", &format!("B=ConfigMap/{namespace}/a:k")]
        );
        let file = &workspace.files[1];
        assert_eq!((&*file.path, shown(&file.text)), (".terraformrc", secret));
        assert!(workspace.cli_config.is_some());
        assert_eq!(
            &*workspace.outputs.as_ref().unwrap().id.namespace,
            namespace
        );
        assert_eq!(workspace.state.any_namespace, group == CLUSTER_GROUP);
    }
}

#[test]
fn a_module_comes_from_one_of_three_places() {
    let remote = json!({"source": "Remote", "module": "git::https://a.example/m.git", "entrypoint": "../a/./b/", "remotePullPolicy": "IfNotPresent"});
    let unit = with_parameters(NAMESPACED_GROUP, remote);
    assert!(matches!(
        work(&unit).module,
        Module::Remote { follows: false, .. }
    ));
    assert_eq!((&*work(&unit).path, &unit.source), ("a/b", &unit.id));

    let unit = with_parameters(
        CLUSTER_GROUP,
        json!({"source": "Flux", "module": "ocirepository::a/b"}),
    );
    assert_eq!(work(&unit).module, Module::Source);
    assert_eq!(unit.source.to_string(), "OCIRepository/a/b");

    let unit = with_parameters(FORMER_GROUP, json!({"inlineFormat": "JSON"}));
    assert_eq!(work(&unit).files[0].path, "main.tf.json");
}

#[test]
fn what_cannot_be_done_stalls_by_name() {
    let given = |parameters| json!({"forProvider": parameters});
    let from = |source| json!({"credentials": [{"filename": "a", "source": source, "env": {"name": "A"}}]});
    for (spec, config, want) in [
        (
            json!({}),
            Value::Null,
            "ProviderConfig/shop/cloud not found",
        ),
        (
            json!({"providerConfigRef": {"kind": "Other"}}),
            Value::Null,
            "providerConfigRef.kind",
        ),
        (
            json!({"publishConnectionDetailsTo": {}}),
            json!({}),
            "spec.publishConnectionDetailsTo",
        ),
        (
            given(json!({"novel": 1})),
            json!({}),
            "spec.forProvider.novel",
        ),
        (given(json!({"vars": 1})), json!({}), "cannot read the spec"),
        (
            given(json!({"entrypoint": "a"})),
            json!({}),
            "has no directories",
        ),
        (
            given(json!({"source": "Remote", "entrypoint": "....//a"})),
            json!({}),
            "leaves its root",
        ),
        (
            given(json!({"source": "Flux", "module": "Bucket::a/b"})),
            json!({}),
            "GitRepository::NAMESPACE/NAME",
        ),
        (
            given(json!({"source": "Flux", "module": "GitRepository::other/a"})),
            json!({}),
            "--terraform-trusted-namespaces=shop",
        ),
        (
            given(json!({"varFiles": [{"source": "SecretKey"}]})),
            json!({}),
            "varFiles[0]",
        ),
        (
            json!({}),
            json!({"novel": 1}),
            "ProviderConfig/shop/cloud: this version of hawser does not support spec.novel",
        ),
        (json!({}), from("Secret"), "and no secretRef"),
        (
            json!({}),
            from("Environment"),
            "--terraform-trusted-namespaces=shop",
        ),
        (
            json!({}),
            from("Filesystem"),
            "--terraform-trusted-namespaces=shop",
        ),
    ] {
        let stall = lowered(NAMESPACED_GROUP, json!({"spec": spec}), config)
            .stall
            .expect(want);
        assert!(
            stall.target_unknown && stall.message.contains(want),
            "{want}: {}",
            stall.message
        );
    }
}

#[test]
fn a_cluster_s_own_config_may_read_the_controller_s_files_and_place_the_state() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "token").unwrap();
    let config = json!({
        "configuration": "terraform {\n backend \"kubernetes\" {\n  namespace = \"states\"\n }\n}",
        "credentials": [
            {"filename": "a", "source": "Filesystem", "fs": {"path": file.path()}},
            {"filename": "b", "source": "Environment", "env": {"name": "HAWSER_NO_SUCH_VARIABLE"}},
        ],
    });
    let object = json!({"spec": {"providerConfigRef": {"kind": "ClusterProviderConfig"}}});
    let unit = lowered(NAMESPACED_GROUP, object, config);
    let workspace = work(&unit);
    assert_eq!(shown(&workspace.files[1].text), "token");
    assert!(shown(&workspace.files[2].text).contains("has no variable"));
    assert_eq!(workspace.state.other_namespaces, ["states"]);
    assert!(!workspace.state.any_namespace);
}

#[test]
fn ready_outlasts_a_failure_and_synced_does_not() {
    let text = || "text".to_owned();
    let ready = Outcome::Ready {
        health_checked: false,
    };
    let no_config = Outcome::Stalled {
        reason: lower::NO_CONFIG,
        message: text(),
    };
    let mut status = Status::default();
    for (outcome, want) in [
        (
            no_config,
            "Ready=False/Unavailable Synced=False/ReconcileError",
        ),
        (
            Outcome::Applying(text()),
            "Ready=False/Creating Reconciling=True/Progressing Synced=True/ReconcileSuccess",
        ),
        (ready, "Ready=True/Available Synced=True/ReconcileSuccess"),
        (
            Outcome::Failed(Phase::Apply, text()),
            "Ready=True/Available Synced=False/ReconcileError",
        ),
        (
            Outcome::Held(text()),
            "Ready=True/Available Synced=False/Held",
        ),
        (
            Outcome::Suspended,
            "Ready=True/Available Synced=False/ReconcilePaused",
        ),
    ] {
        let report = report(outcome, Record::default());
        status = status::next(&status, &report, &Default::default());
        assert_eq!(conditions(&status.conditions), want);
        assert_eq!(status::next(&status, &report, &Default::default()), status);
    }
}

#[test]
fn a_stalled_workspace_remembers_that_it_has_resources() {
    let object = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let unit = lowered(CLUSTER_GROUP, object, Value::Null);
    assert!(unit.stall.is_some());
    assert!(matches!(&unit.work, engine::Work::Terraform(it) if it.state.expected));
}
