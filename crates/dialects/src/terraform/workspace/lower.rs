//! Turns a Workspace and its ProviderConfig into a unit. No client.

use std::sync::Arc;
use std::time::Duration;

use api::terraform::names::{CONNECTION_SECRET_TYPE, EXTERNAL_NAME, NAMESPACED_GROUP, PAUSED};
use api::terraform::{KeyReference, Parameters, WorkspaceSpec, flux_module};
use engine::terraform::{
    Arguments, File, Limits, Module, OutputSecret, Pairs, Place, State, Text, Variable, Workspace,
};
use engine::{Conventions, Pause, Policy, Stall, Teardown, Unit};
use manifest::{Digest, GroupKind, ObjectId};
use serde_json::Value;

use super::{credentials, policies};
use crate::spec::read_spec;
use crate::terraform::Settings;
use crate::terraform::shared::{
    self, annotation, config_id, confine, invalid, key_of, refuse, stall,
};

/// Passes by itself when the ProviderConfig is applied after the Workspace.
pub const NO_CONFIG: &str = "ProviderConfigNotFound";

const TIMEOUT: Duration = Duration::from_secs(20 * 60);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// The ProviderConfig that a Workspace names.
pub fn config_of(id: &ObjectId, object: &Value) -> ObjectId {
    let reference = &object["spec"]["providerConfigRef"];
    let kind = match &*id.kind.group {
        NAMESPACED_GROUP => reference["kind"]
            .as_str()
            .unwrap_or("ClusterProviderConfig"),
        _ => "ProviderConfig",
    };
    let namespace = if kind == "ClusterProviderConfig" {
        ""
    } else {
        &id.namespace
    };
    let name = reference["name"].as_str().unwrap_or("default");
    ObjectId::new(GroupKind::new(&id.kind.group, kind), namespace, name)
}

/// `config` is the spec of its ProviderConfig, if that exists.
pub fn unit(
    id: &ObjectId,
    object: &Value,
    config: Option<&Value>,
    conventions: &Arc<Conventions>,
    settings: &Settings,
) -> Unit {
    let read =
        read_spec::<WorkspaceSpec>(object).and_then(|spec| Ok((policies::allowed(&spec)?, spec)));
    let workspace = read
        .as_ref()
        .map_err(Stall::clone)
        .and_then(|(allowed, spec)| {
            let mut workspace = workspace(id, object, spec, settings)?;
            workspace.limits = Limits {
                no_create: !allowed.create,
                no_update: !allowed.update,
            };
            let config_id = config_of(id, object);
            let spec = config.ok_or_else(|| missing(&config_id))?;
            credentials::configure(&mut workspace, &config_id, spec, settings)?;
            workspace.rests_on = Some(config_id);
            Ok(workspace)
        });
    let was_applied = super::status::was_applied(&object["status"]);
    let mut unit = shared::unit(id, object, conventions, workspace, was_applied);
    unit.policy = Policy {
        interval: settings.workspace_interval,
        retry_interval: LONGEST_RETRY,
        timeout: settings.timeout.unwrap_or(TIMEOUT),
        // While the spec does not say, the stall keeps the deletion waiting.
        teardown: Teardown::Delete,
        ..Policy::default()
    };
    let mut is_paused = annotation(object, PAUSED) == Some("true");
    if let Ok((allowed, spec)) = &read {
        is_paused |= !allowed.anything;
        // With no policy at all, the pause keeps the deletion waiting until one is chosen.
        if allowed.anything && !allowed.delete {
            unit.policy.teardown = Teardown::Orphan;
        }
        if let Ok(Some(source)) = flux_source(&spec.for_provider) {
            unit.source = source;
        }
        if spec.for_provider.enable_cli_logging {
            let warning = "spec.forProvider.enableTerraformCLILogging has no effect: a failed run's output is in the status";
            unit.warnings.push(warning.to_owned());
        }
    }
    if is_paused {
        unit.pause = Some(Pause::Indefinitely);
    }
    unit
}

fn missing(config: &ObjectId) -> Stall {
    match &*config.kind.kind {
        "ProviderConfig" | "ClusterProviderConfig" => stall(
            NO_CONFIG,
            format!("{config} not found; create it, or correct spec.providerConfigRef"),
        ),
        kind => invalid(format!(
            "spec.providerConfigRef.kind is '{kind}'; write ProviderConfig or ClusterProviderConfig"
        )),
    }
}

