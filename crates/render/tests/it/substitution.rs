use hawser_render::{Recipe, Substitution, VariablesFrom};
use serde_json::json;

use crate::{add_config, at, config_map, error, files, names, render, values, warnings};

fn with(inline: &[(&str, &str)], edit: impl FnOnce(&mut Substitution)) -> Recipe {
    let mut substitution = Substitution {
        inline: inline
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect(),
        strict: true,
        opt_out_key: "test/substitute".into(),
        ..Default::default()
    };
    edit(&mut substitution);
    Recipe {
        substitution: Some(substitution),
        ..at("")
    }
}

fn required(id: manifest::ObjectId) -> VariablesFrom {
    VariablesFrom {
        id,
        optional: false,
    }
}

#[test]
fn yaml_1_scripts_keep_their_own_variables() {
    let script = "data:\n  run: |\n    echo $A $${B} ${C:=x}\n    echo [${D}]\n";
    let inputs = files(&[("job.yaml", &(config_map("script") + script))]);
    let strict = with(&[("A", "a"), ("B", "b")], |_| {});
    let message = error(&render(&strict, &inputs));
    assert!(
        message.starts_with("job.yaml:8: ConfigMap/script: variable not set (strict mode): 'D';"),
        "{message}"
    );

    let lenient = render(
        &with(&[("A", "a"), ("B", "b")], |it| it.strict = false),
        &inputs,
    );
    assert_eq!(
        values(&lenient)[0]["data"]["run"],
        "echo $A ${B} x\necho []\n"
    );
    let [warning] = &warnings(&lenient)[..] else {
        panic!("{:?}", lenient.warnings)
    };
    assert!(
        warning.starts_with("job.yaml:8: ConfigMap/script: the variable 'D' is not set"),
        "{warning}"
    );

    for field in ["labels", "annotations"] {
        let marked = format!(
            "{}  {field}: {{test/substitute: disabled}}\n{script}",
            config_map("script")
        );
        let untouched = render(&strict, &files(&[("job.yaml", &marked)]));
        assert_eq!(
            values(&untouched)[0]["data"]["run"],
            "echo $A $${B} ${C:=x}\necho [${D}]\n"
        );
    }
}

#[test]
fn yaml_2_a_value_changes_type_as_in_flux_and_lost_quotes_are_reported() {
    let release = r#"apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: web
  labels:
    app: web
    version: "${X}"
spec:
  replicas: ${X}
  values:
    tag: '${X}'
    image: "web:${X}"
"#;
    let inputs = files(&[("web.yaml", release)]);
    for (text, want, became) in [
        ("004", json!(4), "a number"),
        ("yes", json!(true), "a boolean"),
        ("2.40", json!(2.4), "a number"),
        ("3", json!(3), "a number"),
    ] {
        let rendering = render(&with(&[("X", text)], |_| {}), &inputs);
        let object = &values(&rendering)[0];
        assert_eq!(
            object["spec"],
            json!({"replicas": want, "values": {"tag": want, "image": format!("web:{text}")}})
        );
        assert_eq!(object["metadata"], json!({"name": "web"}));
        let found = warnings(&rendering);
        let starts = [
            format!(
                "web.yaml:7: HelmRelease/web: metadata.labels.version is quoted, yet becomes {became} when 'X'"
            ),
            format!(
                "web.yaml:11: HelmRelease/web: spec.values.tag is quoted, yet becomes {became} when 'X'"
            ),
            "web.yaml:1: HelmRelease/web: one of its labels is not a string".to_owned(),
        ];
        assert_eq!(found.len(), starts.len(), "{found:?}");
        assert!(
            found
                .iter()
                .zip(&starts)
                .all(|(found, start)| found.starts_with(start)),
            "{found:?}"
        );
    }
    let inputs = files(&[(
        "web.yaml",
        &release.replace("    image: \"web:${X}\"\n", ""),
    )]);
    let kept = render(&with(&[("X", "\"004\"")], |_| {}), &inputs);
    assert_eq!(
        values(&kept)[0]["metadata"]["labels"],
        json!({"app": "web", "version": "004"})
    );
    assert!(kept.warnings.is_empty());
}

#[test]
fn later_sources_win_and_newlines_are_stripped() {
    let mut inputs = files(&[("a.yaml", &config_map("${a}-${b}-${c}"))]);
    let first = add_config(
        &mut inputs,
        "ConfigMap",
        &[("a", b"map\n"), ("b", b"map"), ("c", b"map")],
    );
    let second = add_config(
        &mut inputs,
        "Secret",
        &[("b", b"sec\nret"), ("c", b"hidden"), ("unused", b"\xff")],
    );
    let recipe = with(&[("c", "inline")], |it| {
        it.from = vec![required(first), required(second)]
    });
    let rendering = render(&recipe, &inputs);
    assert_eq!(names(&rendering), ["map-secret-inline"]);
    assert_eq!(rendering.secrets, ["secret"]);
}

