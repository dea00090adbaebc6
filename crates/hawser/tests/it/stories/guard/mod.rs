//! What the guard holds, and who can let it through.

mod approvals;
mod default;
mod history;
mod releases;
mod rules;

use super::prelude::*;

/// A Guard is the cluster's, so each rule is narrowed to the world's own units.
pub fn guard(world: &World, name: &str, rules: &[(&str, &str)]) -> Value {
    let rule = |(verdict, text): &(&str, &str)| {
        let text = format!("unit.namespace == '{}' && ({text})", world.name);
        json!({"verdict": verdict, "match": text})
    };
    let spec = json!({"rules": Value::from_iter(rules.iter().map(rule))});
    object(
        "Guard",
        &format!("{}-{name}", world.name),
        json!({"spec": spec}),
    )
}

/// Returns once the world's controller has taken it in.
pub async fn enforce(world: &World, guard: &Value) {
    let stored = world.kube.apply("test", guard).await;
    let is_it = |entry: &Value| {
        entry["guard"] == stored["metadata"]["name"]
            && entry["generation"] == stored["metadata"]["generation"]
    };
    let mut count = 1;
    while !world
        .controller
        .until_logged("read a Guard", count)
        .await
        .iter()
        .any(is_it)
    {
        count += 1;
    }
}

fn maps(prefix: &str, count: usize) -> Vec<Value> {
    (0..count)
        .map(|index| config_map(&format!("{prefix}{index}"), "1"))
        .collect()
}

fn inside(namespace: &str, object: Value) -> Value {
    with(object, json!({"metadata": {"namespace": namespace}}))
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

async fn is_unheld(world: &World, unit: &str) {
    world.no_plans().await;
    world
        .until_unit(unit, |unit| condition(unit, "Held").is_null())
        .await;
}
