//! One run for one unit, in a task of its own so that the unit can go on looking.
//!
//! A job is never killed from outside. It is interrupted, and ends when the program has stored its
//! state and given back the lock.

mod fetch;
mod rescue;
mod script;

use std::sync::Arc;
use std::time::Duration;

use manifest::{Digest, Hasher, Tree};
use tokio::sync::{Notify, SemaphorePermit, oneshot};
use tokio::time::{Instant, sleep};

use super::backend::{Home, Question};
use super::gateway::Gateway;
use super::inputs::Inputs;
use super::lock::{self, Held, Suspect};
use super::module::Module;
use super::plan::Saved;
use super::runner::{Control, Stop};
use super::state::Contents;
use super::store::Store;
use super::traces::Traces;
use super::version::Pin;
use super::{Claim, Driver, Lock, Stage, Workspace, stall};
use crate::cluster::{Api, ApiError};
use crate::engine::{Life, Shared};
use crate::guard::Warrant;
use crate::unit::{Stall, Unit};
use script::Script;

const UNLOCK_RETRY: Duration = Duration::from_millis(500);

pub enum Task {
    Plan {
        /// Starts the plan's id.
        seed: Digest,
        /// Nobody is waiting for it.
        is_check: bool,
    },
    Apply(Arc<Saved>, Warrant),
    /// Deletes the workspace, if its state is empty.
    Remove,
}

pub struct Order {
    pub unit: Arc<Unit>,
    pub workspace: Arc<Workspace>,
    pub inputs: Arc<Inputs>,
    /// Missing for a remote module.
    pub module: Option<Arc<Module>>,
    /// A remote module as it was last fetched, if that will do.
    pub fetched: Option<Fetched>,
    pub task: Task,
    pub suspect: Option<Suspect>,
    /// The lock that stopped the last run.
    pub lock: Option<String>,
    /// The key of the unit's digests, and the traces that were made with it.
    pub traces: (String, Traces),
}

#[derive(Clone)]
pub struct Fetched {
    pub address: String,
    tree: Arc<dyn Tree>,
    /// The directory that the address names.
    directory: String,
}

pub enum Done {
    Planned {
        program: String,
        contents: Contents,
        /// Present if there are changes.
        plan: Option<Arc<Saved>>,
        traces: Traces,
    },
    /// With the state after it, unless a stop or a fault came in between.
    Applied(Option<Contents>),
    Removed,
}

pub enum Trouble {
    /// The message is masked.
    Failed(Stage, String),
    Stall(Stall),
    Locked(Lock),
    Orphaned(Lock, Box<Suspect>),
    /// The state, the module or the program has changed since the plan was made.
    Stale,
    Stopped,
}

pub struct Ending {
    pub result: Result<Done, Trouble>,
    pub has_begun_to_apply: bool,
    /// The addresses that an apply finished before it failed, unmasked.
    pub finished: Vec<String>,
    pub claim: Option<Arc<Claim>>,
    pub fetched: Option<Fetched>,
}

/// Dropping it interrupts the run.
pub struct Job {
    control: Arc<Control>,
    ending: oneshot::Receiver<Ending>,
}

impl Job {
    /// Notifies `waker` when an apply is about to begin and has begun, and when the run has ended.
    pub fn start(shared: &Arc<Shared>, api: &Api, waker: &Arc<Notify>, order: Order) -> Self {
        let control = Arc::new(Control::new(waker.clone()));
        let (end, ending) = oneshot::channel();
        let member = shared
            .terraform
            .as_ref()
            .ok()
            .map(|driver| driver.jobs.join());
        let (shared, api, waker) = (shared.clone(), api.clone(), waker.clone());
        let its_control = control.clone();
        let working = tokio::spawn(async move {
            let mut work = Work {
                driver: shared.terraform.as_ref().ok()?,
                shared: &shared,
                api: &api,
                control: &its_control,
                order: &order,
                claim: None,
                fetched: order.fetched.clone(),
                finished: Vec::new(),
            };
            Some(Ending {
                result: work.supervise().await,
                has_begun_to_apply: its_control.has_begun_to_apply(),
                finished: work.finished,
                claim: work.claim,
                fetched: work.fetched,
            })
        });
        // Apart from the work, so that the unit also hears of a panic.
        tokio::spawn(async move {
            match working.await {
                Ok(Some(ending)) => drop(end.send(ending)),
                _ => drop(end),
            }
            waker.notify_one();
            drop(member);
        });
        Self { control, ending }
    }

