//! Talks to one API server: requests, discovery and watches.

mod capabilities;
mod discovery;
pub(crate) mod loopback;
mod requests;
mod watch;

pub(crate) use capabilities::Profile;
pub use discovery::{Discovery, Resource};
pub use requests::{Api, ApiError, Patch, escape};
pub use watch::{Detail, Watch, WatchEvent};
