//! Plays one scenario on one cluster.
//!
//! Argo CD is asked to refresh in every step, so that it shows its final word. hawser is asked only
//! after a source has changed: anything else it has to notice by itself.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use local::ControlPlane;
use serde_json::{Value, json};
use testkit::{ChartRepository, GitServer, Repository};
use tokio::time::sleep;

use super::answers::Answers;
use super::order::Order;
use super::view::{self, Look, REFRESH_SET};
use crate::compare::difference::{self, Difference, Intended};
use crate::compare::kinds::{APPLICATION, APPLICATION_SET, Place};
use crate::compare::play::{Outcome, change_repository, publish_charts};
use crate::compare::scenario::{Scenario, Step};
use crate::compare::side::{POLL, Reconciled, Side};
use crate::compare::snapshot::{Snapshot, WRITE_ORDER, text};
use crate::rig::argo::{NAMESPACE, REFRESH, refresh};
use crate::rig::{self, Contender, Write, parse_yaml};

const DEADLINE: Duration = Duration::from_secs(120);
/// How long Argo CD must be still before it counts as done. It pauses for 2 s between waves.
const SETTLED: Duration = Duration::from_millis(1200);
const SETTLED_IN_A_SYNC: Duration = Duration::from_secs(6);
/// How often to ask again. Argo CD can overlook that a CRD is ready, or that a hook is gone.
const NUDGE: Duration = Duration::from_secs(4);
/// How long Argo CD may be still in a state that the step does not expect.
const ARGO_GRACE: Duration = Duration::from_secs(25);
/// How long hawser may be still while it differs.
const HAWSER_GRACE: Duration = Duration::from_secs(6);
/// The same while hawser is starting, or an object is being deleted. The garbage collector takes up
/// new kinds every 30 s.
const LONG_GRACE: Duration = Duration::from_secs(45);

pub struct Clusters {
    pub home: ControlPlane,
    remote: Option<ControlPlane>,
}

fn needs_remote(scenario: &Scenario) -> bool {
    scenario
        .steps
        .iter()
        .any(|it| it.to_string().contains("__REMOTE__"))
}

impl Clusters {
    pub async fn start(contender: &Contender, scenarios: &[&Scenario]) -> Result<Self> {
        let home = rig::cluster_for(contender).await?;
        let remote = match scenarios.iter().any(|it| needs_remote(it)) {
            true => Some(tokio::task::spawn_blocking(local::testing::own).await?),
            false => None,
        };
        Ok(Self { home, remote })
    }
}

/// A scenario's servers.
pub struct Venue {
    place: Place,
    repository: Repository,
    charts: ChartRepository,
}

pub struct Play<'a> {
    pub scenario: &'a Scenario,
    venue: &'a Venue,
    cluster: &'a ControlPlane,
    home: Side<'a>,
    remote: Option<Side<'a>>,
    /// Placeholders, and the texts of this run that they stand for.
    aliases: Vec<(String, String)>,
    commits: usize,
    /// How many steps have been played.
    played: usize,
    order: Option<Order>,
}

impl Venue {
    pub fn open(scenario: &Scenario) -> Self {
        let repository = GitServer::start().repository(&scenario.name);
        let charts = ChartRepository::start();
        let place = Place {
            namespace: scenario.name.clone(),
            url: repository.url(),
            charts_url: charts.url(),
        };
        Self {
            place,
            repository,
            charts,
        }
    }
}

impl<'a> Play<'a> {
    pub async fn begin(
        scenario: &'a Scenario,
        venue: &'a Venue,
        clusters: &'a Clusters,
    ) -> Result<Self> {
        let place = &venue.place;
        let mut aliases = vec![
            ("__URL__", place.url.clone()),
            ("__GIT__", venue.repository.server().url()),
            ("__CHARTS__", place.charts_url.clone()),
            ("__FIRST__", venue.repository.commit("Begin")),
        ];
        let mut remote = None;
        if let Some(cluster) = clusters.remote.as_ref().filter(|_| needs_remote(scenario)) {
            let config = parse_yaml(&std::fs::read(cluster.kubeconfig_path())?, "a kubeconfig")?;
            let (server, user) = (
                &config[0]["clusters"][0]["cluster"],
                &config[0]["users"][0]["user"],
            );
            aliases.extend([
                ("__REMOTE__", text(&server["server"]).to_owned()),
                (
                    "__REMOTE_CA__",
                    text(&server["certificate-authority-data"]).to_owned(),
                ),
                ("__REMOTE_TOKEN__", text(&user["token"]).to_owned()),
            ]);
            remote = Some(Side::enter(cluster, place).await?);
        }
        Ok(Self {
            scenario,
            venue,
            cluster: &clusters.home,
            home: Side::enter(&clusters.home, place).await?,
            remote,
            aliases: aliases
                .into_iter()
                .map(|(alias, it)| (alias.to_owned(), it))
                .collect(),
            commits: 0,
            played: 0,
            order: None,
        })
    }

