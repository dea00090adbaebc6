//! Turns a Terraform into a unit. No client.

use std::sync::Arc;
use std::time::Duration;

use api::flux::names::SOURCE_GROUP;
use api::terraform::names::BREAK_THE_GLASS;
use api::terraform::{HealthCheck, TerraformSpec};
use engine::terraform::{Arguments, Consent, Mode, OutputSecret, Probe, Program, Workspace};
use engine::{Conventions, Pause, Policy, Stall, Teardown, Unit};
use manifest::{GroupKind, ObjectId};
use serde_json::Value;

use super::{backend, inputs, template};
use crate::spec::{period, read_spec};
use crate::terraform::Settings;
use crate::terraform::shared::{self, config_id, confine, invalid, refuse};

/// tofu-controller sets none, and some resources take an hour.
const TIMEOUT: Duration = Duration::from_secs(4 * 3600);
const RETRY: Duration = Duration::from_secs(15);
const LONGEST_RETRY: Duration = Duration::from_secs(24 * 3600);
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);
const DEFAULT_ACCOUNT: &str = "tf-runner";
pub const TYPE_SUFFIX: &str = "__type";

pub fn unit(
    id: &ObjectId,
    object: &Value,
    conventions: &Arc<Conventions>,
    settings: &Settings,
) -> Unit {
    let read = read_spec::<TerraformSpec>(object);
    let lowered = (read.as_ref().map_err(Stall::clone))
        .and_then(|spec| workspace(id, object, spec, settings));
    let was_applied = super::status::was_applied(&object["status"]);
    let mut unit = shared::unit(id, object, conventions, lowered, was_applied);
    // A spec that cannot be read may ask for it, and the stall keeps the deletion waiting.
    let destroys = (read.as_ref()).map_or(true, |spec| spec.destroy_resources_on_deletion);
    let spec = read.unwrap_or_default();
    let near = |kind, namespace: &str, name: &str| {
        let namespace = if namespace.is_empty() {
            &id.namespace
        } else {
            namespace
        };
        ObjectId::new(kind, namespace, name)
    };
    let source = &spec.source_ref;
    let kind = GroupKind::new(SOURCE_GROUP, &source.kind);
    unit.source = near(kind, &source.namespace, &source.name);
    let needs = spec.depends_on.iter();
    (unit.needs).extend(needs.map(|it| near(id.kind.clone(), &it.namespace, &it.name)));
    let (retry, default) = match spec.retry_strategy.as_deref() {
        Some("ExponentialBackoff") => (&spec.max_retry_interval, LONGEST_RETRY),
        _ => (&spec.retry_interval, RETRY),
    };
    unit.policy = Policy {
        interval: period(&spec.interval),
        retry_interval: retry.as_ref().map_or(default, period),
        timeout: settings.timeout.unwrap_or(TIMEOUT),
        teardown: if destroys {
            Teardown::Delete
        } else {
            Teardown::Orphan
        },
        outlives_dependants: true,
        ..Policy::default()
    };
    // Flux drops a suspended unit's objects from its books. tofu-controller lets the deletion wait.
    match (spec.suspend, unit.deleting) {
        (true, true) => unit.pause = Some(Pause::Indefinitely),
        (suspend, _) => unit.suspended = suspend,
    }
    unit.warnings = pod_warning(&spec).into_iter().collect();
    unit
}

