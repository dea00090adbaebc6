//! A cluster, a repository and a controller, in which rounds are played one after another.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{ApiProxy, Repository};
use tokio::runtime::Runtime;

use super::checks::{Applies, Check, Deletions, Expected, Finding};
use super::controller::Controller;
use super::diary::Diary;
use super::disk::Disk;
use super::faults::Kind;
use super::files::{ARGO_ROOT, FLAW, FLUX_ROOT, Layout, object};
use super::fleet::{Fleet, HOME, TARGET};
use super::live::{Live, name, subjects, text};
use super::programs::Programs;
use super::saboteur::{Saboteur, Targets, Traffic};
use super::script::{Commit, Round, Step};
use super::tail::Tail;
use crate::rig::{self, Requests, Write};

const TICK: Duration = Duration::from_millis(10);
/// A look costs fifteen lists, so one is taken when the controller has been quiet for so long after a report.
const LULL: Duration = Duration::from_millis(60);
const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_millis(700);
/// After this, a controller that sends nothing counts as out of work.
const IDLE: Duration = Duration::from_millis(400);
/// For what a round would like to see before its next step, and can do without.
const SHORT_PATIENCE: Duration = Duration::from_secs(8);
const LOG: &str = "controller.log";

/// Why a round did not pass.
pub enum Stop {
    Failed(Vec<Finding>),
    Broken(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Broken(error.into())
    }
}

pub struct World<'a> {
    pub saboteur: Arc<Saboteur>,
    runtime: &'a Runtime,
    binary: &'a Path,
    patience: Duration,
    /// Is not in the audit log.
    onlooker: Requests,
    user: Requests,
    repository: Repository,
    layout: Layout,
    files: BTreeMap<String, String>,
    head: (String, Fleet),
    /// The writes that tell of the last commit, until the server has taken them.
    announcements: Vec<(Value, Value)>,
    to_approve: BTreeSet<String>,
    live: Live,
    looked: (Instant, Traffic),
    /// The last look showed nothing wrong, but something happened meanwhile.
    was_nearly_there: bool,
    deletions: Deletions,
    applies: Applies,
    audit: Tail,
    log: Tail,
    plan_journal: Tail,
    // Dropped last: the disk is mounted in it.
    directory: TempDir,
}

impl<'a> World<'a> {
    pub fn start(runtime: &'a Runtime, binary: &'a Path, patience: Duration) -> Result<Self> {
        let _context = runtime.enter();
        let directory = TempDir::with_prefix("chaos-")?;
        let within = |name: &str| directory.path().join(name);
        let programs = runtime.block_on(Programs::set_up(directory.path()))?;
        let (repository, cluster) = (Repository::start(), local::testing::own());
        let layout = Layout {
            url: repository.url(),
            cloud: within("cloud"),
            graveyard: within("graveyard"),
        };
        fs::create_dir(&layout.cloud)?;
        fs::create_dir(&layout.graveyard)?;

        let (onlooker, user) = (cluster.node_client(), cluster.client());
        let user = Requests::new(user);
        let crds = rig::command(binary).args(["crds", "--policy"]).output()?;
        ensure!(crds.status.success(), "`hawser crds` failed");
        runtime.block_on(async {
            let crds = rig::parse_yaml(&crds.stdout, "hawser crds")?;
            user.install(&crds).await?;
            let namespace =
                |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            for object in [HOME, TARGET].map(namespace).iter().chain(&layout.roots()) {
                user.send(Write::apply(object, "chaos")).await?;
            }
            anyhow::Ok(())
        })?;

        let proxy = ApiProxy::start(&cluster.kubeconfig_path());
        let disk = Disk::create(within("disk"))?;
        let controller =
            Controller::new(binary, &proxy.kubeconfig(), &disk, &programs, &within(LOG))?;
        let audit = Tail::open(&cluster.audit_log_path())?;
        let targets = Targets {
            controller: controller.into(),
            git: repository.server().clone(),
            proxy,
            cluster,
            disk,
        };
        Ok(Self {
            saboteur: Saboteur::new(targets, Diary::default(), runtime.handle().clone()),
            onlooker: Requests::new(onlooker),
            files: BTreeMap::new(),
            head: Default::default(),
            announcements: Vec::new(),
            to_approve: BTreeSet::new(),
            live: Live::default(),
            looked: (Instant::now(), Traffic::default()),
            was_nearly_there: false,
            deletions: Deletions::default(),
            applies: Applies::default(),
            log: Tail::open(&within(LOG))?,
            plan_journal: Tail::open(&programs.plan_journal)?,
            runtime,
            binary,
            patience,
            user,
            repository,
            layout,
            audit,
            directory,
        })
    }

