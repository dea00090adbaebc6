//! Plays one scenario to both sides, and compares them after each step.
//!
//! Flux is asked to reconcile every unit in every step, so that it shows its final word. hawser is
//! asked only after the step has touched live objects: a commit or a new spec has to be enough.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use local::ControlPlane;
use serde_json::{Value, json};
use testkit::{ChartRepository, GitServer, Repository};
use tools::Run;

use super::difference::{self, Difference, Intended};
use super::kinds::Place;
use super::progress::{is_behind_its_chart, is_busy, is_wholly_ready};
use super::scenario::{Scenario, Step, file_text};
use super::side::{POLL, Reconciled, Side, is_unit};
use super::snapshot::{Snapshot, condition, items, text};
use crate::rig::Helm;

/// Flux's shortest health timeout is 30 s, and it may have several passes queued.
const FLUX_DEADLINE: Duration = Duration::from_secs(150);
/// How long hawser may still be at work once Flux is done.
const BUSY_GRACE: Duration = Duration::from_secs(40);
/// How long an idle hawser may still differ.
const IDLE_GRACE: Duration = Duration::from_secs(5);
/// On a busy machine, a single look can outlast the grace.
const FEWEST_LOOKS: u32 = 3;

pub struct Stage<'a> {
    pub flux: &'a ControlPlane,
    pub hawser: &'a ControlPlane,
    /// Whether a second Flux stands in for hawser.
    pub flux_twice: bool,
    pub helm: Option<&'a Helm>,
    pub git: GitServer,
    pub flux_cli: PathBuf,
    pub home: &'a Path,
    pub intended: Vec<Intended>,
}

#[derive(Default)]
pub struct Outcome {
    pub steps: usize,
    /// By step. A difference that lasts is listed only where it first shows.
    pub differences: Vec<(String, Vec<Difference>)>,
    /// The rows of [`Stage::intended`] that were needed.
    pub intended: BTreeSet<usize>,
    /// Why the scenario could not be played to its end.
    pub error: Option<anyhow::Error>,
}

impl Outcome {
    pub fn agrees(&self) -> bool {
        self.differences.is_empty() && self.error.is_none()
    }

    pub fn has(&self, difference: &Difference) -> bool {
        let mut steps = self.differences.iter();
        steps.any(|(_, found)| found.iter().any(|it| it.is_like(difference)))
    }
}

impl Stage<'_> {
    pub async fn play(&self, scenario: &Scenario) -> Outcome {
        let mut outcome = Outcome::default();
        outcome.error = self.play_steps(scenario, &mut outcome).await.err();
        outcome
    }

    async fn play_steps(&self, scenario: &Scenario, outcome: &mut Outcome) -> Result<()> {
        let repository = self.git.repository(&scenario.name);
        let first_commit = repository.commit("Begin");
        let charts = ChartRepository::start();
        let mut has_published = false;
        let place = Place {
            namespace: scenario.name.clone(),
            url: repository.url(),
            charts_url: charts.url(),
        };
        let mut flux = Side::enter(self.flux, &place).await?;
        let mut hawser = Side::enter(self.hawser, &place).await?;
        for (index, step) in scenario.steps.iter().enumerate() {
            let mut step = Step::read(step, &place, &first_commit)?;
            if index == 0 {
                step.apply.entry("GitRepository/repo").or_insert(json!({}));
            }
            if !has_published && step.charts.iter().any(|chart| chart.path.is_none()) {
                has_published = true;
                step.apply
                    .entry("HelmRepository/charts")
                    .or_insert(json!({}));
            }
            let played = async {
                publish_charts(&charts, &repository, &step, &place)?;
                change_repository(&repository, &step, &place)?;
                let token = format!("step-{index}");
                let written = step.apply.keys().chain(step.patch.keys());
                let touches =
                    written.chain(&step.delete).any(|id| !is_unit(id)) || !step.helm.is_empty();
                let (on_flux, on_hawser) = tokio::join!(
                    flux.act(&step, &token, true, self.helm),
                    hawser.act(&step, &token, touches || self.flux_twice, self.helm)
                );
                on_flux.context("on Flux's side")?;
                on_hawser.context("on hawser's side")?;
                let mut found = self.run_commands(&step, &place, &flux, &hawser).await?;
                let sides = (&mut flux, &mut hawser);
                found.extend(self.converge(&step, &place, sides, outcome).await?);
                anyhow::Ok(found)
            };
            let found = played.await;
            let found = found.with_context(|| format!("in the step \"{}\"", step.name))?;
            outcome.steps += 1;
            if !found.is_empty() {
                outcome.differences.push((step.name, found));
            }
        }
        Ok(())
    }

    /// The new differences that are left when both sides have had their time.
    async fn converge(
        &self,
        step: &Step,
        place: &Place,
        (flux, hawser): (&mut Side<'_>, &mut Side<'_>),
        outcome: &mut Outcome,
    ) -> Result<Vec<Difference>> {
        let mut oracle = settled_snapshot(flux, step).await?;
        if self.flux_twice {
            settled_snapshot(hawser, step).await?;
        }
        let (started, mut agreed_before) = (Instant::now(), false);
        let mut looks = 0;
        loop {
            looks += 1;
            let reconciled = hawser.reconciled().await?;
            let busy = reconciled.iter().find(|(_, it)| is_busy(it));
            let mut found = difference::between(&oracle, &hawser.snapshot(&reconciled).await?);
            let mut rows = Vec::new();
            found.retain_mut(|difference| {
                let mut intended = self.intended.iter();
                let row =
                    intended.position(|it| it.covers(&place.namespace, &step.name, difference));
                rows.extend(row);
                difference.note = ready_message(&reconciled, &difference.field);
                row.is_none() && !outcome.has(difference)
            });
            let agrees = found.is_empty() && busy.is_none();
            let grace = busy.map_or(IDLE_GRACE, |_| BUSY_GRACE);
            let overdue = looks >= FEWEST_LOOKS && started.elapsed() > grace;
            // Looking twice gives a change that should not happen the time to show.
            if agrees && agreed_before || !agrees && overdue {
                outcome.intended.extend(rows);
                found.extend(busy.map(|(id, object)| Difference {
                    field: format!("{id} (still at work)"),
                    peer: None,
                    hawser: Some(object["status"].clone()),
                    note: None,
                }));
                return Ok(found);
            }
            agreed_before = agrees;
            tokio::time::sleep(POLL).await;
            if !agrees {
                // Flux writes its status in several requests, and deletes in the background.
                tokio::time::sleep(POLL).await;
                oracle = settled_snapshot(flux, step).await?;
            }
        }
    }

    async fn run_commands(
        &self,
        step: &Step,
        place: &Place,
        flux: &Side<'_>,
        hawser: &Side<'_>,
    ) -> Result<Vec<Difference>> {
        let mut found = Vec::new();
        for (command, wanted) in &step.flux {
            let (on_flux, on_hawser) = tokio::try_join!(
                self.run_cli(command, place, flux),
                self.run_cli(command, place, hawser)
            )?;
            let is_right = |(succeeded, printed): &(bool, String)| {
                *succeeded && items(wanted).all(|part| printed.contains(text(part)))
            };
            ensure!(
                is_right(&on_flux),
                "against Flux, `flux {command}` should print {wanted}, and printed:\n{}",
                on_flux.1
            );
            if !is_right(&on_hawser) {
                found.push(Difference {
                    field: format!("flux {command}"),
                    peer: Some(on_flux.1.into()),
                    hawser: Some(on_hawser.1.into()),
                    note: None,
                });
            }
        }
        Ok(found)
    }

    /// Whether the command succeeded, and all that it printed.
    async fn run_cli(
        &self,
        command: &str,
        place: &Place,
        side: &Side<'_>,
    ) -> Result<(bool, String)> {
        let output = Run::new(&self.flux_cli)
            .args(command.split_whitespace())
            .args(["--timeout=60s", "--namespace", &place.namespace])
            .arg("--kubeconfig")
            .arg(&side.kubeconfig)
            .env("HOME", self.home)
            .deadline(FLUX_DEADLINE)
            .output()
            .await?;
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        Ok((output.status.success(), printed))
    }
}