fn workspace(
    id: &ObjectId,
    object: &Value,
    spec: &WorkspaceSpec,
    settings: &Settings,
) -> Result<Workspace, Stall> {
    let given = &spec.for_provider;
    refuse(
        &[
            (
                "publishConnectionDetailsTo",
                spec.publish_connection_details_to.is_some(),
            ),
            ("providerRef", spec.provider_ref.is_some()),
        ],
        &[("", &spec.unknown), ("forProvider.", &given.unknown)],
    )?;
    // The provider drops each `../`, and does not resolve it.
    let entrypoint = given.entrypoint.replace("../", "");
    let path = shared::path_parts("spec.forProvider.entrypoint", &entrypoint)?.join("/");
    let (module, files) = module(id, given, &path, settings)?;
    Ok(Workspace {
        module,
        path,
        files,
        variables: variables(id, given)?,
        environment: environment(id, given),
        state: State {
            workspace: annotation(object, EXTERNAL_NAME)
                .unwrap_or(&id.name)
                .to_owned(),
            suffix: state_suffix(id),
            any_namespace: settings.trusts(&id.namespace),
            removes_workspace: true,

            ..State::default()
        },
        arguments: Arguments {
            init: given.init_args.clone(),
            plan: given.plan_args.clone(),
            apply: given.apply_args.clone(),
            destroy: given.destroy_args.clone(),
        },
        outputs: (spec.write_connection_secret_to_ref.as_ref()).map(|secret| OutputSecret {
            id: config_id("Secret", namespace_for(id, &secret.namespace), &secret.name),
            secret_type: CONNECTION_SECRET_TYPE,
            labels: Default::default(),
            annotations: Default::default(),
            keys: Vec::new(),
            type_suffix: None,
        }),
        ..Workspace::default()
    })
}

/// Part of the stored format: another suffix would lose the state. Workspaces may share an external
/// name, and a namespace for their state. The letter keeps the backend from reading a chunk number.
fn state_suffix(id: &ObjectId) -> String {
    let name = format!("{}/{}/{}", id.kind.group, id.namespace, id.name);
    let digest = Digest::of(name.as_bytes()).to_string();
    format!("w{}", &digest[..16])
}

fn module(
    id: &ObjectId,
    given: &Parameters,
    path: &str,
    settings: &Settings,
) -> Result<(Module, Vec<File>), Stall> {
    let module = match &*given.source {
        "Inline" if !path.is_empty() => {
            return Err(invalid(
                "an inline module has no directories; remove spec.forProvider.entrypoint",
            ));
        }
        "Inline" => {
            let is_json = given.inline_format.as_deref() == Some("JSON");
            let main = File {
                place: Place::Top,
                path: if is_json { "main.tf.json" } else { "main.tf" }.to_owned(),
                text: Text::Literal(given.module.clone()),
            };
            return Ok((Module::Inline, vec![main]));
        }
        "Remote" => Module::Remote {
            address: given.module.clone(),
            follows: given.remote_pull_policy.as_deref() != Some("IfNotPresent"),
        },
        "Flux" => {
            if let Some(source) = flux_source(given)? {
                confine(id, "spec.forProvider.module", &source.namespace, settings)?;
            }
            Module::Source
        }
        other => {
            return Err(invalid(format!(
                "spec.forProvider.source is '{other}'; write Inline, Remote or Flux"
            )));
        }
    };
    Ok((module, Vec::new()))
}

fn flux_source(given: &Parameters) -> Result<Option<ObjectId>, Stall> {
    if given.source != "Flux" {
        return Ok(None);
    }
    flux_module(&given.module).map(Some).ok_or_else(|| {
        invalid("write spec.forProvider.module as GitRepository::NAMESPACE/NAME or OCIRepository::NAMESPACE/NAME")
    })
}

/// A namespaced Workspace reaches only its own namespace, whatever a reference states.
fn namespace_for<'a>(id: &'a ObjectId, stated: &'a str) -> &'a str {
    if id.namespace.is_empty() {
        stated
    } else {
        &id.namespace
    }
}

fn referred(id: &ObjectId, kind: &str, reference: &Option<KeyReference>) -> Option<Text> {
    let KeyReference {
        name,
        namespace,
        key,
    } = reference.as_ref()?;
    Some(key_of(
        config_id(kind, namespace_for(id, namespace), name),
        key,
    ))
}

fn variables(id: &ObjectId, given: &Parameters) -> Result<Vec<Variable>, Stall> {
    let mut variables = Vec::from_iter(given.vars.iter().map(|var| Variable::Assigned {
        name: var.key.clone(),
        value: var.value.clone(),
    }));
    for (index, file) in given.var_files.iter().enumerate() {
        let text = match &*file.source {
            "ConfigMapKey" => referred(id, "ConfigMap", &file.config_map_key_ref),
            "SecretKey" => referred(id, "Secret", &file.secret_key_ref),
            _ => None,
        };
        let text = text.ok_or_else(|| {
            invalid(format!(
                "spec.forProvider.varFiles[{index}] lacks the reference for its source {}",
                file.source
            ))
        })?;
        let json = file.format.as_deref() == Some("JSON");
        variables.push(Variable::File { text, json });
    }
    variables.extend(given.varmap.iter().map(|map| Variable::File {
        text: Text::Literal(map.to_string()),
        json: true,
    }));
    Ok(variables)
}

fn environment(id: &ObjectId, given: &Parameters) -> Vec<Pairs> {
    let pairs = given.env.iter().map(|variable| {
        let referred = referred(id, "ConfigMap", &variable.config_map_key_ref)
            .or_else(|| referred(id, "Secret", &variable.secret_key_ref))
            .filter(|_| variable.value.is_empty());
        let text = referred.unwrap_or_else(|| Text::Literal(variable.value.clone()));
        Pairs::One(variable.name.clone(), text)
    });
    pairs.collect()
}
