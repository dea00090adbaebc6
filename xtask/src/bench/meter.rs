//! What each phase costs a contender.
//!
//! A phase's clock starts with the controllers or with the announcement of a change, and stops when
//! a watch shows the result. Its CPU time and requests run on until the contender falls quiet, so
//! that work which is put off still counts.

use std::time::Duration;

use anyhow::{Result, ensure};
use local::ControlPlane;

use super::audit::Audit;
use super::usage::cpu_seconds;
use crate::rig::Contender;

/// Whose requests count.
pub const USER: &str = "contender";
const QUIET: Duration = Duration::from_secs(2);
/// A restart may write nothing, so only silence shows its end. This outlasts Flux's retries.
const QUIET_AFTER_RESTART: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub requests: usize,
}

pub struct Meter {
    name: &'static str,
    audit: Audit,
    processes: Vec<u32>,
    cpu_counted: f64,
}

impl Meter {
    pub fn open(cluster: &ControlPlane, contender: &Contender) -> Result<Self> {
        Ok(Self {
            name: contender.name(),
            audit: Audit::open(&cluster.audit_log_path(), USER)?,
            processes: Vec::new(),
            cpu_counted: 0.0,
        })
    }

    /// For processes that have just started.
    pub fn follow(&mut self, processes: Vec<u32>) {
        (self.processes, self.cpu_counted) = (processes, 0.0);
    }

    /// Waits for quiet, and charges what went before to no phase.
    pub async fn skip(&mut self) -> Result<()> {
        self.audit.when_quiet(QUIET).await?;
        self.cpu_counted = cpu_seconds(&self.processes);
        Ok(())
    }

    pub async fn cost(&mut self, phase: &str, took: Duration) -> Result<Cost> {
        self.until_quiet(phase, took, QUIET).await
    }

    pub async fn restart(&mut self) -> Result<Cost> {
        let cost = self
            .until_quiet("restart", Duration::ZERO, QUIET_AFTER_RESTART)
            .await?;
        ensure!(cost.requests > 0, "nothing has restarted");
        Ok(cost)
    }

    async fn until_quiet(&mut self, phase: &str, took: Duration, quiet: Duration) -> Result<Cost> {
        let tally = self.audit.when_quiet(quiet).await?;
        let before = std::mem::replace(&mut self.cpu_counted, cpu_seconds(&self.processes));
        let cost = Cost {
            seconds: took.as_secs_f64(),
            cpu_seconds: self.cpu_counted - before,
            requests: tally.values().sum(),
        };
        let kinds: Vec<_> = tally
            .iter()
            .map(|(what, n)| format!("{n} {what}"))
            .collect();
        let (name, cpu) = (self.name, cost.cpu_seconds);
        eprintln!("{name}, {phase}: {cpu:.2} CPU-s; {}", kinds.join(", "));
        Ok(cost)
    }
}