    pub fn play(&mut self, round: &Round) -> Result<(), Stop> {
        self.deletions.begin_round(&round.exposed);
        self.to_approve.clear();
        for step in &round.steps {
            match step {
                Step::Arm(fault) => self.saboteur.arm(*fault),
                Step::Commit(commit) => self.push(commit),
                Step::Pause(requests) => self.pause(*requests)?,
                Step::AwaitFailure(unit) => {
                    self.await_sight(|live| {
                        let status = live
                            .get(unit.sort.kind(), &unit.name)
                            .map(|it| &it["status"]);
                        status.is_some_and(|status| status.to_string().contains(FLAW))
                    })?;
                    self.run_command(&["why", &format!("{}/{}", unit.sort.kind(), unit.name)])?;
                    self.pause(40)?;
                }
                Step::AwaitPlan(item) => self.await_sight(|live| live.plan_for(item).is_some())?,
                Step::Approve(items) => self.to_approve.extend(items.iter().cloned()),
            }
        }
        self.settle(round)?;
        for plan in self.live.all("Plan") {
            self.run_command(&["plans", name(plan)])?;
        }
        self.run_command(COMMANDS[round.pick as usize % COMMANDS.len()])?;
        let findings = self.deletions.judge_survivors(&self.live);
        self.judge_conduct(findings)
    }

    /// Reads what the last rounds have left for later, such as the history.
    pub fn finish(&mut self) -> Result<(), Stop> {
        COMMANDS
            .iter()
            .try_for_each(|line| self.run_command(line))?;
        self.judge_conduct(Vec::new())
    }

    /// Saves all that tells what happened.
    pub fn keep(&self, place: PathBuf) -> Result<PathBuf> {
        fs::create_dir_all(&place)?;
        fs::copy(self.directory.path().join(LOG), place.join(LOG))?;
        let audit = self.saboteur.targets.cluster.audit_log_path();
        fs::copy(audit, place.join("audit.log"))?;
        fs::write(
            place.join("live.json"),
            serde_json::to_vec_pretty(&self.live)?,
        )?;
        self.saboteur.diary.save(&place.join("rounds.log"))?;
        let bundle = std::path::absolute(place.join("repository.bundle"))?;
        (self.repository).git(&[
            "bundle",
            "create",
            &bundle.to_string_lossy(),
            "HEAD",
            "main",
        ]);
        Ok(place)
    }

    fn push(&mut self, commit: &Commit) {
        let files = self.layout.files(&commit.fleet);
        for path in self.files.keys().filter(|path| !files.contains_key(*path)) {
            self.repository.remove(path);
        }
        for (path, text) in &files {
            if self.files.get(path) != Some(text) {
                self.repository.write(path, text);
            }
        }
        self.deletions.note_commit(&commit.fleet);
        let id = self.repository.commit(&commit.message);
        (self.saboteur.diary).note(&format!("commit {id:.8} {}", commit.message));
        let [source, _, argo_root] = self.layout.roots();
        self.announcements = vec![
            (source, json!({rig::REQUESTED_AT: id})),
            (argo_root, json!({"argocd.argoproj.io/refresh": "normal"})),
        ];
        // So that each dialect is sometimes the first to know.
        if id.as_bytes()[0].is_multiple_of(2) {
            self.announcements.reverse();
        }
        (self.files, self.head) = (files, (id, commit.fleet.clone()));
        self.announce();
    }

    fn announce(&mut self) {
        self.announcements.retain(|(object, annotations)| {
            let patch = json!({"metadata": {"annotations": annotations}});
            let sending = self.user.send(Write::merge(object, &patch, "chaos"));
            self.runtime.block_on(sending).is_err()
        });
    }

    fn pause(&mut self, requests: u64) -> Result<(), Stop> {
        let (began, before) = (Instant::now(), self.saboteur.traffic());
        loop {
            let traffic = self.saboteur.traffic();
            let is_idle = traffic.last.map_or(began, |last| last.max(began)).elapsed() > IDLE;
            if is_idle || traffic.requests >= before.requests + requests {
                return Ok(());
            }
            self.tick()?;
        }
    }

    fn await_sight(&mut self, is_there: impl Fn(&Live) -> bool) -> Result<(), Stop> {
        let began = Instant::now();
        while began.elapsed() < SHORT_PATIENCE && !(self.look()? && is_there(&self.live)) {}
        Ok(())
    }

    /// The patience counts from the end of the last fault.
    fn settle(&mut self, round: &Round) -> Result<(), Stop> {
        let mut calm_since = Instant::now();
        loop {
            let has_looked = self.look()?;
            let is_calm = self.saboteur.is_calm()?;
            if !is_calm {
                calm_since = Instant::now();
            }
            let is_late = calm_since.elapsed() > self.patience;
            if !has_looked && !is_late {
                continue;
            }
            let expected = Expected {
                commit: &self.head.0,
                fleet: &self.head.1,
                holds: &round.holds,
            };
            let mut findings = expected.judge(&self.live);
            if findings.is_empty() && has_looked && self.saboteur.stand_down(self.looked.1) {
                self.was_nearly_there = false;
                return Ok(());
            }
            self.was_nearly_there = findings.is_empty() && is_calm;
            if is_late && !findings.is_empty() {
                return self.judge_conduct(findings);
            }
            if calm_since.elapsed() > self.patience * 2 {
                findings.push(Check::NothingStuck.fails("the writes never end".into()));
                return self.judge_conduct(findings);
            }
        }
    }

