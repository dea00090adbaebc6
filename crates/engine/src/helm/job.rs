//! One run of the `helm` program, in a task of its own so that its unit can go on looking.

use std::io::{self, BufWriter};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use manifest::ObjectId;
use render::helm::{Chart, Values};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Notify, SemaphorePermit, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tools::{Run, Tool};

use super::arguments::{CHART_FILE, Command, Mode, PLUGIN};
use super::gateway::{Clearance, Gateway, POST_RENDER_PATH};
use super::{Definitions, Release, Runner, definitions};
use crate::cluster::Api;
use crate::desired::screenings;
use crate::engine::Shared;
use crate::unit::Unit;

/// The variable that tells the post-renderer where to send Helm's render.
pub const POST_RENDER_URL: &str = "HAWSER_POST_RENDER_URL";
/// A run that has waited so long for the cluster makes room for another.
const TURN: Duration = Duration::from_secs(3);
/// So does a run of this age. With less, busy cores would start ever more runs.
const LONGEST_TURN: Duration = Duration::from_secs(15);
const RENDER_DEADLINE: Duration = Duration::from_secs(300);
/// Helm's timeout is for each hook and each wait, not for the run.
const TIMEOUTS_PER_RUN: u32 = 20;
/// Below this size Helm's heap is a few megabytes, and collecting it often is a fifth of its work.
const SMALL_CHART_BYTES: u64 = 32 << 10;
/// For the schema of a chart's values, which may refer to others by URL.
const NETWORK_VARIABLES: [&str; 8] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

/// Who waits for the objects to be healthy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// Helm, even if it must queue for a place among the waiting processes.
    Helm,
    /// Helm if there is such a place, and otherwise the unit.
    Either,
    Unit,
}

pub struct Order {
    pub unit: Arc<Unit>,
    pub release: Arc<Release>,
    pub command: Command,
    /// For an install or upgrade.
    pub input: Option<(Chart, Arc<Values>)>,
    pub patience: Patience,
    pub clearance: Clearance,
    /// The chart's CRDs are not applied, but left with the gateway for the guard to hear.
    pub withholds_definitions: bool,
}

/// What a run has been given, once it has begun.
#[derive(Default)]
pub struct Terms {
    /// It has a place among the waiting processes.
    pub may_linger: AtomicBool,
    pub helm_waits: AtomicBool,
}

#[derive(Clone)]
pub struct Ending {
    /// Helm's words, which may quote a Secret.
    pub result: Result<(), String>,
    /// Those of the chart's `crds` directories.
    pub definitions: Vec<ObjectId>,
    pub took: Duration,
}

impl Ending {
    pub fn cut_short() -> Self {
        Self {
            result: Err("an internal error stopped it".to_owned()),
            definitions: Vec::new(),
            took: Duration::ZERO,
        }
    }
}

/// Dropping it kills Helm.
pub struct Job {
    pub gateway: Arc<Gateway>,
    pub terms: Arc<Terms>,
    ending: oneshot::Receiver<Ending>,
    task: JoinHandle<()>,
}

impl Job {
    /// Notifies `waker` when Helm has rendered, and when it has ended.
    pub fn start(shared: &Arc<Shared>, api: &Api, waker: &Arc<Notify>, mut order: Order) -> Self {
        let gateway = Arc::new(Gateway::new(
            shared.clone(),
            api.clone(),
            order.unit.clone(),
            &order.command,
            waker.clone(),
        ));
        if order.command.action == super::Action::Uninstall {
            order.clearance.cascade = Some(order.release.removal.cascade.clone());
        }
        *gateway.clearance.lock() = std::mem::take(&mut order.clearance);
        if !order.command.renders() {
            gateway.kinds.lock().switch_off();
        }
        let mut work = Work {
            shared: shared.clone(),
            api: api.clone(),
            gateway: gateway.clone(),
            terms: Arc::default(),
            definitions: Vec::new(),
            started: Instant::now(),
            order,
        };
        let (terms, waker, (end, ending)) = (work.terms.clone(), waker.clone(), oneshot::channel());
        let task = tokio::spawn(async move {
            let _ = end.send(Ending {
                result: work.run().await,
                definitions: work.definitions,
                took: work.started.elapsed(),
            });
            waker.notify_one();
        });
        Self {
            gateway,
            terms,
            ending,
            task,
        }
    }

    pub fn ending(&mut self) -> Option<Ending> {
        match self.ending.try_recv() {
            Err(oneshot::error::TryRecvError::Closed) => Some(Ending::cut_short()),
            received => received.ok(),
        }
    }

