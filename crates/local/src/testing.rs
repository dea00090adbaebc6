//! Clusters for tests: throwaway, with the audit log on and the simulated node running.
//!
//! Both functions block until the cluster is ready and panic if it cannot start. They can
//! be called inside or outside any runtime. Nothing is left once the test binary exits.

use std::sync::{OnceLock, mpsc};

use crate::node::{self, NodeOptions};
use crate::{ControlPlane, Options};

/// The one cluster that all tests of this binary share. Give each test a namespace.
pub fn shared() -> &'static ControlPlane {
    static SHARED: OnceLock<Result<ControlPlane, String>> = OnceLock::new();
    match SHARED.get_or_init(start) {
        Ok(cluster) => cluster,
        Err(error) => panic!("the shared cluster did not start: {error}"),
    }
}

/// A cluster for one test, which ends when it is dropped. It costs seconds of CPU.
pub fn own() -> ControlPlane {
    start().unwrap_or_else(|error| panic!("the cluster did not start: {error}"))
}

fn start() -> Result<ControlPlane, String> {
    let (started, outcome) = mpsc::channel();
    let thread = std::thread::spawn(move || host(started).map_err(|error| error.to_string()));
    // Starting has its own deadlines, and a thread that fails hangs up.
    outcome.recv().map_err(|_| match thread.join() {
        Ok(Err(error)) => error,
        _ => "its thread panicked".to_owned(),
    })
}

/// Starts a cluster, hands it over, and runs its node until it stops.
fn host(started: mpsc::Sender<ControlPlane>) -> Result<(), Box<dyn std::error::Error>> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let options = Options {
            audit: true,
            ..Options::throwaway()
        };
        let cluster = ControlPlane::start(options).await?;
        let (client, stopped) = (cluster.node_client(), cluster.stopped());
        node::register(&client).await?;
        let _ = started.send(cluster);
        tokio::select! {
            () = node::run(client, NodeOptions::default()) => {}
            _ = stopped => {}
        }
        Ok(())
    })
}
