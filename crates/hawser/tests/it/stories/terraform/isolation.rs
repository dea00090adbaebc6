//! What a run can see, and what of it others can.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use super::*;

fn below(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap());
    let with_own = |entry: std::fs::DirEntry| match entry.file_type().unwrap().is_dir() {
        true => [vec![entry.path()], below(&entry.path())].concat(),
        false => vec![entry.path()],
    };
    entries.flat_map(with_own).collect()
}

#[tokio::test]
async fn a_run_has_only_what_it_was_given_and_shows_no_secret() {
    const SECRETS: [&str; 3] = ["correct-horse", "battery-staple", "made-up-by-the-module"];
    let infra = Infra::start("tf-secrets").await;
    let look = "env > env; cat ~/.hawser-state > config; cp /proc/$PPID/cmdline arguments; \
                ls -ld ~/.. > mode; echo $TOKEN; test -e fine";
    let outputs = r#"
        variable "password" {}
        locals { key = sensitive(join("-", ["made", "up", "by", "the", "module"])) }
        output "unmarked" { value = "db://${var.password}@host" }
        output "key" {
          value     = local.key
          sensitive = true
        }"#;
    let input = "input = [var.password, nonsensitive(local.key)]";
    infra.module("db", &[outputs, &script("look", look, input)]);
    let revision = infra.push().await;
    let data = json!({"password": SECRETS[0], "token": SECRETS[1]});
    infra.kube.apply("test", &secret("given", data)).await;
    let token =
        json!({"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "given", "key": "token"}}});
    // Meant for a provider. The backend must not take it.
    let host = json!({"name": "KUBE_HOST", "value": infra.repo.server().url()});
    let spec = json!({
        "varsFrom": [{"kind": "Secret", "name": "given", "varsKeys": ["password"]}],
        "runnerPodTemplate": {"spec": {"env": [token, host]}},
        "writeOutputsToSecret": {"name": "out"},
        "retryInterval": "1h",
    });
    infra.declare("db", spec).await;
    let plan = infra.holds_another("db", "").await;
    let mut shown = infra.plan().await.to_string();
    assert_has!(shown, "db://***@host");
    let names = infra.kube.names("Secret").await;
    let stored = names.iter().find(|name| name.ends_with("-plan-0")).unwrap();
    let packed = decoded(&infra.kube.get(&format!("Secret/{stored}")).await, "part");
    let mut bundle = Vec::new();
    flate2::read::GzDecoder::new(&*packed)
        .read_to_end(&mut bundle)
        .unwrap();
    assert!(
        !String::from_utf8_lossy(&bundle).contains(SECRETS[1]),
        "a credential is stored"
    );
    infra.change("db", json!({"approvePlan": plan})).await;
    shown += &infra.tells("db", "Ready", "Output: ***").await;
    infra.write("fine", "");
    infra.change("db", json!({"approvePlan": "auto"})).await;
    shown += &infra.applied("db", &revision).await.to_string();

    let out = infra.kube.get("Secret/out").await;
    assert_eq!(decoded(&out, "key"), SECRETS[2].as_bytes());
    for list in ["Event/", "History/"] {
        shown += &infra.kube.get(list).await.to_string();
    }
    shown += &(infra.controller.log() + &infra.read("arguments").unwrap_or_default());
    for secret in SECRETS {
        assert!(!shown.contains(secret), "{secret} in {shown}");
    }
    let environment = infra.read("env").unwrap();
    assert_has!(environment, "TOKEN=battery-staple");
    assert!(
        !environment.contains("HAWSER_") && !environment.contains("KUBECONFIG"),
        "{environment}"
    );
    let config: Value = serde_json::from_str(&infra.read("config").unwrap()).unwrap();
    assert_eq!(config["users"], Value::Null);
    assert_has!(infra.read("mode").unwrap(), "drwx------");
    let left = below(infra.controller.directory());
    assert!(
        !left
            .iter()
            .any(|path| path.ends_with("work") || path.ends_with("given")),
        "{left:?}"
    );
}

#[tokio::test]
async fn a_provider_is_cached_once_for_all_units() {
    let infra = Infra::start("tf-cache").await;
    let names = ["a", "b", "c"];
    for name in names {
        let locate =
            format!("readlink ~/../work/{name}/.terraform/providers/*/*/local/*/* > {name}.path");
        infra.module(name, &[&file(name, "1"), &script("locate", &locate, "")]);
    }
    let revision = infra.push().await;
    for name in names {
        infra.declare(name, json!({"approvePlan": "auto"})).await;
    }
    for name in names {
        infra.applied(name, &revision).await;
    }
    assert_eq!(infra.ran("init"), 6, "none had to try again");
    let paths = names.map(|name| infra.read(&format!("{name}.path")).unwrap());
    assert!(paths.iter().all(|path| *path == paths[0]), "{paths:?}");
    let all = below(infra.controller.directory());
    let cached: Vec<_> = all
        .iter()
        .filter(|path| path.ends_with("2.9.0/linux_amd64"))
        .collect();
    assert_eq!(cached.len(), 1, "{cached:?}");
    assert_eq!(Path::new(paths[0].trim()), cached[0]);
    let cache = cached[0]
        .ancestors()
        .find(|path| path.ends_with("providers"))
        .unwrap();
    assert_eq!(
        cache.metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
}
