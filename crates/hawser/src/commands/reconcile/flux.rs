//! Asks as Flux's users do, by an annotation that the status echoes. Terraform's kinds take it too.

use anyhow::{Result, ensure};
use api::flux::names::REQUESTED_AT;
use jiff::Timestamp;
use manifest::ObjectId;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Exit, Polls, TIME_IS_OVER, explain, read, succeed, unanswered};
use crate::objects::{Server, text};
use crate::view::{Readiness, Summary, is_static};
use crate::{output, why};

/// With a `source`, a unit is done only once it has applied that source's revision. `further`
/// are annotations that go with the request.
pub async fn reconcile(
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
    let mut polls = Polls::until(deadline);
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
        if !polls.next().await {
            ensure!(progress != Progress::Unseen, unanswered(id));
            output::note(TIME_IS_OVER);
            break;
        }
    }
    explain(server, id).await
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