#[test]
fn a_missing_source_is_an_error_unless_optional_and_no_variables_means_no_substitution() {
    let mut inputs = files(&[("a.yaml", &config_map("${a:=default}"))]);
    let id = add_config(&mut inputs, "ConfigMap", &[("a.b", b"")]);
    let recipe = |optional, always| {
        with(&[], |it| {
            (it.from, it.always) = (
                vec![VariablesFrom {
                    id: id.clone(),
                    optional,
                }],
                always,
            )
        })
    };
    assert!(error(&render(&recipe(true, false), &inputs)).contains("'a.b' is not a valid name"));
    inputs.configs.insert(id.clone(), None);
    assert!(
        error(&render(&recipe(false, false), &inputs))
            .starts_with("ConfigMap/ns/vars: it is named")
    );
    assert_eq!(
        names(&render(&recipe(true, false), &inputs)),
        ["${a:=default}"]
    );
    assert_eq!(names(&render(&recipe(true, true), &inputs)), ["default"]);
    inputs.configs.clear();
    assert!(error(&render(&recipe(true, true), &inputs)).contains("not known"));
}

#[test]
fn a_malformed_placeholder_is_reported_with_its_field() {
    let inputs = files(&[(
        "a.yaml",
        &(config_map("a") + "data: {ok: '${a}', ci: 'x ${{ y }}'}"),
    )]);
    let message = error(&render(&with(&[("a", "1")], |_| {}), &inputs));
    assert!(
        message.contains("ConfigMap/a: data.ci: a placeholder is malformed"),
        "{message}"
    );
}

#[test]
fn an_object_whose_name_is_blanked_is_dropped_with_a_warning() {
    let rendering = render(
        &with(&[("a", "")], |_| {}),
        &files(&[("a.yaml", &config_map("${a}"))]),
    );
    assert!(names(&rendering).is_empty());
    assert!(warnings(&rendering)[0].contains("metadata.name is empty"));
}

#[test]
fn no_message_holds_a_secret() {
    let data = |line: &str| format!("{}data:\n  {line}\n", config_map("a"));
    for (text, value, complaint) in [
        (
            data("a: ${s}"),
            &b"*marker"[..],
            "not valid YAML after substituting 's'",
        ),
        (data("a: ${s}"), b"marker: b: c", "not valid YAML"),
        (data("a: ${s}"), b"!!int marker", "not valid YAML"),
        (data("a: ${s}"), b"\"marker", "not valid YAML"),
        (data("a: ${s}"), b"marker\xff", "not UTF-8"),
        (data("a: ${s:3:-1}"), b"marker", "negative length"),
        (data("${s}: a\n  ${s,}: b"), b"marker", "not valid YAML"),
        (
            config_map("${s}") + "---\n" + &config_map("${s,}"),
            b"marker",
            "same name",
        ),
    ] {
        let mut inputs = files(&[("a.yaml", &text)]);
        let id = add_config(&mut inputs, "Secret", &[("s", value)]);
        let rendering = render(&with(&[], |it| it.from = vec![required(id)]), &inputs);
        let said = error(&rendering) + &warnings(&rendering).concat();
        assert!(
            said.contains(complaint) && !said.contains("marker"),
            "{said}"
        );
    }
}

#[test]
fn what_an_operator_makes_of_a_secret_is_a_secret_too() {
    let mut inputs = files(&[("a.yaml", &config_map("${s^^}-${s:2}"))]);
    let id = add_config(&mut inputs, "Secret", &[("s", b"marker")]);
    let rendering = render(&with(&[], |it| it.from = vec![required(id)]), &inputs);
    assert_eq!(rendering.secrets, ["MARKER", "marker", "rker"]);
}

#[test]
fn aliases_in_a_variable_count_for_each_object() {
    let objects = ('a'..='q').map(|name| config_map(&name.to_string()) + "data: ${A}\n---\n");
    let inputs = files(&[("a.yaml", &String::from_iter(objects))]);
    let message = error(&render(&with(&[("A", &crate::aliased())], |_| {}), &inputs));
    assert!(
        message.contains("ConfigMap/p: all values come to more than 256 MiB"),
        "{message}"
    );
}