    /// Plays the first steps to Argo CD, and returns what it made of each.
    pub async fn listen(&mut self, steps: usize) -> Result<Vec<Look>> {
        let mut looks = Vec::new();
        for step in &self.scenario.steps[..steps] {
            let heard = async {
                self.act(true).await?;
                self.settled(step).await
            };
            looks.push(
                heard
                    .await
                    .with_context(|| format!("with Argo CD, in the step {}", step["name"]))?,
            );
        }
        Ok(looks)
    }

    /// Plays the remaining steps to hawser.
    pub async fn examine(
        &mut self,
        answers: &Answers,
        intended: &[Intended],
        outcome: &mut Outcome,
    ) -> Result<()> {
        for oracle in answers.to(self.scenario)?.iter().skip(self.played) {
            let name = text(&self.scenario.steps[self.played]["name"]);
            let found = async {
                self.act(false).await?;
                self.converge(name, &oracle.snapshot, intended, outcome)
                    .await
            };
            let found = found
                .await
                .with_context(|| format!("in the step \"{name}\""))?;
            outcome.steps += 1;
            if !found.is_empty() {
                outcome.differences.push((name.to_owned(), found));
            }
        }
        Ok(())
    }

    /// Removes the sets and Applications, which other settings would stir up.
    pub async fn end(&self) -> Result<()> {
        let release = json!({"metadata": {"finalizers": null}});
        for kind in [APPLICATION_SET, APPLICATION] {
            let requests = &self.home.requests;
            for resource in requests
                .list(&kind.labelled_for(&self.scenario.name))
                .await?
            {
                requests
                    .send_if_present(Write::merge(&resource, &release, "scenario"))
                    .await?;
                requests.delete_if_present(&resource).await?;
            }
        }
        Ok(())
    }

    async fn act(&mut self, is_argo: bool) -> Result<()> {
        let Venue {
            place,
            repository,
            charts,
        } = self.venue;
        let mut written = self.scenario.steps[self.played].to_string();
        for (alias, real) in &self.aliases {
            written = written.replace(alias, real);
        }
        let mut step = Step::read(&serde_json::from_str(&written)?, place, "")?;
        for patch in (step.patch.values_mut()).filter(|it| it["operation"].is_object()) {
            // As Argo CD's CLI does. Its controller would merge the new operation into the last one.
            patch["status"] = json!({"operationState": null});
        }
        self.played += 1;
        self.home.begin_step();
        self.remote.iter_mut().for_each(Side::begin_step);
        self.order = step
            .order
            .then(|| Order::from_now(&self.cluster.audit_log_path()))
            .transpose()?;

        if step.login {
            repository
                .server()
                .require_password("robot", "test-password");
            charts.require_password("robot", "test-password");
        }
        publish_charts(charts, repository, &step, place)?;
        change_repository(repository, &step, place)?;
        if !step.commit.is_empty() || step.charts.iter().any(|it| it.path.is_some()) {
            self.commits += 1;
            let head = repository.git(&["rev-parse", "HEAD"]);
            self.aliases
                .push((format!("__COMMIT_{}__", self.commits), head));
        }
        let is_resource = |id: &str| id.starts_with("Application");
        self.home.write(&step, |id| !is_resource(id)).await?;
        let has_news = !(step.commit.is_empty() && step.git.is_empty() && step.charts.is_empty());
        if has_news || is_argo {
            // A normal refresh leaves a chart repository's index in Argo CD's cache.
            self.refresh(if step.charts.is_empty() {
                "normal"
            } else {
                "hard"
            })
            .await?;
        }
        if is_argo && step.patch.keys().any(|id| is_resource(id)) {
            // It can lose an operation that arrives while it writes a status.
            sleep(SETTLED).await;
        }
        self.home.write(&step, is_resource).await
    }

    async fn refresh(&self, depth: &str) -> Result<()> {
        for resource in self.resources().await?.values() {
            let write = match text(&resource["kind"]) {
                "Application" => refresh(resource, REFRESH, depth),
                _ => refresh(resource, REFRESH_SET, "true"),
            };
            self.home.requests.send_if_present(write).await?;
        }
        // An annotation that stays is no error here: the comparison then shows it.
        let started = Instant::now();
        while started.elapsed() < ARGO_GRACE
            && self.resources().await?.values().any(view::owes_refresh)
        {
            sleep(POLL).await;
        }
        Ok(())
    }

