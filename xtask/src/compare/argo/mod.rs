//! Compares hawser with Argo CD. The scenarios play to Argo CD first, and then to hawser.
//!
//! They have the format in [`super::scenario`], with these changes:
//!
//! - `Application/app` is named `__NS__--app`, lives in `argocd`, follows `app/` in the repository,
//!   and syncs and prunes by itself. AppProjects and ApplicationSets are named likewise.
//! - `failing` gives [the state](view::state) of each Application that is not [`view::WELL`].
//! - `__REMOTE__`, `__REMOTE_TOKEN__` and `__REMOTE_CA__` describe a second cluster.
//! - `__GIT__` is the repository's server, and `__COMMIT_2__` its second commit after `__FIRST__`.
//! - A hook's `generateName` is `generated-`.
//! - Argo CD may act between two writes, so no step changes both a source and its Application.

mod answers;
mod order;
mod play;
mod view;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use tempfile::TempDir;

use super::difference::Intended;
use super::play::Outcome;
use super::scenario::{Peer, Scenario};
use super::{Args, print_outcome, sum_up};
use crate::rig::{self, Argo, Contender, Helm, Launch, Requests, argo};
use answers::Answers;
use play::{Clusters, Play, Venue};

const ARGO_FLAGS: &[&str] = &[
    "--application-namespaces=*",
    // Else each resource's health is only in Redis.
    "--persist-resource-health",
    "--self-heal-timeout-seconds=1",
    // No poll falls into a step.
    "--app-resync=3600",
];

struct Stage<'a> {
    argo: Contender,
    helm: Helm,
    logs: &'a Path,
    jobs: usize,
}

pub fn run(args: &Args, scenarios: &[Scenario]) -> Result<ExitCode> {
    let hawser = (!args.argo_alone).then(|| rig::hawser_binary(args.hawser.clone(), "dev"));
    let hawser = hawser.transpose()?;
    if !rig::is_isolated() {
        return rig::isolate(hawser.as_deref().filter(|_| args.hawser.is_none()));
    }
    let hawser = hawser.map(|binary| Contender::Hawser { binary });
    rig::block_on(compare(args, scenarios, hawser))
}

async fn compare(
    args: &Args,
    scenarios: &[Scenario],
    hawser: Option<Contender>,
) -> Result<ExitCode> {
    let (started, scratch) = (Instant::now(), TempDir::with_prefix("compare-")?);
    let directory = args.argo_bin.as_deref().context("no --argo-bin")?;
    let stage = Stage {
        argo: Contender::Argo(Argo::find(directory, true).await?),
        helm: Helm::find().await?,
        logs: args.logs.as_deref().unwrap_or(scratch.path()),
        jobs: args.jobs.get(),
    };
    let answers = Answers::open(args.answers.as_deref().unwrap_or(scratch.path()))?;
    let unanswered: Vec<_> = scenarios
        .iter()
        .filter(|it| answers.check(it).is_err())
        .collect();
    let mut errors = stage.ask_argo(&unanswered, &answers).await?;

    let (mut outcomes, mut sound) = (Vec::new(), Vec::new());
    for scenario in scenarios {
        let error = errors
            .remove(&scenario.name)
            .or_else(|| answers.check(scenario).err());
        if error.is_none() && hawser.is_some() {
            sound.push(scenario);
            continue;
        }
        let outcome = Outcome {
            steps: scenario.steps.len(),
            error,
            ..Outcome::default()
        };
        print_outcome("Argo", scenario, &outcome);
        outcomes.push(outcome);
    }
    let intended = Intended::all(Peer::Argo)?;
    if let Some(hawser) = &hawser {
        outcomes.extend(stage.examine(hawser, &sound, &answers, &intended).await?);
        if args.only.is_empty() && args.skip.is_empty() {
            print_unused(&intended, &outcomes);
        }
    }
    Ok(sum_up(&outcomes, &intended, started))
}