fn workspace(
    id: &ObjectId,
    object: &Value,
    spec: &TerraformSpec,
    settings: &Settings,
) -> Result<Workspace, Stall> {
    refuse_what_we_lack(object, spec)?;
    confine(id, "spec.sourceRef", &spec.source_ref.namespace, settings)?;
    for dependency in &spec.depends_on {
        confine(id, "spec.dependsOn", &dependency.namespace, settings)?;
    }
    let path = shared::path_parts("spec.path", &spec.path)?;
    let mode = mode(spec);
    let (state, backend_file) = backend::state(id, spec, settings)?;
    let mut files = Vec::from_iter(backend_file);
    files.extend(inputs::files(id, spec)?);
    let plan_name = format!("tfplan-{}-{}", state.workspace, id.name);
    let readable = spec.store_readable_plan.as_deref();
    let template = "hawser does not expand main.tf.tpl; commit the main.tf that it gives";
    Ok(Workspace {
        files,
        refused_files: vec![("main.tf.tpl".to_owned(), template.to_owned())],
        values: inputs::values(id, spec)?,
        variables: inputs::variable_files(spec, &path)?,
        path: path.join("/"),
        environment: inputs::environment(id, spec)?,
        cli_config: inputs::cli_config(id, spec, settings)?,
        state,
        arguments: arguments(spec),
        targets: spec.targets.clone(),
        destroy: spec.destroy && mode != Mode::DriftOnly,
        mode,
        ignores_drift: spec.disable_drift_detection && !spec.force,
        // The number counts the first run too.
        retries: (spec.remediation.as_ref())
            .and_then(|remediation| u32::try_from(remediation.retries).ok())
            .map(|runs| runs.saturating_sub(1)),
        outputs: outputs(id, spec)?,
        plan_text: (readable == Some("human"))
            .then(|| config_id("ConfigMap", &id.namespace, &plan_name)),
        plan_json: (readable == Some("json"))
            .then(|| config_id("Secret", &id.namespace, &format!("{plan_name}.json"))),
        probes: (spec.health_checks.iter().enumerate())
            .map(|(index, check)| probe(index, check))
            .collect::<Result<_, _>>()?,
        ..Workspace::default()
    })
}

fn refuse_what_we_lack(object: &Value, spec: &TerraformSpec) -> Result<(), Stall> {
    let pod = &spec.runner_pod_template.spec;
    let account = spec.service_account_name.as_deref().unwrap_or_default();
    let is_pinned = shared::program(object)? != Program::default();
    let unlocks = spec
        .tfstate
        .as_ref()
        .and_then(|it| it.force_unlock.as_deref());
    refuse(
        &[
            (
                "webhooks",
                spec.webhooks.iter().any(|hook| hook["enabled"] != false),
            ),
            ("breakTheGlass", spec.break_the_glass),
            ("branchPlanner", spec.branch_planner.is_some()),
            ("enterprise", spec.enterprise.is_some()),
            ("tfstate.forceUnlock: auto", unlocks == Some("auto")),
            // It is an identity at some cloud, which a run would lack, or take from elsewhere.
            (
                "serviceAccountName",
                !["", DEFAULT_ACCOUNT].contains(&account),
            ),
            // It chooses the program and its version, unless our annotations do.
            (
                "runnerPodTemplate.spec.image",
                !pod.image.is_empty() && !is_pinned,
            ),
            ("runnerPodTemplate.spec.volumes", !pod.volumes.is_empty()),
            (
                "runnerPodTemplate.spec.volumeMounts",
                !pod.volume_mounts.is_empty(),
            ),
            (
                "runnerPodTemplate.spec.initContainers",
                !pod.init_containers.is_empty(),
            ),
            (
                "runnerPodTemplate.spec.hostAliases",
                !pod.host_aliases.is_empty(),
            ),
        ],
        &[
            ("", &spec.unknown),
            ("runnerPodTemplate.spec.", &pod.unknown),
        ],
    )?;
    match object["metadata"]["annotations"][BREAK_THE_GLASS].is_null() {
        true => Ok(()),
        false => Err(shared::stall(
            crate::spec::UNSUPPORTED_FIELD,
            format!(
                "this version of hawser does not support {BREAK_THE_GLASS}; remove it to go on"
            ),
        )),
    }
}