    /// Returns once Helm has been killed.
    pub async fn cancel(&mut self) {
        self.task.abort();
        let _ = (&mut self.task).await;
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Work {
    shared: Arc<Shared>,
    api: Api,
    order: Order,
    gateway: Arc<Gateway>,
    terms: Arc<Terms>,
    definitions: Vec<ObjectId>,
    started: Instant,
}

impl Work {
    async fn run(&mut self) -> Result<(), String> {
        let shared = self.shared.clone();
        let runner = shared.helm.as_ref().ok_or("this controller runs no Helm")?;
        let program = runner.options.tools.path(Tool::Helm).await;
        let program = program.map_err(|error| error.to_string())?;
        let (working, lingering) = self.take_places(runner).await;
        self.started = Instant::now();
        let directory = self.prepare(runner).await?;
        let (url, serving) =
            (self.gateway.open().await).map_err(|error| format!("cannot listen: {error}"))?;
        let command = |mode| self.command(&program, runner, directory.path(), &url, mode);
        let waits = self.terms.helm_waits.load(Ordering::Relaxed);
        *self.gateway.plain_run.lock() = self
            .order
            .command
            .renders()
            .then(|| command(Mode::PlainDryRun));
        let running = command(if waits {
            Mode::Waiting
        } else {
            Mode::HooksOnly
        })
        .output();
        let (action, name) = (self.order.command.action, &self.order.command.name);
        tracing::info!(unit = %self.order.unit.id, %action, release = %name, "running helm");
        let supervising = async {
            self.use_up_turn().await;
            let _working = working.filter(|_| lingering.is_none());
            sleep(RENDER_DEADLINE).await;
            if !self.order.command.renders() || self.gateway.has_proposed.load(Ordering::Relaxed) {
                std::future::pending::<()>().await;
            }
        };
        let output = tokio::select! {
            output = running => output.map_err(|error| error.to_string())?,
            _ = serving => return Err("the way from Helm to the cluster has closed".to_owned()),
            () = supervising => return Err(format!("the chart did not render within {RENDER_DEADLINE:?}")),
        };
        if output.status.success() {
            return Ok(());
        }
        let said = String::from_utf8_lossy(&output.stderr).replace(&url, "");
        Err(cause_in(&said).unwrap_or_else(|| format!("helm ended with {}", output.status)))
    }

    async fn use_up_turn(&self) {
        while !self.gateway.is_watching.load(Ordering::Relaxed)
            && self.started.elapsed() + TURN < LONGEST_TURN
        {
            sleep(TURN / 6).await;
        }
        sleep(TURN).await;
    }

    async fn take_places<'r>(
        &self,
        runner: &'r Runner,
    ) -> (Option<SemaphorePermit<'r>>, Option<SemaphorePermit<'r>>) {
        let patience = self.order.patience;
        let queued = match patience {
            Patience::Helm => runner.waiting.acquire().await.ok(),
            Patience::Either | Patience::Unit => None,
        };
        let working = runner.working.acquire().await.ok();
        let lingering = queued.or_else(|| runner.waiting.try_acquire().ok());
        let leaves_objects = self.gateway.clearance.lock().leaves_objects;
        let waits_in_vain = leaves_objects && self.order.command.action == super::Action::Uninstall;
        let helm_waits = lingering.is_some() && patience != Patience::Unit && !waits_in_vain;
        self.terms
            .may_linger
            .store(lingering.is_some(), Ordering::Relaxed);
        self.terms.helm_waits.store(helm_waits, Ordering::Relaxed);
        (working, lingering)
    }

    /// Makes the run's directory, and applies the chart's CRDs.
    async fn prepare(&mut self, runner: &Runner) -> Result<TempDir, String> {
        let (scratch, argument) = (
            runner.options.scratch.clone(),
            runner.options.post_renderer.1,
        );
        let input = self.order.input.clone();
        let laying_out = tokio::task::spawn_blocking(move || lay_out(&scratch, argument, input));
        let (directory, mut crds) = laying_out
            .await
            .map_err(|_| "an internal error stopped it")??;
        crds.retain_mut(|crd| {
            crd["metadata"] = Some(crd["metadata"].take())
                .filter(Value::is_object)
                .unwrap_or(json!({}));
            let labels = self.order.unit.owner_labels.iter().cloned().collect();
            render::helm::set_all(&mut crd["metadata"], "labels", &labels);
            let screens = &self.shared.options.screens;
            !screenings(crd, &self.order.unit, screens).any(|(_, keeps_out)| keeps_out)
        });
        self.definitions = crds.iter().filter_map(ObjectId::of).collect();
        let policy = self
            .order
            .release
            .procedure(self.order.command.action)
            .definitions;
        let limits = (self.order.unit.treatment()).filter(|_| policy != Definitions::Skip);
        if let Some(reason) = limits.and_then(|it| {
            self.definitions.iter().find_map(|id| {
                it.forbids(&ObjectId {
                    namespace: "".into(),
                    ..id.clone()
                })
            })
        }) {
            return Err(reason);
        }
        if self.order.withholds_definitions {
            *self.gateway.withheld.lock() = crds;
        } else {
            definitions::apply(&self.api, crds, policy).await?;
        }
        Ok(directory)
    }

    fn command(
        &self,
        program: &Path,
        runner: &Runner,
        directory: &Path,
        url: &str,
        mode: Mode,
    ) -> Run {
        let Order {
            release,
            command,
            input,
            ..
        } = &self.order;
        let (values, sets) = input
            .as_ref()
            .map(|(_, values)| values.for_helm())
            .unwrap_or_default();
        let deadline = release
            .timeout(command.action)
            .saturating_mul(TIMEOUTS_PER_RUN);
        helm_in(program, directory)
            .args(command.arguments(release, mode, &sets))
            .stdin(values)
            .deadline(deadline.saturating_add(RENDER_DEADLINE))
            .env("HELM_PLUGINS", directory.join("plugins"))
            .env("HELM_KUBEAPISERVER", url)
            .env("HELM_QPS", "-1")
            // A list of kinds that is kept between runs would miss a new CRD.
            .env("KUBECACHEDIR", "/dev/null")
            .env("HAWSER_POST_RENDERER", &runner.options.post_renderer.0)
            .env(POST_RENDER_URL, format!("{url}{POST_RENDER_PATH}"))
    }
}

/// Helm, at home in the directory that holds its chart.
pub fn helm_in(program: &Path, directory: &Path) -> Run {
    let chart = std::fs::metadata(directory.join(CHART_FILE));
    let is_small = chart.is_ok_and(|chart| chart.len() < SMALL_CHART_BYTES);
    Run::new(program)
        .current_dir(directory)
        .inherit(&NETWORK_VARIABLES)
        .env("HOME", directory)
        .env("GOGC", if is_small { "400" } else { "100" })
}

pub fn directory_in(scratch: &Path) -> io::Result<TempDir> {
    std::fs::create_dir_all(scratch)?;
    TempDir::new_in(std::path::absolute(scratch)?)
}

/// Writes the chart and the plugin that names us. Values go by Helm's input, and never to disk.
fn lay_out(
    scratch: &Path,
    argument: &str,
    input: Option<(Chart, Arc<Values>)>,
) -> Result<(TempDir, Vec<Value>), String> {
    let cannot_write = |error: io::Error| format!("cannot write to {}: {error}", scratch.display());
    let directory = directory_in(scratch).map_err(cannot_write)?;
    let Some((chart, values)) = input else {
        return Ok((directory, Vec::new()));
    };
    let files = chart.files().map_err(|error| error.to_string())?;
    let plugin = json!({
        "apiVersion": "v1",
        "type": "postrenderer/v1",
        "name": PLUGIN,
        "version": "1.0.0",
        "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [{"command": "${HAWSER_POST_RENDERER}", "args": [argument]}]},
    });
    let write = || {
        let plugins = directory.path().join("plugins").join(PLUGIN);
        std::fs::create_dir_all(&plugins)?;
        std::fs::write(plugins.join("plugin.yaml"), plugin.to_string())?;
        files.pack(BufWriter::new(std::fs::File::create(
            directory.path().join(CHART_FILE),
        )?))
    };
    write().map_err(cannot_write)?;
    let crds = files
        .definitions(&values)
        .map_err(|error| error.to_string())?;
    Ok((directory, crds.into_iter().map(|crd| crd.value).collect()))
}

/// Helm prints its warnings first, and then one error that may take several lines.
pub fn cause_in(stderr: &str) -> Option<String> {
    let lines = stderr
        .lines()
        .skip_while(|line| !line.starts_with("Error: "));
    let cause = lines
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    let cause = cause.strip_prefix("Error: ")?;
    let cause = ["INSTALLATION FAILED: ", "UPGRADE FAILED: "]
        .iter()
        .fold(cause, |cause, opening| {
            cause.strip_prefix(opening).unwrap_or(cause)
        });
    Some(cause.to_owned())
}
