//! The kinds of fault, and the moments at which they are to strike.

use std::fmt;
use std::time::Duration;

use testkit::http::Request;

use super::fleet::{Driver, Sort};
use crate::random::Random;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Kill,
    /// The controller comes back with an empty disk.
    KillAndWipe,
    /// The disk is emptied under the running controller.
    Wipe,
    FullDisk,
    ApiRestart,
    ExpiredWatches,
    CutWatches,
    LaggingWatches,
    Status429,
    Status500,
    BrokenConnection,
    Stall,
    /// A stall that lasts until the controller gives up.
    Hang,
    GitOutage,
}

/// The two that take many seconds to get over are rare.
pub const KINDS: [(Kind, u64); 14] = [
    (Kind::Kill, 40),
    (Kind::KillAndWipe, 25),
    (Kind::Wipe, 15),
    (Kind::FullDisk, 20),
    (Kind::ApiRestart, 7),
    (Kind::ExpiredWatches, 25),
    (Kind::CutWatches, 20),
    (Kind::LaggingWatches, 30),
    (Kind::Status429, 25),
    (Kind::Status500, 45),
    (Kind::BrokenConnection, 25),
    (Kind::Stall, 25),
    (Kind::Hang, 1),
    (Kind::GitOutage, 20),
];

/// The requests that count towards a fault's moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aim {
    /// It strikes just before the commit.
    Commit,
    Request,
    Write,
    Delete,
    Status,
    Helm,
    Terraform,
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub kind: Kind,
    pub aim: Aim,
    /// It strikes at this one of the requests that it aims at, counted from 1.
    pub at: u64,
    /// The request takes effect first.
    pub lands: bool,
    /// For a fault that lasts.
    pub span: Duration,
    /// How many further requests are refused.
    pub burst: u64,
    /// Chooses among the watches.
    pub pick: u64,
}

impl Fault {
    /// Often aims at the driver that has work, whose requests would otherwise seldom be met.
    pub fn draw(random: &mut Random, touched: &[Sort]) -> Self {
        let kind = random.weighted(&KINDS);
        let is_at_work = |driver| u64::from(touched.iter().any(|sort| sort.driver() == driver));
        let before_the_commit = match kind {
            Kind::GitOutage => 1000,
            Kind::FullDisk | Kind::LaggingWatches | Kind::Wipe => 10,
            _ => 0,
        };
        let (aim, latest) = random.weighted(&[
            ((Aim::Commit, 1), before_the_commit),
            ((Aim::Request, 16), 3),
            ((Aim::Write, 10), 3),
            ((Aim::Delete, 1), 1),
            ((Aim::Status, 6), 2),
            ((Aim::Helm, 14), 8 * is_at_work(Driver::Helm)),
            ((Aim::Terraform, 40), 8 * is_at_work(Driver::Terraform)),
        ]);
        Self {
            kind,
            aim,
            at: random.within(1..=latest),
            lands: kind != Kind::Status429 && random.percent(50),
            span: random.millis(200..=1500),
            burst: random.weighted(&[(0, 4), (1, 2), (3, 2), (8, 1)]),
            pick: random.next(),
        }
    }
}

impl Aim {
    pub fn fits(self, request: &Request) -> bool {
        let (path, agent) = (request.path(), request.header("User-Agent"));
        match self {
            Self::Commit | Self::Request => true,
            Self::Write => request.is_write(),
            Self::Delete => request.method == "DELETE",
            Self::Status => {
                request.is_write() && (path.ends_with("/status") || path.contains("/applications/"))
            }
            Self::Helm => {
                let is_helm = agent.is_some_and(|it| it.to_lowercase().starts_with("helm"));
                is_helm && path.contains("/namespaces/") || path.contains("sh.helm.release")
            }
            Self::Terraform => path.contains("tfstate-") || path.contains("hawser-tf-"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, aim, at, .. } = self;
        match (aim, self.lands) {
            (Aim::Commit, _) => write!(f, "{kind:?} before the commit"),
            (_, true) => write!(f, "{kind:?} after {aim:?} {at}"),
            (_, false) => write!(f, "{kind:?} before {aim:?} {at}"),
        }
    }
}