fn pod_warning(spec: &TerraformSpec) -> Option<String> {
    let (metadata, pod) = (
        &spec.runner_pod_template.metadata,
        &spec.runner_pod_template.spec,
    );
    let grace = spec.runner_termination_grace_period_seconds;
    let fields = [
        (
            "alwaysCleanupRunnerPod",
            spec.always_cleanup_runner_pod == Some(false),
        ),
        (
            "runnerTerminationGracePeriodSeconds",
            grace.is_some_and(|seconds| seconds != 30),
        ),
        (
            "runnerPodTemplate.metadata",
            *metadata != Default::default(),
        ),
        ("runnerPodTemplate.spec.image", !pod.image.is_empty()),
        (
            "runnerPodTemplate.spec.nodeSelector",
            !pod.node_selector.is_empty(),
        ),
        ("runnerPodTemplate.spec.affinity", pod.affinity.is_some()),
        (
            "runnerPodTemplate.spec.tolerations",
            !pod.tolerations.is_empty(),
        ),
        (
            "runnerPodTemplate.spec.priorityClassName",
            !pod.priority_class_name.is_empty(),
        ),
        ("runnerPodTemplate.spec.resources", pod.resources.is_some()),
        (
            "runnerPodTemplate.spec.securityContext",
            pod.security_context.is_some(),
        ),
    ];
    let set = fields.iter().filter(|(_, set)| *set);
    let names = Vec::from_iter(set.map(|(name, _)| format!("spec.{name}")));
    (!names.is_empty()).then(|| {
        format!(
            "there is no runner pod, so these have no effect: {}",
            names.join(", ")
        )
    })
}

/// In the order in which tofu-controller lets the fields win.
fn mode(spec: &TerraformSpec) -> Mode {
    match &*spec.approve_plan {
        "disable" => Mode::DriftOnly,
        _ if spec.force => Mode::Automatic,
        _ if spec.plan_only => Mode::PlanOnly,
        "auto" => Mode::Automatic,
        "" => Mode::Manual(None),
        prefix => Mode::Manual(Some(Consent {
            prefix: prefix.to_owned(),
            by: "spec.approvePlan".to_owned(),
        })),
    }
}

fn arguments(spec: &TerraformSpec) -> Arguments {
    let mut arguments = Arguments::default();
    if spec.upgrade_on_init != Some(false) {
        arguments.init.push("-upgrade".to_owned());
    }
    if spec
        .plan
        .as_ref()
        .is_some_and(|plan| plan.lock == Some(false))
    {
        arguments.plan.push("-lock=false".to_owned());
    }
    let patience = spec
        .tfstate
        .as_ref()
        .and_then(|it| it.lock_timeout.as_ref());
    if let Some(patience) = patience.filter(|patience| !patience.get().is_zero()) {
        let option = format!("-lock-timeout={}ms", patience.get().as_millis());
        arguments.plan.push(option.clone());
        arguments.apply.push(option.clone());
        arguments.destroy.push(option);
    }
    if spec.parallelism > 0 {
        let option = format!("-parallelism={}", spec.parallelism);
        arguments.apply.push(option.clone());
        arguments.destroy.push(option);
    }
    arguments
}

fn outputs(id: &ObjectId, spec: &TerraformSpec) -> Result<Option<OutputSecret>, Stall> {
    let Some(secret) = &spec.write_outputs_to_secret else {
        return Ok(None);
    };
    Ok(Some(OutputSecret {
        id: config_id("Secret", &id.namespace, &secret.name),
        secret_type: "Opaque",
        labels: secret.labels.clone(),
        annotations: secret.annotations.clone(),
        keys: inputs::renames("spec.writeOutputsToSecret.outputs", &secret.outputs)?,
        type_suffix: Some(TYPE_SUFFIX),
    }))
}

fn probe(index: usize, check: &HealthCheck) -> Result<Probe, Stall> {
    let http = check.type_ == "http";
    let (field, target) = if http {
        ("url", &check.url)
    } else {
        ("address", &check.address)
    };
    let field = format!("spec.healthChecks[{index}].{field}");
    if target.is_empty() {
        return Err(invalid(format!(
            "{field} is needed for the type {}",
            check.type_
        )));
    }
    Ok(Probe {
        name: check.name.clone(),
        http,
        target: template::over_outputs(target)
            .map_err(|cause| invalid(format!("{field}: {cause}")))?,
        timeout: check
            .timeout
            .as_ref()
            .map_or(PROBE_TIMEOUT, api::Duration::get),
    })
}
