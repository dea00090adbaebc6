//! Where a Terraform's state is. The names are tofu-controller's, so that its state is found.

use api::terraform::{Cloud, TerraformSpec};
use engine::Stall;
use engine::terraform::{File, Pairs, Place, Setting, State, Text};
use manifest::ObjectId;
use serde_json::Value;

use crate::terraform::Settings;
use crate::terraform::shared::{config_id, refuse};

/// Takes the place of any backend that the module has.
const OVERRIDE_FILE: &str = "backend_override.tf";

pub fn state(
    id: &ObjectId,
    spec: &TerraformSpec,
    settings: &Settings,
) -> Result<(State, Option<File>), Stall> {
    let config = spec.backend_config.clone().unwrap_or_default();
    let block = match &spec.cloud {
        Some(cloud) => Some(cloud_block(cloud)),
        None if config.disable || config.custom_configuration.is_empty() => None,
        None => Some(config.custom_configuration),
    };
    let overrides_module = block.is_none() && !config.disable;
    // That kubeconfig may lead to another cluster, and ours would not have the state.
    let is_elsewhere =
        overrides_module && !config.in_cluster_config && !config.config_path.is_empty();
    refuse(&[("backendConfig.configPath", is_elsewhere)], &[])?;
    let or = |text: &str, default: &str| if text.is_empty() { default } else { text }.to_owned();
    let settings_from = spec.backend_configs_from.iter().map(|from| {
        let keys = from.keys.as_ref().filter(|keys| !keys.is_empty());
        Setting::Strings(Pairs::Keys {
            object: config_id(&from.kind, &id.namespace, &from.name),
            keys: keys.map(|keys| keys.iter().map(|key| (key.clone(), key.clone())).collect()),
            prefix: String::new(),
            optional: from.optional,
        })
    });
    let lock = (spec.tfstate.as_ref()).filter(|it| it.force_unlock.as_deref() == Some("yes"));
    let state = State {
        workspace: or(&spec.workspace, "default"),
        suffix: or(&config.secret_suffix, &id.name),
        namespace: id.namespace.to_string(),
        labels: config.labels,
        overrides_module,
        any_namespace: settings.trusts(&id.namespace),
        settings: settings_from.collect(),
        unlock: (lock.map(|it| it.lock_identifier.clone())).filter(|lock| !lock.is_empty()),

        ..State::default()
    };
    let file = block.map(|block| File {
        place: Place::Root,
        path: OVERRIDE_FILE.to_owned(),
        text: Text::Literal(format!("terraform {{\n{block}\n}}\n")),
    });
    Ok((state, file))
}

fn cloud_block(cloud: &Cloud) -> String {
    let quoted = |text: &String| {
        let json = Value::from(&**text).to_string();
        json.replace("${", "$${").replace("%{", "%%{")
    };
    let setting = |name: &str, text: &String| match text.is_empty() {
        true => String::new(),
        false => format!("{name} = {}\n", quoted(text)),
    };
    let tags = Vec::from_iter(cloud.workspaces.tags.iter().map(quoted));
    let tags = match tags.is_empty() {
        true => String::new(),
        false => format!("tags = [{}]\n", tags.join(", ")),
    };
    format!(
        "cloud {{\n{}{}{}workspaces {{\n{}{tags}}}\n}}",
        setting("organization", &cloud.organization),
        setting("hostname", &cloud.hostname),
        setting("token", &cloud.token),
        setting("name", &cloud.workspaces.name),
    )
}
