//! Calls a function for every object of a kind, again after each change, and until it succeeds.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use kube::api::DynamicObject;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;
use serde_json::{Value, json};

use super::cluster::{Cluster, Kind};

pub(super) const RETRY_PAUSE: Duration = Duration::from_secs(1);
const DEADLINE: Duration = Duration::from_secs(30);
const CONCURRENCY: u16 = 8;

type Step = BoxFuture<'static, kube::Result<()>>;

pub(super) struct Follower {
    cluster: Cluster,
    kind: Kind,
    controller: Controller<DynamicObject>,
}

impl Follower {
    pub(super) fn new(cluster: &Cluster, kind: Kind) -> Self {
        let controller = Controller::new_with(
            cluster.api(kind, None),
            watcher::Config::default(),
            kind.resource(),
        )
        .with_config(controller::Config::default().concurrency(CONCURRENCY));
        Self {
            cluster: cluster.clone(),
            kind,
            controller,
        }
    }

    /// Also looks at an object when an `other`, which names it at `pointer`, changes or goes.
    pub(super) fn woken_by(mut self, other: Kind, pointer: &'static str) -> Self {
        let resource = self.kind.resource();
        self.controller = self.controller.watches_with(
            self.cluster.api(other, None),
            other.resource(),
            watcher::Config::default(),
            move |object| {
                let name = object.data.pointer(pointer)?.as_str()?;
                Some(ObjectRef::new_with(name, resource.clone()))
            },
        );
        self
    }

    pub(super) async fn run<F>(self, settle: impl Fn(Cluster, Value) -> F + Send + 'static)
    where
        F: Future<Output = kube::Result<()>> + Send + 'static,
    {
        // Boxed, so that kube's large generic loop is compiled once.
        self.run_boxed(Box::new(move |cluster, live| {
            Box::pin(settle(cluster, live))
        }))
        .await;
    }

    async fn run_boxed(self, settle: Box<dyn Fn(Cluster, Value) -> Step + Send>) {
        let kind = self.kind.name;
        let reconcile = move |live: Arc<DynamicObject>, cluster: Arc<Cluster>| {
            let step = settle(Cluster::clone(&cluster), json!(*live));
            async move { with_deadline(step).await.map(|()| Action::await_change()) }
        };
        let retry = |_, _: &_, _| Action::requeue(RETRY_PAUSE);
        let mut outcomes = self
            .controller
            .run(reconcile, retry, Arc::new(self.cluster))
            .boxed();
        while let Some(outcome) = outcomes.next().await {
            if let Err(error) = outcome {
                tracing::debug!(kind, ?error, "the simulated node will look again");
            }
        }
    }
}

pub(super) async fn with_deadline(
    requests: impl Future<Output = kube::Result<()>>,
) -> kube::Result<()> {
    tokio::time::timeout(DEADLINE, requests)
        .await
        .map_err(|elapsed| kube::Error::Service(elapsed.into()))?
}
