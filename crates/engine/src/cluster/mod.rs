//! Talks to one API server: requests, discovery and watches.

mod discovery;
pub(crate) mod loopback;
mod requests;
mod watch;

pub use discovery::{Discovery, Resource};
pub(crate) use requests::escape;
pub use requests::{Api, ApiError, Patch};
pub use watch::{Detail, Watch, WatchEvent};
