//! Tests against the real control plane. Most share one; those in `lifecycle` start their own.

mod access;
mod lifecycle;
mod volumes;
mod webhooks;
mod workloads;
mod world;
