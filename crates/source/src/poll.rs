//! One poll for each origin, however many subscriptions it has.
//!
//! Looks are numbered. A subscription that wants a fresh answer takes the number of the next
//! look as its ticket, so all who ask before that look starts share it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::git::Registration;
use crate::mirror::Mirror;
use crate::snapshot::{self, Checkout};
use crate::working_tree::Scanner;
use crate::{Git, GitRequest, Snapshot, SourceError, SourceErrorKind};

const MIN_INTERVAL: Duration = Duration::from_millis(10);
const MAX_RETRY: Duration = Duration::from_secs(300);
/// Retries are at most this many first retries apart, or this part of the outage so far.
const RETRY_RATIO: u32 = 10;

type Outcome = Result<Snapshot, SourceError>;

pub(crate) enum Origin {
    Mirror(Box<tokio::sync::Mutex<Mirror>>),
    WorkingTree(Arc<Scanner>),
}

pub(crate) struct Poll {
    pub origin: Origin,
    state: Mutex<State>,
    wake: Notify,
}

struct State {
    /// The feed and interval of each subscription.
    followers: HashMap<u64, (Arc<Feed>, Duration)>,
    next_follower: u64,
    looks_started: u64,
    look_wanted: bool,
    last_used: Instant,
}

/// The answers to one request, shared by all who made it.
struct Feed {
    request: GitRequest,
    latest: watch::Sender<Answer>,
}

#[derive(Default)]
struct Answer {
    look: u64,
    outcome: Option<Outcome>,
    failures: u32,
    /// How long looks have been failing, unless for want of a credential that the server takes.
    outage: Option<Outage>,
}

#[derive(Clone, Copy)]
struct Outage {
    since: Instant,
    length: Duration,
}

impl Poll {
    pub fn new(origin: Origin) -> Arc<Self> {
        Arc::new(Self {
            origin,
            state: Mutex::new(State {
                followers: HashMap::new(),
                next_follower: 0,
                looks_started: 0,
                look_wanted: false,
                last_used: Instant::now(),
            }),
            wake: Notify::new(),
        })
    }

    pub fn subscribe(self: &Arc<Self>, request: GitRequest, interval: Duration) -> Subscription {
        let mut state = self.state.lock();
        let mut feeds = state.followers.values().map(|(feed, _)| feed);
        let feed = feeds.find(|feed| feed.request == request).cloned();
        let feed = feed.unwrap_or_else(|| {
            let latest = watch::Sender::default();
            Arc::new(Feed { request, latest })
        });
        let (id, answers) = (state.next_follower, feed.latest.subscribe());
        state.next_follower += 1;
        state
            .followers
            .insert(id, (feed, interval.max(MIN_INTERVAL)));
        drop(state);
        Subscription {
            ticket: self.ask_for_look(),
            poll: Some((self.clone(), id)),
            answers,
            seen: None,
        }
    }

    /// Puts off retirement.
    pub fn touch(&self) {
        self.state.lock().last_used = Instant::now();
    }

    fn ask_for_look(&self) -> u64 {
        let mut state = self.state.lock();
        state.look_wanted = true;
        self.wake.notify_one();
        state.looks_started + 1
    }

    pub async fn run(self: Arc<Self>, registration: Registration) {
        let git = &registration.git;
        let mut last_look = Instant::now();
        loop {
            let unused = || {
                let state = self.state.lock();
                state.followers.is_empty() && state.last_used.elapsed() >= git.options().keep_unused
            };
            let pause = match self.pause(git, last_look) {
                Pause::BeforeLook(Duration::ZERO) => {
                    self.look(git).await;
                    last_look = Instant::now();
                    continue;
                }
                Pause::BeforeRetiring(Duration::ZERO) if registration.retire_if(unused) => return,
                Pause::BeforeLook(pause) | Pause::BeforeRetiring(pause) => pause,
            };
            let _ = tokio::time::timeout(pause, self.wake.notified()).await;
        }
    }

    fn pause(&self, git: &Git, last_look: Instant) -> Pause {
        let (state, options) = (self.state.lock(), git.options());
        let pauses = state.followers.values().map(|(feed, interval)| {
            let answer = feed.latest.borrow();
            match (&self.origin, answer.failures) {
                (Origin::WorkingTree(_), failures) => Scanner::pause(failures > 0),
                (Origin::Mirror(_), 0) => *interval,
                (Origin::Mirror(_), failures) => {
                    let outage = answer.outage.map(|it| it.length);
                    retry_after(options.first_retry, failures, outage).min(*interval)
                }
            }
        });
        match pauses.min() {
            None => Pause::BeforeRetiring(
                options
                    .keep_unused
                    .saturating_sub(state.last_used.elapsed()),
            ),
            Some(_) if state.look_wanted => Pause::BeforeLook(Duration::ZERO),
            Some(pause) => Pause::BeforeLook(pause.saturating_sub(last_look.elapsed())),
        }
    }

    async fn look(self: &Arc<Self>, git: &Git) {
        let (number, asked, feeds) = {
            let mut state = self.state.lock();
            let asked = std::mem::take(&mut state.look_wanted);
            state.looks_started += 1;
            let followers = state.followers.values();
            let mut feeds: Vec<_> = followers.map(|(feed, _)| feed.clone()).collect();
            feeds.sort_by_key(Arc::as_ptr);
            feeds.dedup_by(|a, b| Arc::ptr_eq(a, b));
            (state.looks_started, asked, feeds)
        };
        // In a task of its own, so that a panic fails one look and leaves nobody waiting.
        let work = self
            .clone()
            .answer(git.clone(), number, asked, feeds.clone());
        if let Err(cause) = tokio::spawn(work).await {
            let error = SourceError::from(cause);
            for feed in feeds {
                feed.publish(number, Err(error.clone()));
            }
        }
    }