pub fn publish_charts(
    charts: &ChartRepository,
    repository: &Repository,
    step: &Step,
    place: &Place,
) -> Result<()> {
    for new in &step.charts {
        let chart = new.build(place)?;
        let Some(directory) = &new.path else {
            charts.add(&chart);
            continue;
        };
        for (path, content) in &chart.files {
            repository.write(&format!("{directory}/{path}"), content);
        }
    }
    Ok(())
}

pub fn change_repository(repository: &Repository, step: &Step, place: &Place) -> Result<()> {
    let run = |commands: &[String]| {
        for command in commands {
            repository.git(&command.split_whitespace().collect::<Vec<_>>());
        }
    };
    run(&step.before);
    for (path, content) in &step.commit {
        match file_text(content, place)? {
            Some(text) => repository.write(path, text),
            None => repository.remove(path),
        };
    }
    if !step.commit.is_empty() || step.charts.iter().any(|chart| chart.path.is_some()) {
        repository.commit(&step.name);
    }
    if !step.git.is_empty() {
        run(&step.git);
        let served = repository.served_path().to_string_lossy();
        repository.git(&["push", "--quiet", "--mirror", &served]);
    }
    Ok(())
}

/// Waits until Flux is idle and reports what the step expects.
async fn settled_snapshot(flux: &mut Side<'_>, step: &Step) -> Result<Snapshot> {
    let started = Instant::now();
    loop {
        let reconciled = flux.reconciled().await?;
        let as_expected = |id: &String, object: &Value| {
            let ready = condition(object, "Ready");
            match step.failing.get(id) {
                Some(reason) => ready["status"] == "False" && ready["reason"] == **reason,
                None => is_wholly_ready(object) || object["spec"]["suspend"] == true,
            }
        };
        let is_due = |object| is_busy(object) || is_behind_its_chart(object, &reconciled);
        let mut all = reconciled.iter();
        match all.find(|(id, it)| is_due(it) || !as_expected(id, it)) {
            None => return flux.snapshot(&reconciled).await,
            Some((id, object)) if started.elapsed() > FLUX_DEADLINE => bail!(
                "Flux does not do as the scenario expects: {id} has {}",
                object["status"]["conditions"]
            ),
            // On a busy machine, looking often only slows Flux down.
            Some(_) => tokio::time::sleep((started.elapsed() / 4).clamp(POLL, 4 * POLL)).await,
        }
    }
}

fn ready_message(reconciled: &Reconciled, field: &str) -> Option<String> {
    let object = reconciled.get(field.strip_suffix(" conditions.Ready")?)?;
    Some(text(&condition(object, "Ready")["message"]).to_owned())
}
