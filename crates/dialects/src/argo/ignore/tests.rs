use manifest::GroupKind;
use serde_json::json;

use super::*;

fn id(group: &str, kind: &str, name: &str) -> ObjectId {
    ObjectId::new(GroupKind::new(group, kind), "shop", name)
}

fn rules(own: Value, settings: &[(&str, &str)]) -> Result<Rules, String> {
    let own: Vec<IgnoreDifferences> = serde_json::from_value(own).unwrap();
    let settings = (settings.iter()).map(|(key, text)| (key.to_string(), text.to_string()));
    Rules::read(&own, &settings.collect())
}

fn jq(text: &str) -> Result<Rules, String> {
    rules(json!([{"kind": "Pod", "jqPathExpressions": [text]}]), &[])
}

fn picked(rules: &Rules, desired: &Value, live: &Value) -> String {
    rules
        .pointers(&id("", "Pod", "web"), desired, live)
        .join(" ")
}

#[test]
fn entries_cover_by_pattern_and_name_and_argocd_cm_adds_its_own() {
    let own = json!([
        {"group": "apps", "kind": "Deployment", "name": "web", "jsonPointers": ["/spec/replicas", "no-slash"]},
        {"group": "*.example.com", "kind": "*", "namespace": "shop", "jsonPointers": ["/a"]},
        {"kind": "Pod", "namespace": "other", "jsonPointers": ["/b"]},
    ]);
    let settings = [
        (
            "resource.customizations.ignoreDifferences.Service",
            "jsonPointers: [/c]",
        ),
        (
            "resource.customizations.ignoreDifferences.apps_DaemonSet",
            "jsonPointers: [/d]",
        ),
        (
            "resource.customizations",
            "apps/DaemonSet: {ignoreDifferences: 'jsonPointers: [/lost]'}\n\
             batch/Job: {ignoreDifferences: 'jsonPointers: [/e]'}",
        ),
    ];
    let all = rules(own.clone(), &settings).unwrap();
    for (id, want) in [
        (id("apps", "Deployment", "web"), "/spec/replicas"),
        (id("apps", "Deployment", "api"), ""),
        (id("db.example.com", "Table", "x"), "/a"),
        (id("", "Pod", "x"), ""),
        (id("", "Service", "x"), "/c"),
        (id("serving.knative.dev", "Service", "x"), ""),
        (id("apps", "DaemonSet", "x"), "/d"),
        (id("batch", "Job", "x"), "/e"),
    ] {
        assert_eq!(all.pointers(&id, &json!({}), &json!({})).join(" "), want);
        assert_eq!(all.covers(&id), !want.is_empty(), "{id}");
    }
    assert_ne!(all.digest(), rules(own, &[]).unwrap().digest());

    let key = "resource.customizations.ignoreDifferences.all";
    let everywhere = rules(json!([]), &[(key, "jsonPointers: [/f]")]).unwrap();
    assert_eq!(picked(&everywhere, &json!({}), &json!({})), "/f");
    for text in ["jsonPointers: 3", "[", "- a", "jqPathExpressions: ['.[']"] {
        let fault = rules(json!([]), &[(key, text)]).err().unwrap();
        assert!(fault.contains(key), "{fault}");
    }
}

