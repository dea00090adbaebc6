//! The health of an Application, as the Application that delivers it sees it.

use engine::health::{Health, items, text};
use serde_json::Value;

/// A health that was judged before the spec changed, or before a sync, would let a wave go early.
pub fn assess(app: &Value) -> Health {
    let status = &app["status"];
    if !is_current(app) {
        return Health::Progressing("its status is not about its present spec yet".into());
    }
    if is_syncing(app) {
        return Health::Progressing("it is syncing".into());
    }
    // Its health is then that of what it had before, or of nothing at all.
    if status["sync"]["status"] == "Unknown" {
        let cause = error(app).map_or("it cannot be compared", |it| text(&it["message"]));
        return Health::Unknown(cause.into());
    }
    let word = text(&status["health"]["status"]);
    let worst = items(&status["resources"]).find(|it| it["health"]["status"] == word);
    let message = match worst.filter(|it| !text(&it["health"]["message"]).is_empty()) {
        Some(it) => {
            let [kind, name] = [&it["kind"], &it["name"]].map(text);
            format!("{kind}/{name}: {}", text(&it["health"]["message"])).into()
        }
        None if word.is_empty() => "it has no health yet".into(),
        None => format!("it is {word}").into(),
    };
    match word {
        "Healthy" => Health::Ready,
        "Degraded" => Health::Failed(message),
        "Suspended" => Health::Paused(message),
        "Unknown" => Health::Unknown(message),
        _ => Health::Progressing(message),
    }
}

/// The first of its conditions that is an error.
pub fn error(app: &Value) -> Option<&Value> {
    items(&app["status"]["conditions"]).find(|it| text(&it["type"]).ends_with("Error"))
}

/// Whether the last operation was about the sources and revisions that it is now compared with.
pub fn has_tried(app: &Value) -> bool {
    let status = &app["status"];
    let (sync, result) = (&status["sync"], &status["operationState"]["syncResult"]);
    let is_list = !sync["comparedTo"]["sources"][0].is_null();
    let [sources, revisions] = match is_list {
        true => ["sources", "revisions"],
        false => ["source", "revision"],
    };
    result.is_object()
        && same(&result[revisions], &sync[revisions])
        && same(&result[sources], &sync["comparedTo"][sources])
}

/// Whether an operation is asked for or running.
pub fn is_syncing(app: &Value) -> bool {
    let phase = text(&app["status"]["operationState"]["phase"]);
    !app["operation"].is_null() || ["Running", "Terminating"].contains(&phase)
}

/// Whether the status is about the present spec. Argo's status states no generation.
pub fn is_current(app: &Value) -> bool {
    let (spec, compared) = (&app["spec"], &app["status"]["sync"]["comparedTo"]);
    let sources = if spec["sources"][0].is_null() {
        "source"
    } else {
        "sources"
    };
    // Argo CD fills in the server of a destination that is given by name.
    let cluster = match text(&spec["destination"]["name"]) {
        "" => "server",
        _ => "name",
    };
    let destination =
        |field: &&str| same(&spec["destination"][field], &compared["destination"][field]);
    compared.is_object()
        && same(&spec[sources], &compared[sources])
        && [cluster, "namespace"].iter().all(destination)
}

/// Equal but for empty values, which a round trip through the types leaves out.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(x), Value::Object(y)) => {
            let only_in_b = y.iter().filter(|(key, _)| !x.contains_key(*key));
            x.iter().all(|(key, value)| same(value, &b[key]))
                && only_in_b.into_iter().all(|(_, value)| is_empty(value))
        }
        (Value::Array(x), Value::Array(y)) => {
            x.len() == y.len() && x.iter().zip(y).all(|(a, b)| same(a, b))
        }
        _ => a == b || (is_empty(a) && is_empty(b)),
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Array(items) => items.is_empty(),
        _ => value.is_null() || *value == false || *value == "",
    }
}
