//! `hawser reconcile`: asks the controller to handle a unit or a source now, and waits.

mod argo;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use api::flux::generator_of;
use api::flux::names::{FORCE_AT, HELM_GROUP, REQUESTED_AT, RESET_AT, SOURCE_GROUP};
use jiff::Timestamp;
use manifest::{GroupKind, ObjectId};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Exit;
use crate::objects::{Objects, Role, Scope, Server, items, text};
use crate::view::argo::{is_application, is_set};
use crate::view::{Links, Pause, Readiness, Summary, is_static};
use crate::{output, why};

const FIRST_POLL: Duration = Duration::from_millis(20);
const SLOWEST_POLL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// A unit's NAME, or KIND/NAME of a unit or a source
    #[arg(value_name = "TARGET", required = true, num_args = 1..=2)]
    words: Vec<String>,

    /// Fetch the unit's source first
    #[arg(long)]
    with_source: bool,

    /// Upgrade a HelmRelease even if nothing has changed
    #[arg(long)]
    force: bool,

    /// Forget a HelmRelease's failures [default: if it has run out of retries]
    #[arg(long)]
    reset: bool,

    /// Let an Application's sync delete what has left its source
    #[arg(long)]
    prune: bool,

    /// How long to wait for the result
    #[arg(long, default_value = "5m", value_name = "DURATION")]
    timeout: api::Duration,

    #[command(flatten)]
    scope: Scope,
}

pub async fn run(args: Args) -> Result<Exit> {
    let (server, id, object) = args.scope.open(&args.words).await?;
    ensure!(
        Role::of(&id.kind).is_some(),
        "{id} is not a unit or a source; reconcile the unit that manages it"
    );
    if is_external(&id) {
        let generator = generator_of(&object).map(|generator| generator.to_string());
        let producer = generator.as_deref().unwrap_or("what produces it");
        bail!("{id} takes no requests; reconcile {producer}");
    }
    refuse_if_suspended(&id, &object)?;
    let is_release = id.kind.is(HELM_GROUP, "HelmRelease");
    ensure!(
        is_release || !(args.force || args.reset),
        "--force and --reset are for a HelmRelease, and {id} is none"
    );
    ensure!(
        is_application(&id.kind) || !args.prune,
        "--prune is for an Application, and {id} is none"
    );
    let resets = args.reset || (is_release && Summary::of(&object).stall.is_some());
    let further = [args.force.then_some(FORCE_AT), resets.then_some(RESET_AT)];
    let further: Vec<&str> = further.into_iter().flatten().collect();
    let deadline = Instant::now() + args.timeout.get();
    if is_application(&id.kind) || is_set(&id.kind) {
        let request = argo::Request {
            server: &server,
            id: &id,
            prune: args.prune,
            deadline,
        };
        return request.run().await;
    }
    let source = Links::of(&id, &object).source.filter(|_| args.with_source);
    for source in &behind(&server, source.as_ref()).await? {
        refuse_if_suspended(source, &read(&server, source).await?)?;
        if reconcile(&server, source, None, &[], deadline).await? == Exit::Unready {
            return Ok(Exit::Unready);
        }
    }
    // A release shows its chart's version, which need not be the source's revision.
    let source = source.filter(|_| !is_release);
    reconcile(&server, &id, source.as_ref(), &further, deadline).await
}

fn is_external(id: &ObjectId) -> bool {
    id.kind.is(SOURCE_GROUP, "ExternalArtifact")
}

/// What to reconcile, in order, to bring a source up to date.
async fn behind(server: &Server, source: Option<&ObjectId>) -> Result<Vec<ObjectId>> {
    let Some(artifact) = source.filter(|source| is_external(source)) else {
        return Ok(Vec::from_iter(source.cloned()));
    };
    let Some(generator) = generator_of(&read(server, artifact).await?) else {
        return Ok(Vec::new());
    };
    let spec = read(server, &generator).await?["spec"].take();
    let named = |reference: &Value| {
        let kind = GroupKind::new(SOURCE_GROUP, text(&reference["kind"]));
        let namespace = reference["namespace"]
            .as_str()
            .unwrap_or(&generator.namespace);
        ObjectId::new(kind, namespace, text(&reference["name"]))
    };
    let sources = items(&spec["sources"])
        .map(named)
        .filter(|id| !is_external(id));
    Ok(sources.chain([generator.clone()]).collect())
}

fn refuse_if_suspended(id: &ObjectId, object: &Value) -> Result<()> {
    match Pause::of(object) {
        Some(pause) => bail!("{id} is suspended {pause}; run `hawser resume {id}` first"),
        None => Ok(()),
    }
}

async fn read(server: &Server, id: &ObjectId) -> Result<Value> {
    let object = server
        .get(id)
        .await
        .with_context(|| format!("cannot read {id}"))?;
    object.with_context(|| format!("{id} does not exist"))
}