    async fn resources(&self) -> Result<Reconciled> {
        let (scenario, mut all) = (&self.scenario.name, Reconciled::new());
        for kind in [APPLICATION, APPLICATION_SET] {
            for resource in self
                .home
                .requests
                .list(&kind.labelled_for(scenario))
                .await?
            {
                let metadata = &resource["metadata"];
                let name = match (text(&metadata["namespace"]), text(&metadata["name"])) {
                    (NAMESPACE, name) => name.replacen(&format!("{scenario}--"), "", 1),
                    (namespace, name) => format!("{namespace}/{name}"),
                };
                all.insert(format!("{}/{name}", kind.name), resource);
            }
        }
        Ok(all)
    }

    /// It has placeholders for all that another run would name differently.
    async fn look(&mut self, resources: &Reconciled) -> Result<Look> {
        let mut objects = self.home.snapshot(&Reconciled::new()).await?;
        if let Some(remote) = &mut self.remote {
            let found = remote.snapshot(&Reconciled::new()).await?;
            objects.extend(
                found
                    .into_iter()
                    .map(|(id, it)| (format!("remote:{id}"), it)),
            );
        }
        let mut look = Look::new(objects, resources);
        if let Some(order) = &mut self.order {
            look.snapshot
                .insert(WRITE_ORDER.into(), order.so_far(&self.venue.place)?);
        }
        let mut written = serde_json::to_string(&look)?;
        for (alias, real) in &self.aliases {
            written = written.replace(real, alias);
        }
        Ok(serde_json::from_str(&written)?)
    }

    /// Waits until Argo CD is still, and for longer if it does not report what the step expects.
    async fn settled(&mut self, step: &Value) -> Result<Look> {
        let started = Instant::now();
        let (mut last, mut since, mut nudged) = (Look::default(), started, started);
        loop {
            sleep(POLL).await;
            let resources = self.resources().await?;
            let brief = Look::new(Snapshot::new(), &resources);
            let is_expected = brief.surprises(step, &self.scenario.name).is_empty()
                && !resources.values().any(view::owes_refresh);
            // Reading every object would only slow Argo CD down.
            let look = if is_expected {
                self.look(&resources).await?
            } else {
                brief
            };
            let is_at_work = |it: &Value| {
                it["operation"].is_object() || it["metadata"]["deletionTimestamp"].is_string()
            };
            let patience = match is_expected {
                true if resources.values().any(is_at_work) => SETTLED_IN_A_SYNC,
                true => SETTLED,
                false => ARGO_GRACE,
            };
            if look.snapshot != last.snapshot {
                (last, since, nudged) = (look, Instant::now(), Instant::now());
            } else if since.elapsed() >= patience {
                return self.look(&resources).await;
            } else if !is_expected && nudged.elapsed() > NUDGE {
                self.refresh("normal").await?;
                nudged = Instant::now();
            }
            ensure!(
                started.elapsed() < DEADLINE,
                "it does not come to rest: {:?}",
                last.messages
            );
            sleep(POLL / 2).await;
        }
    }

    /// The new differences that are left when hawser has had its time.
    async fn converge(
        &mut self,
        step: &str,
        oracle: &Snapshot,
        intended: &[Intended],
        outcome: &mut Outcome,
    ) -> Result<Vec<Difference>> {
        let started = Instant::now();
        let (mut last, mut since) = (Snapshot::new(), started);
        loop {
            sleep(POLL).await;
            let look = self.look(&self.resources().await?).await?;
            let (mut found, mut rows) = (difference::between(oracle, &look.snapshot), Vec::new());
            found.retain(|difference| {
                let row = intended
                    .iter()
                    .position(|it| it.covers(&self.scenario.name, step, difference));
                rows.extend(row);
                row.is_none() && !outcome.has(difference)
            });
            // Looking twice gives a change that should not happen the time to show.
            let is_still = look.snapshot == last;
            let is_slow = |it: &Value| it["terminating"] == true || it["reconciled"] == false;
            let grace = match look.snapshot.values().any(is_slow) {
                true => LONG_GRACE,
                false => HAWSER_GRACE,
            };
            let overdue = is_still && since.elapsed() > grace || started.elapsed() > DEADLINE / 2;
            if is_still && found.is_empty() || overdue {
                outcome.intended.extend(rows);
                for difference in &mut found {
                    let (id, field) = difference.field.split_once(' ').unwrap_or_default();
                    let helps = field.starts_with("conditions") || field == "operationState.phase";
                    difference.note = look.messages.get(id).filter(|_| helps).cloned();
                }
                return Ok(found);
            }
            if !is_still {
                (last, since) = (look.snapshot, Instant::now());
            }
        }
    }
}