    pub fn ending(&mut self) -> Option<Ending> {
        match self.ending.try_recv() {
            Err(oneshot::error::TryRecvError::Closed) => Some(Ending {
                result: Err(Trouble::Failed(
                    self.control.stage(),
                    "an internal error stopped it; the controller's log has more".to_owned(),
                )),
                has_begun_to_apply: self.has_begun_to_apply(),
                finished: Vec::new(),
                claim: None,
                fetched: None,
            }),
            received => received.ok(),
        }
    }

    /// An apply begins only with a warrant of the last moment.
    pub fn go_ahead(&self, _: Warrant) {
        self.control.go_ahead();
    }

    pub fn has_begun_to_apply(&self) -> bool {
        self.control.has_begun_to_apply()
    }

    /// Stops the run, unless it has begun to apply.
    pub fn cancel(&self) {
        self.control.cancel();
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.control.interrupt(Stop::Cancelled);
    }
}

struct Work<'a> {
    shared: &'a Shared,
    driver: &'a Driver,
    /// Acts as the unit.
    api: &'a Api,
    control: &'a Control,
    order: &'a Order,
    claim: Option<Arc<Claim>>,
    fetched: Option<Fetched>,
    finished: Vec<String>,
}

fn before_running(message: impl ToString) -> Trouble {
    Trouble::Failed(Stage::Init, message.to_string())
}

impl<'a> Work<'a> {
    async fn supervise(&mut self) -> Result<Done, Trouble> {
        let (control, timeout) = (self.control, self.order.unit.policy.timeout);
        let mut life = self.shared.life.subscribe();
        let shutting_down = async {
            let _ = life.wait_for(|life| *life == Life::Stopping).await;
            control.interrupt(Stop::Shutdown);
            std::future::pending().await
        };
        let overdue = async {
            sleep(timeout).await;
            control.interrupt(Stop::Deadline);
            std::future::pending().await
        };
        let working = async {
            let _places = tokio::select! {
                places = self.take_places() => places,
                () = control.stopped() => return Err(Trouble::Stopped),
            };
            tokio::select! {
                result = self.run() => result,
                never = overdue => never,
            }
        };
        let result = tokio::select! {
            biased;
            never = shutting_down => never,
            result = working => result,
        };
        match (result, control.stop()) {
            (Err(Trouble::Failed(..) | Trouble::Stopped), Some(Stop::Deadline)) => {
                let message = format!("it did not finish within {timeout:?}, and was interrupted");
                Err(Trouble::Failed(control.stage(), message))
            }
            (Err(Trouble::Failed(..)), Some(_)) => Err(Trouble::Stopped),
            (result, _) => result,
        }
    }

    async fn take_places(&self) -> [Option<SemaphorePermit<'a>>; 2] {
        let for_check = match self.order.task {
            Task::Plan { is_check: true, .. } => self.driver.places_for_checks.acquire().await.ok(),
            _ => None,
        };
        [for_check, self.driver.places.acquire().await.ok()]
    }

