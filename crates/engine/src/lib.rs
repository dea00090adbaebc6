//! Plans, guards, applies and watches units of any dialect.
//!
//! A dialect turns its resources into [`Unit`]s and publishes its sources. Each unit gets a worker
//! that keeps the cluster equal to its render and hands [`Report`]s back through a [`Ledger`].

pub mod cluster;
mod crossplane;
mod desired;
mod destination;
mod driver;
mod engine;
pub mod expression;
mod graph;
pub mod guard;
pub mod health;
pub mod helm;
pub mod history;
mod home;
mod live;
mod marks;
mod plan;
mod report;
pub mod sync;
pub mod terraform;
mod unit;
mod worker;

pub use desired::{Screen, Screened};
pub use destination::Cluster;
pub use engine::{Engine, Event, Options, UnitHandle, UnitState};
pub use graph::{BROKEN_PEER, Revision, SourceState};
pub use live::ConfigWatch;
pub use marks::{Marks, Pause, SUSPENDED_UNTIL, Switch};
pub use render::Fetcher;
pub use report::{
    Change, Delivery, Inventory, Ledger, Notice, Outcome, Phase, Report, SaveError, Stored, Topic,
    Verb, summarize,
};
pub use unit::{
    Cascade, Conventions, Gate, HealthRule, Ignore, KindRule, Place, Policy, Stall, Takeover,
    Teardown, Unit, Wait, Work,
};