#[test]
#[rustfmt::skip]
fn jq_picks_fields() {
    let object = json!({
        "notes": {"a/b": "x", "c": "y"},
        "list": [{"name": "web", "n": 1, "tags": ["p"]}, {"name": "proxy", "n": 2.5}, {"name": "web-2", "n": 3, "tags": []}],
    });
    for (text, want) in [
        (r#".notes."a/b""#, "/notes/a~1b"),
        (r#".notes["a/b", "c"]"#, "/notes/a~1b /notes/c"),
        (".notes[], .absent", "/notes/a~1b /notes/c"),
        (".list[]?.tags", "/list/0/tags /list/2/tags"),
        (".list[].tags[]?", "/list/0/tags/0"),
        (".list[].tags[]", ""),
        (".list[-1].n, .list[9].n, .list[-9]", "/list/2/n"),
        (".list[1:][].n", "/list/1/n /list/2/n"),
        (".list[:1]", "/list/0"),
        (r#".list[] | select(.name == "proxy").n"#, "/list/1/n"),
        (r#".list[] | select(.n > 1 and (.name | startswith("web") | not))"#, "/list/1"),
        (r#".list[] | select(.n == 1.0 or (.name | test("-\\d$"))) | .n"#, "/list/0/n /list/2/n"),
        (r#".list[] | select(.name | IN("web", "proxy")) | .n"#, "/list/0/n /list/1/n"),
        (r#".list[] | select(any(.tags[]?; . == "p")) | .n"#, "/list/0/n"),
        (r#".list[] | select(.tags // [] | all(. == "q")) | .n"#, "/list/1/n /list/2/n"),
        (r#".list[] | select(.tags == []) | .tags"#, "/list/2/tags"),
        (r#".. | objects | select(has("c")) | .c"#, "/notes/c"),
        (r#".notes | select(keys | any(contains("/"))) | .c"#, "/notes/c"),
        ("if .list | length > 2 then .notes else .list end", "/notes"),
        (".absent // first(.list[].n)", "/list/0/n"),
        (".", ""),
    ] {
        let rules = jq(text).unwrap_or_else(|fault| panic!("{text}: {fault}"));
        assert_eq!(picked(&rules, &object, &object), want, "{text}");
    }
}

#[test]
#[rustfmt::skip]
fn what_jq_picks_in_the_live_object_is_found_in_the_desired_one() {
    let desired = json!({"list": [{"name": "web"}]});
    for (text, live, want) in [
        (".list[].ca", json!([{"name": "added", "ca": 1}, {"name": "web", "ca": 2}]), "/list/0/ca"),
        (".list[].ca", json!([{"name": "added", "ca": 1}, {"name": "web"}]), ""),
        (r#".list[] | select(.name == "added")"#, json!([{"name": "added"}, {"name": "web"}]), "/list"),
        (r#".list[] | select(.name == "added")"#, json!([{"name": "added"}, {"name": "edited"}]), ""),
    ] {
        assert_eq!(picked(&jq(text).unwrap(), &desired, &json!({"list": live})), want, "{text} {live}");
    }
}

#[test]
fn jq_that_could_loop_or_grow_is_refused_by_name() {
    for (text, name) in [
        ("repeat(.)", "function repeat/1"),
        ("recurse(.a)", "function recurse/1"),
        (".[range(1e9)]", "computed keys"),
        ("until(false; .)", "function until/2"),
        ("def f: f; f", "no def"),
        ("reduce .[] as $x (.; .)", "no reduce"),
        (r#"select("a" * 1e9)"#, "arithmetic"),
        ("select([.,.])", "build arrays"),
        (r#"select("\(.)")"#, "interpolation"),
        (". as $x | .", "variables"),
        (".a = 1", "assignments"),
        ("select(env)", "function env/0"),
        (r#"select(test("(a{999}){999}"))"#, "too large"),
        (".a == 1", "not a path"),
        (".a[", "not a jq expression"),
        (&"(".repeat(1000), "more than"),
        (&".a".repeat(600), "more than"),
    ] {
        let fault = jq(text).err().unwrap_or_else(|| panic!("{text} passed"));
        assert!(fault.starts_with("spec.ignoreDifferences[0].jqPathExpressions[0]: "));
        assert!(fault.contains(name), "{text}: {fault}");
    }
}

#[test]
fn jq_stays_within_its_stack_and_its_steps() {
    let deepest = [
        "(".repeat(119),
        "[".repeat(119),
        "-".repeat(119),
        "try ".repeat(119),
    ];
    for text in deepest.map(|text| text + ".") {
        assert!(jq(&text).is_ok() || !text.starts_with("try"));
    }
    let nested = format!("{}.a{}", "(".repeat(59), ")".repeat(59));
    let object = json!({"a": 1});
    assert_eq!(picked(&jq(&nested).unwrap(), &object, &object), "/a");
    // 5 to the power of 9 results.
    let doubling = "(.,.,.,.,.)|".repeat(9) + ".a";
    assert_eq!(picked(&jq(&doubling).unwrap(), &object, &object), "");
}

#[test]
fn a_trusted_manager_keeps_the_values_that_it_changed() {
    let desired = json!({"spec": {"replicas": 1, "paused": false, "args": ["a"], "ports": [
        {"port": 80, "to": 1}, {"port": 443, "to": 1},
    ]}});
    let owned = json!({"f:spec": {"f:replicas": {}, "f:paused": {}, "f:extra": {}, "f:ports": {
        r#"k:{"port":443,"protocol":"TCP"}"#: {".": {}, "f:to": {}},
    }}});
    let live = json!({
        "metadata": {"managedFields": [
            {"manager": "scaler", "fieldsV1": owned},
            {"manager": "kubectl", "fieldsV1": {"f:spec": {"f:args": {}}}},
        ]},
        "spec": {"replicas": 5, "paused": false, "extra": 1, "args": ["b"], "ports": [
            {"port": 443, "protocol": "TCP", "to": 2}, {"port": 80, "protocol": "TCP", "to": 2},
        ]},
    });
    let own = json!([{"kind": "Pod", "managedFieldsManagers": ["scaler"]}]);
    let pointers = picked(&rules(own, &[]).unwrap(), &desired, &live);
    assert_eq!(pointers, "/spec/ports/1/to /spec/replicas");
}
