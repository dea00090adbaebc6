use engine::health::{items, text};

use super::*;

#[test]
fn templates_render_as_in_argo_cd_and_within_limits() {
    let file = read_yaml(include_bytes!("cases.yaml"), "cases.yaml").unwrap();
    let params = file["params"].as_object().unwrap();
    let mut wrong = Vec::new();
    for group in items(&file["groups"]) {
        let options = Vec::from_iter(items(&group["options"]).map(|it| text(it).to_owned()));
        for case in items(&group["cases"]) {
            let templates = Templates::new(group["syntax"] == "go", &options).unwrap();
            let (got, want) = (templates.with(params).text(text(&case[0])), text(&case[1]));
            let is_right = match (&got, want.strip_prefix('!')) {
                (Ok(got), None) => got == want,
                (Err(got), Some(part)) => got.contains(part),
                _ => false,
            };
            wrong.extend((!is_right).then(|| format!("{}: {got:?}", case[0])));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn no_function_panics_on_any_arguments() {
    use gotmpl::Value as Go;
    let json = [
        serde_json::json!("é(/"),
        serde_json::json!([null, "a"]),
        serde_json::json!({"a": {}}),
    ];
    let mut samples = vec![Go::Nil, "".into(), Go::Bool(false)];
    samples.extend([i64::MIN, -1, 0, 1, i64::MAX].map(Go::Int));
    samples.extend(json.iter().map(values::from_json));
    for function in functions::all().values() {
        for count in 0..=3 {
            for choice in 0..samples.len().pow(count) {
                let pick =
                    |place| samples[choice / samples.len().pow(place) % samples.len()].clone();
                let _ = function(&Vec::from_iter((0..count).map(pick)));
            }
        }
    }
}

#[test]
fn work_that_makes_few_bytes_ends_when_the_time_is_up() {
    let templates = Templates::new(true, &[]).unwrap();
    let time_left = &templates.go.as_ref().unwrap().time_left;
    time_left.set(std::time::Duration::from_millis(10));
    let slow = r#"{{range 100000000}}{{$_ := regexMatch "\\w{20}" "a"}}{{end}}"#;
    let error = templates.with(&Params::new()).text(slow).unwrap_err();
    assert!(error.contains("too many steps"), "{error}");
    assert!(time_left.get().is_zero());
}
