//! A local control plane with a simulated node, for `hawser up` and for tests.
//!
//! [`ControlPlane`] runs the real etcd, API server and controller manager on loopback.
//! [`node`] stands in for the scheduler, kubelet, storage and load balancers, and
//! [`bypass`] disarms whatever would wait for an answer from a real pod.

pub mod bypass;
mod control_plane;
pub mod node;
pub mod testing;

pub use control_plane::{ControlPlane, Death, Options, StartError, Stopped};