    fn store(&self) -> Store<'a> {
        Store::of(self.shared, &self.order.unit)
    }

    async fn program(&self, pin: &Pin) -> Result<tools::Program, Trouble> {
        let found = tokio::select! {
            found = self.driver.runner.program(pin) => found.map_err(before_running)?,
            () = self.control.stopped() => return Err(Trouble::Stopped),
        };
        found.map_err(|others| Trouble::Stall(stall("VersionUnavailable", pin.refusal(&others))))
    }

    async fn run(&mut self) -> Result<Done, Trouble> {
        let (order, store) = (self.order, self.store());
        let module = match &order.module {
            Some(module) => module.clone(),
            None => self.remote_module().await?,
        };
        let pin = Pin::of(&order.workspace.program, &module);
        let question = Question {
            unit: &order.unit.id,
            records: &store.namespace,
            workspace: &order.workspace,
            inputs: &order.inputs,
            module: &module,
            distribution: pin.distribution,
        };
        let backend = question.answer().map_err(Trouble::Stall)?;
        let program = self.program(&pin).await?;
        if let Some(state) = &backend.key {
            let claim = self.driver.claim(state, &order.unit.id).map_err(|other| {
                let advice = "give one of them another workspace, suffix or key";
                let message = format!("its state belongs to {other}; {advice}");
                Trouble::Stall(stall("StateConflict", message))
            });
            self.claim = Some(claim?);
        }
        let mut script = Script {
            order,
            module: &module,
            backend: &backend,
            distribution: pin.distribution,
            program,
            gateway: None,
        };
        let Some(home) = &backend.home else {
            return self.carry_out(&script).await;
        };
        self.clear_the_lock(home).await?;
        let removes = matches!(order.task, Task::Remove);
        let gateway = Gateway::new(self.api.clone(), home.clone(), &order.unit.uid, removes);
        let gateway = gateway.map_err(before_running)?;
        let manager = gateway.manager.clone();
        let opened = gateway.open().await;
        let (url, serving) = opened.map_err(|e| before_running(format!("cannot listen: {e}")))?;
        script.gateway = Some(url);
        let own_api = &self.shared.api;
        let beating = async {
            loop {
                sleep(lock::HEARTBEAT).await;
                let _ = tokio::time::timeout(lock::HEARTBEAT, lock::beat(own_api, &store)).await;
            }
        };
        // The run goes on whatever becomes of these.
        let helping = async {
            let (_, never) = tokio::join!(serving, beating);
            never
        };
        let result = tokio::select! {
            result = self.carry_out(&script) => result,
            never = helping => never,
        };
        self.give_back_the_lock(home, &manager).await;
        result
    }

    /// The program tries that only once, and does not know of a lock whose answer was lost.
    async fn give_back_the_lock(&self, home: &Home, manager: &str) {
        while let Err(error) = Held::give_back(self.api, home, manager).await {
            tracing::warn!(unit = %self.order.unit.id, %error, "cannot give back a state's lock");
            tokio::select! {
                () = sleep(UNLOCK_RETRY), if error.is_transient() => {}
                () = self.control.stopped(), if error.is_transient() => return,
                else => return,
            }
        }
    }

    async fn carry_out(&mut self, script: &Script<'_>) -> Result<Done, Trouble> {
        let state = script
            .backend
            .key
            .as_deref()
            .unwrap_or(&self.order.unit.uid);
        let was_rescued = self.push_rescued(script, state).await?;
        match &self.order.task {
            Task::Plan { seed, .. } => {
                let mut id = Hasher::default();
                id.part(seed).part(script.module.exact).part(state);
                let ran = self.execute(script.plan()).await?;
                script.read_plan(ran, id).await
            }
            Task::Apply(plan, _) if was_rescued || !script.fits(plan) => Err(Trouble::Stale),
            Task::Apply(plan, warrant) => {
                let ran = self.execute(script.apply(plan, warrant)).await;
                let rescued = self.rescue(state).await;
                let is_whole = self.control.stop().is_none();
                let result = script.read_apply(ran?, plan, is_whole, &mut self.finished);
                rescued.and(result)
            }
            Task::Remove => {
                let ran = self.execute(script.remove()).await?;
                script.check(&ran, &self.order.inputs.secrets)?;
                Ok(Done::Removed)
            }
        }
    }

    async fn execute(&self, order: super::runner::Order) -> Result<script::Transcript, Trouble> {
        let expected = order
            .commands
            .iter()
            .map(|c| (c.stage, c.goes_on))
            .collect();
        let ran = self.driver.runner.run(order, self.control).await;
        let ran = ran.map_err(|message| Trouble::Failed(self.control.stage(), message))?;
        Ok(script::Transcript { expected, ran })
    }

    /// Goes on only if the lock is free, or the program is to wait for it or to do without.
    async fn clear_the_lock(&self, home: &Home) -> Result<(), Trouble> {
        let order = self.order;
        let cannot =
            |error: ApiError| before_running(format!("cannot use the state's lock: {error}"));
        let find = || Held::find(self.api, home);
        let found = match self.shared.making_home(&home.namespace, find).await {
            Err(error) if error.is_namespace_leaving() => {
                let message = "the state has gone with its namespace, so nothing can be planned or \
                               destroyed; to let the unit go, set it to leave its resources on deletion";
                return Err(Trouble::Stall(stall("StateLost", message)));
            }
            found => found,
        };
        let Some(held) = found.map_err(cannot)? else {
            return Ok(());
        };
        if order.workspace.state.unlock.as_ref() != Some(&held.id) {
            if !held
                .manager
                .starts_with(&lock::manager_prefix(&order.unit.uid))
            {
                return match script::copes_with_a_lock(order) {
                    true => Ok(()),
                    false => Err(Trouble::Locked(held.shown(false))),
                };
            }
            let beat = lock::last_beat(&self.shared.api, &self.store())
                .await
                .map_err(cannot)?;
            let earlier = order.suspect.as_ref();
            if let Some(suspect) = Suspect::judge(earlier, &held.id, beat, Instant::now()) {
                return Err(Trouble::Orphaned(held.shown(true), Box::new(suspect)));
            }
        }
        held.free(self.api).await.map_err(cannot)?;
        tracing::warn!(unit = %order.unit.id, lock = held.id, "freed the lock of a state");
        Ok(())
    }
}