    /// Does what a user and a supervisor would do meanwhile.
    fn tick(&mut self) -> Result<(), Stop> {
        std::thread::sleep(TICK);
        self.announce();
        let ended = self.saboteur.targets.controller.lock().keep_running()?;
        let crash = ended.map(|status| Check::NoCrash.fails(format!("it ended with {status}")));
        self.judge_conduct(Vec::from_iter(crash))
    }

    /// Says whether `live` is new. It is not while the API server is away.
    fn look(&mut self) -> Result<bool, Stop> {
        self.tick()?;
        let (traffic, (then, seen)) = (self.saboteur.traffic(), self.looked);
        let is_lull = traffic.last.is_some_and(|last| last.elapsed() > LULL);
        let has_news = self.was_nearly_there || traffic.reports > seen.reports;
        let is_worth_it = has_news && is_lull && then.elapsed() > LULL;
        if !is_worth_it && then.elapsed() < LONGEST_BETWEEN_LOOKS {
            return Ok(false);
        }
        let live = (self.runtime).block_on(Live::read(&self.onlooker, &self.layout.cloud));
        self.looked = (Instant::now(), traffic);
        let Ok(live) = live else {
            return Ok(false);
        };
        self.live = live;
        self.approve()?;
        Ok(true)
    }

    fn approve(&mut self) -> Result<(), Stop> {
        for plan in self.live.all("Plan") {
            let uid = text(plan, "/metadata/uid");
            let is_its = |approval: &&Value| approval["spec"]["planUID"] == uid;
            let earlier = Vec::from_iter(self.live.all("Approval").filter(is_its));
            let refusals = Vec::from_iter(earlier.iter().map(|it| text(it, "/status/refusal")));
            let mut items = subjects(plan).peekable();
            let is_wished = items.peek().is_some() && items.all(|it| self.to_approve.contains(it));
            if refusals.contains(&"") || !is_wished {
                continue;
            }
            // A server that has just started may not enforce the policy yet.
            if !refusals.is_empty() && !self.saboteur.has_struck(Kind::ApiRestart) {
                let detail = format!("an Approval was refused: {}", refusals[0]);
                return Err(Stop::Failed(vec![Check::NothingStuck.fails(detail)]));
            }
            subjects(plan).for_each(|item| self.deletions.note_approval(item));
            let id = &plan["spec"]["id"];
            let spec =
                json!({"plan": name(plan), "planUID": uid, "planID": id, "approver": "admin"});
            let own_name = format!("{uid}-{}", earlier.len());
            let approval = object("Approval", HOME, &own_name, "spec", spec);
            let sending = self.user.send(Write::apply(&approval, "chaos"));
            if self.runtime.block_on(sending).is_ok() {
                (self.saboteur.diary).note(&format!("approve {}", name(plan)));
            }
        }
        Ok(())
    }

    fn judge_conduct(&mut self, mut findings: Vec<Finding>) -> Result<(), Stop> {
        let log = self.log.read()?;
        self.saboteur.overhear("the log", &log);
        let panics = log.lines().filter(|line| line.contains("panicked"));
        findings.extend(panics.map(|line| Check::NoCrash.fails(line.to_owned())));
        findings.extend(self.deletions.judge_requests(&self.audit.read()?)?);
        findings.extend(self.deletions.judge_destroys(&self.layout.graveyard)?);
        findings.extend(self.applies.judge(&self.plan_journal.read()?));
        findings.extend(self.saboteur.secrecy.take());
        match findings.is_empty() {
            true => Ok(()),
            false => Err(Stop::Failed(findings)),
        }
    }

    /// Only what it prints counts, since the API server may be away.
    fn run_command(&self, arguments: &[&str]) -> Result<()> {
        let kubeconfig = self.saboteur.targets.cluster.kubeconfig_path();
        let mut command = rig::command(self.binary);
        command.args(arguments).args(["-n", HOME, "--kubeconfig"]);
        let output = command.arg(kubeconfig).output()?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let place = format!("`hawser {}`", arguments.join(" "));
        ensure!(!said.contains("Usage:"), "{place} failed: {said}");
        self.saboteur.secrecy.read(&place, &said);
        Ok(())
    }
}

const COMMANDS: [&[&str]; 6] = [
    &["get", "-o", "wide"],
    &["get", "-o", "yaml"],
    &["history", "-o", "wide"],
    &["history", "-o", "json"],
    &["tree", FLUX_ROOT],
    &["tree", ARGO_ROOT],
];

impl Drop for World<'_> {
    fn drop(&mut self) {
        self.saboteur.stop();
        self.saboteur.targets.controller.lock().kill();
    }
}
