//! Disarms what would make the API server call a pod, or a host outside this machine.
//!
//! Simulated pods answer nothing. Left alone, a webhook behind a Service would refuse
//! every write that it matches, and an APIService would break discovery.

use std::net::IpAddr;

use serde_json::{Value, json};

/// The name of the `matchConditions` entry that switches a webhook off.
pub const CONDITION: &str = "hawser.dev/bypass";

/// What [`screen`] decided, with the reason to show the user.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Bypass {
    /// Do not apply the object.
    Skip(String),
    /// Apply the object as `screen` changed it.
    Changed(String),
}

/// Prepares a rendered object for the local cluster. `None` means that it is fine as it is.
///
/// A malformed object is left for the API server to refuse.
pub fn screen(object: &mut Value, allow_external: bool) -> Option<Bypass> {
    let (group, _version) = object["apiVersion"].as_str()?.split_once('/')?;
    match (group, object["kind"].as_str()?) {
        ("apiregistration.k8s.io", "APIService") => {
            let why = needs_pod(&object["spec"]["service"])?;
            Some(Bypass::Skip(format!("this API is not served: {why}")))
        }
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            drop_conversion(object, allow_external).map(Bypass::Changed)
        }
        (
            "admissionregistration.k8s.io",
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
        ) => switch_webhooks(object, allow_external).map(Bypass::Changed),
        _ => None,
    }
}

fn drop_conversion(crd: &mut Value, allow_external: bool) -> Option<String> {
    let conversion = crd.pointer_mut("/spec/conversion")?;
    let why = obstacle(&conversion["webhook"]["clientConfig"], allow_external)?;
    *conversion = json!({"strategy": "None"});
    Some(format!("versions are not converted: {why}"))
}

/// Switches off each webhook that must not be called, and back on each that may be again.
/// Returns the reasons for those that are off.
pub(crate) fn switch_webhooks(configuration: &mut Value, allow_external: bool) -> Option<String> {
    let mut reasons = Vec::new();
    for webhook in configuration.get_mut("webhooks")?.as_array_mut()? {
        match obstacle(&webhook["clientConfig"], allow_external) {
            Some(why) => {
                switch_off(webhook);
                let name = webhook["name"].as_str().unwrap_or_default();
                reasons.push(format!("webhook {name} is not called: {why}"));
            }
            None => switch_on(webhook),
        }
    }
    (!reasons.is_empty()).then(|| reasons.join("; "))
}

fn switch_off(webhook: &mut Value) {
    let never = json!({"name": CONDITION, "expression": "false"});
    match &mut webhook["matchConditions"] {
        Value::Array(conditions) => match conditions
            .iter_mut()
            .find(|entry| entry["name"] == CONDITION)
        {
            Some(ours) => *ours = never,
            None => conditions.push(never),
        },
        unset @ Value::Null => *unset = json!([never]),
        _ => {}
    }
}

fn switch_on(webhook: &mut Value) {
    if let Some(Value::Array(conditions)) = webhook.get_mut("matchConditions") {
        conditions.retain(|entry| entry["name"] != CONDITION);
    }
}

/// Why the API server must not call this `clientConfig`.
fn obstacle(client_config: &Value, allow_external: bool) -> Option<String> {
    if let Some(why) = needs_pod(&client_config["service"]) {
        return Some(why);
    }
    let url = client_config["url"].as_str().filter(|_| !allow_external)?;
    // Only the host is shown, since a path can hold a token.
    let uri = url.parse::<http::Uri>().ok();
    match uri.as_ref().and_then(http::Uri::host) {
        Some(host) if is_loopback(host) => None,
        host => Some(format!(
            "{} is outside this machine, and --allow-external is not set",
            host.unwrap_or("its URL")
        )),
    }
}

fn needs_pod(service: &Value) -> Option<String> {
    let part = |key: &str| service[key].as_str().unwrap_or_default();
    service.is_object().then(|| {
        format!(
            "Service {}/{} needs a real pod",
            part("namespace"),
            part("name")
        )
    })
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|ip| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn webhooks(webhooks: Value) -> Value {
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "webhooks": webhooks,
        })
    }

    fn service() -> Value {
        json!({"service": {"namespace": "shop", "name": "hook"}})
    }

    #[test]
    fn only_loopback_urls_are_called_by_default() {
        for (config, allow_external, bypassed) in [
            (service(), false, true),
            (service(), true, true),
            (json!({"url": "https://127.0.0.1:8443/check"}), false, false),
            (json!({"url": "https://[::1]:8443"}), false, false),
            (json!({"url": "https://LocalHost/"}), false, false),
            (json!({"url": "https://example.com/hunter2"}), false, true),
            (json!({"url": "https://example.com/"}), true, false),
            (
                json!({"url": "https://127.0.0.1.example.com/"}),
                false,
                true,
            ),
            (
                json!({"url": "https://localhost@example.com/"}),
                false,
                true,
            ),
            (json!({"url": "not a url"}), false, true),
        ] {
            let before = webhooks(json!([{"name": "a", "clientConfig": config}]));
            let mut object = before.clone();
            let verdict = screen(&mut object, allow_external);
            assert_eq!(
                (verdict.is_some(), object != before),
                (bypassed, bypassed),
                "{config}"
            );
            assert!(!format!("{verdict:?}").contains("hunter2"));
        }
    }

    #[test]
    fn screening_twice_adds_one_condition_after_the_users_own() {
        let own = json!({"name": "own", "expression": "true"});
        let mut object =
            webhooks(json!([{"name": "a", "clientConfig": service(), "matchConditions": [own]}]));
        for _ in 0..2 {
            let reason = "webhook a is not called: Service shop/hook needs a real pod";
            assert_eq!(
                screen(&mut object, false),
                Some(Bypass::Changed(reason.into()))
            );
        }
        let ours = json!({"name": CONDITION, "expression": "false"});
        assert_eq!(object["webhooks"][0]["matchConditions"], json!([own, ours]));
    }

    #[test]
    fn an_api_service_is_skipped_only_if_a_pod_serves_it() {
        let screened = |spec| {
            let mut object = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "spec": spec});
            screen(&mut object, true)
        };
        assert!(matches!(screened(service()), Some(Bypass::Skip(_))));
        assert_eq!(screened(json!({"service": null})), None);
    }

    #[test]
    fn webhook_conversion_becomes_none() {
        let mut crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "spec": {"conversion": {"strategy": "Webhook", "webhook": {"clientConfig": service()}}},
        });
        assert!(matches!(screen(&mut crd, false), Some(Bypass::Changed(_))));
        assert_eq!(crd["spec"]["conversion"], json!({"strategy": "None"}));
        assert_eq!(screen(&mut crd, false), None);
    }

    #[test]
    fn malformed_objects_are_left_as_they_are() {
        for before in [
            json!(null),
            json!([1]),
            json!({"apiVersion": "example.com/v1", "kind": "APIService", "spec": service()}),
            webhooks(json!("a")),
            webhooks(json!([null, 1, [], {"clientConfig": 1}])),
            webhooks(json!([{"clientConfig": service(), "matchConditions": "a"}])),
        ] {
            let mut object = before.clone();
            screen(&mut object, false);
            assert_eq!(object, before);
        }
    }
}
