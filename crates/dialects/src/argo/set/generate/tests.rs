use engine::health::{items, text};
use manifest::tree::MemoryTree;
use serde_json::{from_value, json};

use super::*;
use crate::argo::config::Entry;

impl Repositories for Arc<MemoryTree> {
    fn tree(
        &self,
        _: &str,
        _: &str,
        _: &str,
        _: Option<Duration>,
    ) -> Result<Arc<dyn Tree>, String> {
        Ok(self.clone())
    }
}

#[test]
fn generators_give_what_argo_cd_s_give() {
    let file = read_yaml(include_bytes!("cases.yaml"), "cases.yaml").unwrap();
    let files = file["files"].as_object().unwrap().iter();
    let tree = Arc::new(MemoryTree::from_files(
        files.map(|(path, it)| (&**path, text(it))),
    ));
    let mut config = Config::default();
    (config.projects).insert("default".to_owned(), Arc::new(Ok(Default::default())));
    for cluster in items(&file["clusters"]) {
        let data = ["name", "server", "project"]
            .map(|key| (key.to_owned(), text(&cluster[key]).to_owned()));
        let entry = Entry {
            name: text(&cluster["name"]).to_owned(),
            kind: "cluster".to_owned(),
            labels: from_value(cluster["labels"].clone()).unwrap(),
            annotations: from_value(cluster["annotations"].clone()).unwrap_or_default(),
            data: data.into(),
        };
        config.secrets.insert(entry.name.clone(), entry);
    }
    let mut wrong = Vec::new();
    for case in items(&file["cases"]) {
        let mut spec = json!({
            "goTemplate": case["go"] == true,
            "generators": case["generators"],
            "template": {
                "metadata": {"name": case["says"].as_str().unwrap_or("app")},
                "spec": {"project": "default", "destination": {"name": "lab"}},
            },
        });
        manifest::values::merge(&mut spec, case.get("spec").unwrap_or(&json!({})));
        config.parameters = from_value(case["parameters"].clone()).unwrap_or_default();
        let got = generate(&from_value(spec).unwrap(), &config, &tree);
        let is_right = match &got {
            Err(failure) => (case["error"].as_str()).is_some_and(|it| failure.message.contains(it)),
            Ok(all) if case["has"].is_object() => json!(all) == json!([case["has"]]),
            Ok(all) => {
                let mut names = Vec::from_iter(all.iter().map(|it| &*it.metadata.name));
                let mut want = Vec::from_iter(items(&case["want"]).map(text));
                names.sort_unstable();
                want.sort_unstable();
                !want.is_empty() && names == want
            }
        };
        wrong.extend((!is_right).then(|| {
            format!(
                "{}: {:?}",
                case["name"],
                got.map(|it| json!(it).to_string())
            )
        }));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
