//! Keeps a resource that does not answer from holding up the others.
//!
//! Each resource has a lane. A request takes a turn in its lane and one of the turns that all
//! share, and gives the second back once it is slow. If the lane then stays quiet and a probe gets
//! no answer either, the lane is silent: its requests fail at once until a probe is answered.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout};

use super::ApiError;

/// The client speaks HTTP/1.1, so each request in flight is a connection.
const SHARED_TURNS: usize = 32;
/// Fewer, so that a flood of status writes leaves room for an apply.
const LANE_TURNS: usize = 24;

#[derive(Clone, Copy)]
pub(super) struct Patience {
    /// Until a request gives its shared turn back.
    pub slow: Duration,
    /// From then until its lane is probed.
    pub quiet: Duration,
    pub probe: Duration,
    /// Until a read is sent again, in case only its connection is dead.
    pub resend: Duration,
    /// Longer than the slowest admission webhook may take.
    pub deadline: Duration,
}

impl Patience {
    pub fn in_units_of(second: Duration) -> Self {
        Self {
            slow: second,
            quiet: second * 2,
            probe: second * 7,
            resend: second * 10,
            deadline: second * 45,
        }
    }
}

pub(super) struct Lanes {
    pub patience: Patience,
    turns: Semaphore,
    by_resource: Mutex<HashMap<String, Arc<Lane>>>,
}

pub(super) struct Lane {
    /// The resource's path without a namespace.
    name: String,
    turns: Semaphore,
    is_silent: watch::Sender<bool>,
    pub news: Mutex<News>,
}

#[derive(Default)]
pub(super) struct News {
    asked_at: Option<Instant>,
    answered_at: Option<Instant>,
    is_probed: bool,
    /// When the server last said that it does not know the resource.
    pub missed_at: Option<Instant>,
    /// The last request got 503 to the end.
    pub is_unavailable: bool,
    /// The last read that did, so that a thousand objects of the resource need not each ask.
    pub unreadable: Option<(Instant, ApiError)>,
}

impl Lanes {
    pub fn new(patience: Patience) -> Self {
        Self {
            patience,
            turns: Semaphore::new(SHARED_TURNS),
            by_resource: Mutex::default(),
        }
    }

    pub fn of(&self, path: &str) -> Arc<Lane> {
        let mut lanes = self.by_resource.lock();
        let lane = lanes.entry(route(path).0).or_insert_with_key(|name| {
            Arc::new(Lane {
                name: name.clone(),
                turns: Semaphore::new(LANE_TURNS),
                is_silent: watch::Sender::new(false),
                news: Mutex::default(),
            })
        });
        lane.clone()
    }

    /// Runs `request` in its turn. What `probe` makes must end when the resource answers at all.
    pub async fn pass<T, P, F>(
        &self,
        lane: &Arc<Lane>,
        request: impl Future<Output = Result<T, ApiError>>,
        probe: impl Fn() -> P,
    ) -> Result<T, ApiError>
    where
        P: Fn() -> F + Send + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        let patience = self.patience;
        let in_turn = async {
            let _own = lane.turns.acquire().await;
            let mut shared = Some(self.turns.acquire().await);
            let (mut request, mut pause) = (pin!(request), patience.slow);
            let answer = within(patience.deadline, async {
                loop {
                    match timeout(pause, &mut request).await {
                        Ok(answer) => return answer,
                        Err(_) if shared.take().is_some() => pause = patience.quiet,
                        Err(_) if lane.begins_probing(patience) => {
                            tokio::spawn(lane.clone().probe(probe(), patience));
                        }
                        Err(_) => {}
                    }
                }
            });
            let answer = answer.await;
            if !matches!(answer, Err(ApiError { code: 0, .. })) {
                lane.news.lock().answered_at = Some(Instant::now());
            }
            answer
        };
        lane.news.lock().asked_at = Some(Instant::now());
        let mut silence = lane.is_silent.subscribe();
        if !*silence.borrow_and_update() {
            tokio::select! {
                biased;
                _ = silence.changed() => {}
                answer = in_turn => return answer,
            }
        }
        Err(ApiError::no_answer(format_args!(
            "requests for {} hang",
            lane.name
        )))
    }
}

impl Lane {
    fn begins_probing(&self, patience: Patience) -> bool {
        let mut news = self.news.lock();
        let is_quiet = (news.answered_at).is_none_or(|at| at.elapsed() >= patience.quiet);
        is_quiet && !std::mem::replace(&mut news.is_probed, true)
    }

    async fn probe<F: Future<Output = ()>>(
        self: Arc<Self>,
        send: impl Fn() -> F,
        patience: Patience,
    ) {
        loop {
            let sent = Instant::now();
            let is_answered = timeout(patience.probe, send()).await.is_ok();
            let mut news = self.news.lock();
            let is_unused = (news.asked_at).is_none_or(|at| at.elapsed() > patience.deadline);
            let is_over = is_answered || is_unused || news.answered_at > Some(sent);
            (self.is_silent).send_if_modified(|it| std::mem::replace(it, !is_over) == is_over);
            if is_over {
                news.is_probed = false;
                return;
            }
        }
    }
}

pub(super) async fn within<T>(
    deadline: Duration,
    request: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    let late = |_| ApiError::no_answer(format_args!("none came within {deadline:?}"));
    timeout(deadline, request).await.map_err(late)?
}

/// The lane of a path, and the collection that the path lies in.
pub(super) fn route(path: &str) -> (String, String) {
    let parts: Vec<&str> = path.split('/').collect();
    let root = if parts.get(1) == Some(&"api") { 3 } else { 4 };
    let (root, rest) = parts.split_at(root.min(parts.len()));
    let root = root.join("/");
    match rest {
        ["namespaces", namespace, plural, ..] => (
            format!("{root}/{plural}"),
            format!("{root}/namespaces/{namespace}/{plural}"),
        ),
        [plural, ..] => (format!("{root}/{plural}"), format!("{root}/{plural}")),
        [] => (root.clone(), root),
    }
}