/// A row that nothing needs could hide a fault later.
fn print_unused(intended: &[Intended], outcomes: &[Outcome]) {
    let is_used = |index: &usize| outcomes.iter().any(|it| it.intended.contains(index));
    let unused: Vec<_> = (0..intended.len()).filter(|it| !is_used(it)).collect();
    if !unused.is_empty() {
        println!("\nIntended differences that were not seen:");
    }
    unused.into_iter().for_each(|index| intended[index].print());
}

/// The scenarios that can share their controllers.
fn groups<'a>(scenarios: &[&'a Scenario]) -> impl Iterator<Item = Vec<&'a Scenario>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &scenario in scenarios {
        let group = groups.entry((scenario.inherited > 0, &scenario.settings));
        group.or_default().push(scenario);
    }
    groups.into_values()
}

impl Stage<'_> {
    /// Stores the answers, and returns the error of each scenario that has none.
    async fn ask_argo(
        &self,
        scenarios: &[&Scenario],
        answers: &Answers,
    ) -> Result<BTreeMap<String, anyhow::Error>> {
        let mut errors = BTreeMap::new();
        if scenarios.is_empty() {
            return Ok(errors);
        }
        let clusters = Clusters::start(&self.argo, scenarios).await?;
        for group in groups(scenarios) {
            let ask = async |scenario: &Scenario| {
                let venue = Venue::open(scenario);
                let mut play = Play::begin(scenario, &venue, &clusters).await?;
                let heard = play.listen(scenario.steps.len()).await;
                play.end().await?;
                answers.keep(scenario, heard?)
            };
            let played = stream::iter(&group)
                .map(async |it| ask(it).await.err().map(|error| (it.name.clone(), error)))
                .buffer_unordered(self.jobs);
            let failed = self.under(&self.argo, &clusters, group[0], played.collect::<Vec<_>>());
            errors.extend(failed.await?.into_iter().flatten());
        }
        Ok(errors)
    }

    async fn examine(
        &self,
        hawser: &Contender,
        scenarios: &[&Scenario],
        answers: &Answers,
        intended: &[Intended],
    ) -> Result<Vec<Outcome>> {
        let clusters = Clusters::start(hawser, scenarios).await?;
        let mut outcomes = Vec::new();
        for group in groups(scenarios) {
            let venues: Vec<_> = group.iter().map(|it| Venue::open(it)).collect();
            let mut plays = Vec::new();
            for (scenario, venue) in group.iter().zip(&venues) {
                plays.push(Play::begin(scenario, venue, &clusters).await?);
            }
            if group[0].inherited > 0 {
                let first = plays.iter_mut().map(|it| it.listen(it.scenario.inherited));
                let first = futures::future::try_join_all(first);
                self.under(&self.argo, &clusters, group[0], first).await??;
            }
            let played = stream::iter(plays)
                .map(async |mut play| {
                    let mut outcome = Outcome::default();
                    let examined = play.examine(answers, intended, &mut outcome).await;
                    outcome.error = examined.and(play.end().await).err();
                    print_outcome("Argo", play.scenario, &outcome);
                    outcome
                })
                .buffer_unordered(self.jobs);
            let played = played.collect::<Vec<_>>();
            outcomes.extend(self.under(hawser, &clusters, group[0], played).await?);
        }
        Ok(outcomes)
    }

    /// Does the work while the contender runs with the scenario's settings.
    async fn under<T>(
        &self,
        contender: &Contender,
        clusters: &Clusters,
        scenario: &Scenario,
        work: impl Future<Output = T>,
    ) -> Result<T> {
        let requests = Requests::new(clusters.home.client());
        argo::configure(&requests, &scenario.settings).await?;
        if matches!(contender, Contender::Argo(_)) {
            argo::stand_in_for_its_server(&requests).await?;
        }
        let mut controllers = contender.start(&Launch {
            kubeconfig: &clusters.home.kubeconfig_path(),
            logs: self.logs,
            flags: &[],
            // Scenarios empty their Applications, and Argo CD asks nobody.
            own_flags: &["--guard=off"],
            peer_flags: ARGO_FLAGS,
            source_flags: &[],
            kustomize: false,
            helm: Some(&self.helm),
        })?;
        tokio::select! {
            done = work => Ok(done),
            death = controllers.death() => death,
        }
    }
}