/// With a `source`, a unit is done only once it has applied that source's revision. `further`
/// are annotations that go with the request.
async fn reconcile(
    server: &Server,
    id: &ObjectId,
    source: Option<&ObjectId>,
    further: &[&str],
    deadline: Instant,
) -> Result<Exit> {
    if is_static(&read(server, id).await?) {
        output::note(format_args!(
            "{id} is a registry, and has no index to fetch"
        ));
        return Ok(Exit::Success);
    }
    let request = Timestamp::now().to_string();
    let mut patch = json!({});
    for key in further.iter().chain(&[REQUESTED_AT]) {
        patch["metadata"]["annotations"][key] = request.as_str().into();
    }
    server.merge(id, &patch).await?;
    output::note(format_args!("Waiting for {id}"));
    let mut pause = FIRST_POLL;
    loop {
        let object = read(server, id).await?;
        let progress = progress(&object, &request);
        match progress {
            Progress::Ready => {
                let unit = Summary::of(&object);
                let wanted = match source {
                    Some(source) => Summary::of(&read(server, source).await?).revision,
                    None => unit.revision.clone(),
                };
                // A chart's own revision is its version.
                let reached = match object["kind"] == "HelmChart" && source.is_some() {
                    true => text(&object["status"]["observedSourceArtifactRevision"]),
                    false => &unit.revision,
                };
                if reached == wanted {
                    return succeed(unit);
                }
            }
            Progress::Failed => break,
            Progress::Blocked if why::trace(server, id).await.stuck => break,
            Progress::Unseen | Progress::Working | Progress::Blocked => {}
        }
        if Instant::now() >= deadline {
            ensure!(
                progress != Progress::Unseen,
                "no controller took up the request for {id} in time; check that one is running"
            );
            output::note("The time to wait is over; the controller goes on.");
            break;
        }
        tokio::time::sleep_until(deadline.min(Instant::now() + pause)).await;
        pause = SLOWEST_POLL.min(pause * 3 / 2);
    }
    explain(server, id).await
}

fn succeed(unit: Summary) -> Result<Exit> {
    let id = unit.id;
    output::print(match &*unit.revision {
        "" => format!("{id} is ready\n"),
        revision => format!("{id} is ready at {revision}\n"),
    })?;
    for (name, message) in unit.notices {
        output::note(format_args!("  {name}: {message}"));
    }
    Ok(Exit::Success)
}

async fn explain(server: &Server, id: &ObjectId) -> Result<Exit> {
    output::print(why::trace(server, id).await.lines.join("\n") + "\n")?;
    Ok(Exit::Unready)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Progress {
    Unseen,
    Working,
    /// By a dependency, which may be about to turn ready.
    Blocked,
    Ready,
    Failed,
}

fn progress(object: &Value, request: &str) -> Progress {
    let handled = &object["status"]["lastHandledReconcileAt"];
    // Someone else's later request may replace ours before the controller sees either.
    let latest = &object["metadata"]["annotations"][REQUESTED_AT];
    let is_handled = handled == request || (handled.is_string() && handled == latest);
    let summary = Summary::of(object);
    match summary.readiness {
        // Waiting for health can last long, and the request is echoed only at its end.
        _ if !is_handled && !summary.busy => Progress::Unseen,
        _ if !is_handled => Progress::Working,
        Readiness::False if summary.awaits_dependency() => Progress::Blocked,
        _ if summary.busy => Progress::Working,
        Readiness::Unknown if summary.has_waiting_plan() => Progress::Failed,
        Readiness::Unknown => Progress::Working,
        Readiness::True => Progress::Ready,
        Readiness::False => Progress::Failed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objects::fake::{Edit, unit};

    #[test]
    fn only_a_result_that_follows_the_request_counts() {
        let state = |ready, asked: &str, handled: &str| {
            unit("a", ready)
                .with("metadata/annotations", json!({REQUESTED_AT: asked}))
                .with("status/lastHandledReconcileAt", json!(handled))
        };
        for (object, want) in [
            (unit("a", "True"), Progress::Unseen),
            (state("True", "ours", "old"), Progress::Unseen),
            (state("False BuildFailed", "ours", "old"), Progress::Unseen),
            (
                state("Unknown", "ours", "old").noting("Reconciling", ""),
                Progress::Working,
            ),
            (state("True", "ours", "ours"), Progress::Ready),
            (state("True", "later", "later"), Progress::Ready),
            (
                state("True", "ours", "ours").noting("Reconciling", ""),
                Progress::Working,
            ),
            (state("Unknown", "ours", "ours"), Progress::Working),
            (
                state("Unknown TerraformPlannedWithChanges", "ours", "ours"),
                Progress::Failed,
            ),
            (
                state("False DependencyNotReady", "ours", "ours"),
                Progress::Blocked,
            ),
            (state("False BuildFailed", "ours", "ours"), Progress::Failed),
        ] {
            assert_eq!(progress(&object, "ours"), want, "{object}");
        }
    }
}