    async fn answer(self: Arc<Self>, git: Git, number: u64, asked: bool, feeds: Vec<Arc<Feed>>) {
        let checkouts: Vec<Result<Arc<Checkout>, SourceError>> = match &self.origin {
            Origin::WorkingTree(scanner) => vec![scanner.look(asked).await; feeds.len()],
            Origin::Mirror(mirror) => {
                let wishes = feeds.iter().map(|feed| feed.request.target());
                let deadline = feeds.iter().map(|feed| feed.request.deadline()).max();
                let (wishes, deadline) = (wishes.collect(), deadline.unwrap_or_default());
                mirror.lock().await.look(wishes, deadline).await
            }
        };
        // The mirror is free again here: a submodule may lead back to it.
        for (feed, checkout) in feeds.iter().zip(checkouts) {
            let outcome = match checkout {
                Ok(checkout) => match feed.snapshot_of(&checkout) {
                    Some(unchanged) => Ok(unchanged),
                    None => snapshot::build(&git, &feed.request, checkout).await,
                },
                Err(error) => Err(error),
            };
            feed.publish(number, outcome);
        }
        if let Origin::Mirror(mirror) = &self.origin {
            mirror.lock().await.tidy(git.options().keep_unused).await;
        }
    }
}

/// Doubling alone would leave a source failing, after an outage, for as long again as it lasted.
fn retry_after(first: Duration, failures: u32, outage: Option<Duration>) -> Duration {
    let doubled = first.saturating_mul(1 << (failures - 1).min(20));
    let limit = outage.map(|it| (it / RETRY_RATIO).max(first.saturating_mul(RETRY_RATIO)));
    doubled.min(limit.unwrap_or(MAX_RETRY)).min(MAX_RETRY)
}

enum Pause {
    BeforeLook(Duration),
    BeforeRetiring(Duration),
}

impl Feed {
    fn snapshot_of(&self, checkout: &Checkout) -> Option<Snapshot> {
        let answer = self.latest.borrow();
        let snapshot = answer.outcome.as_ref()?.as_ref().ok()?;
        snapshot.is_made_from(checkout).then(|| snapshot.clone())
    }

    fn publish(&self, look: u64, outcome: Outcome) {
        self.latest.send_modify(|answer| {
            answer.failures = match outcome {
                Ok(_) => 0,
                Err(_) => answer.failures.saturating_add(1),
            };
            // A server may lock an account that tries a wrong password too often.
            let is_out =
                (outcome.as_ref()).is_err_and(|it| it.kind != SourceErrorKind::Authentication);
            let since = answer.outage.map_or_else(Instant::now, |it| it.since);
            answer.outage = is_out.then(|| Outage {
                since,
                length: since.elapsed(),
            });
            (answer.look, answer.outcome) = (look, Some(outcome));
        });
    }
}

/// Follows one request. Dropping the last subscription of a repository ends its poll.
pub struct Subscription {
    /// `None` for a request that can never work.
    poll: Option<(Arc<Poll>, u64)>,
    answers: watch::Receiver<Answer>,
    /// Answers from looks before this one are too old.
    ticket: u64,
    seen: Option<Outcome>,
}

impl Subscription {
    pub(crate) fn refused(error: SourceError) -> Self {
        let (_, answers) = watch::channel(Answer {
            outcome: Some(Err(error)),
            ..Answer::default()
        });
        Self {
            poll: None,
            answers,
            ticket: 0,
            seen: None,
        }
    }

    /// The first result, then each that differs from the last one returned. Cancel-safe.
    pub async fn next(&mut self) -> Result<Snapshot, SourceError> {
        self.wait(true).await
    }

    /// The result of a look that starts after this call, changed or not. If the call is
    /// cancelled, the look goes on and [`Subscription::next`] reports a change.
    pub async fn refresh(&mut self) -> Result<Snapshot, SourceError> {
        if let Some((poll, _)) = &self.poll {
            self.ticket = poll.ask_for_look();
        }
        self.wait(false).await
    }

    async fn wait(&mut self, for_change: bool) -> Outcome {
        let ready = self.answers.wait_for(|answer| {
            answer.look >= self.ticket && !(for_change && answer.outcome == self.seen)
        });
        let outcome = ready.await.ok().and_then(|answer| answer.outcome.clone());
        let Some(outcome) = outcome else {
            // A refused request has said all that it ever will.
            return std::future::pending().await;
        };
        self.seen = Some(outcome.clone());
        outcome
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Some((poll, id)) = &self.poll {
            poll.touch();
            poll.state.lock().followers.remove(id);
            poll.wake.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_stay_close_during_a_short_outage() {
        for (case, failures, outage, want) in [
            ("just begun", 1, Some(0), 1),
            ("doubling", 4, Some(7), 8),
            ("a minute", 9, Some(60), 10),
            ("ten minutes", 30, Some(600), 60),
            ("a day", 400, Some(86_400), 300),
            ("a wrong password", 8, None, 128),
        ] {
            let outage = outage.map(Duration::from_secs);
            let pause = retry_after(Duration::from_secs(1), failures, outage);
            assert_eq!(pause.as_secs(), want, "{case}");
        }
    }
}
