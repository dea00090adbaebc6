//! `hawser reconcile`: asks the controller to handle a unit or a source now, and waits.

mod argo;
mod flux;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use api::argo::names::{is_application, is_set};
use api::flux::generator_of;
use api::flux::names::{FORCE_AT, HELM_GROUP, RESET_AT, SOURCE_GROUP};
use manifest::{GroupKind, ObjectId};
use serde_json::Value;
use tokio::time::Instant;

use super::Exit;
use crate::objects::{Objects, OneObject, Role, Server, items, text};
use crate::view::{Links, Pause, Summary};
use crate::{output, why};

const FIRST_POLL: Duration = Duration::from_millis(20);
const SLOWEST_POLL: Duration = Duration::from_secs(1);
const TIME_IS_OVER: &str = "The time to wait is over; the controller goes on.";

#[derive(clap::Args)]
#[command(mut_arg("words", |words| words.help("A unit's NAME, or KIND/NAME of a unit or a source")))]
pub struct Args {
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
    object: OneObject,
}

pub async fn run(args: Args) -> Result<Exit> {
    let (server, id, object) = args.object.open().await?;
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
        if flux::reconcile(&server, source, None, &[], deadline).await? == Exit::Unready {
            return Ok(Exit::Unready);
        }
    }
    // A release shows its chart's version, which need not be the source's revision.
    let source = source.filter(|_| !is_release);
    flux::reconcile(&server, &id, source.as_ref(), &further, deadline).await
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

fn unanswered(id: &ObjectId) -> String {
    format!("no controller took up the request for {id} in time; check that one is running")
}

/// The pauses between looks at an object, which grow.
struct Polls {
    pause: Duration,
    deadline: Instant,
}

impl Polls {
    fn until(deadline: Instant) -> Self {
        Self {
            pause: FIRST_POLL,
            deadline,
        }
    }

    /// Waits for the next look. False if the time is over.
    async fn next(&mut self) -> bool {
        let now = Instant::now();
        tokio::time::sleep_until(self.deadline.min(now + self.pause)).await;
        self.pause = SLOWEST_POLL.min(self.pause * 3 / 2);
        now < self.deadline
    }
}
