//! Asks, after an apply, whether what it made answers.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};

use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio::time::Instant;

use super::{Live, outputs};
use crate::report::{Outcome, Phase};
use crate::terraform::store::Memo;
use crate::terraform::{Piece, Probe, Workspace};
use crate::worker::pacing::{Backoff, Pace};
use crate::worker::pass::{Flow, Pass};

#[derive(Default)]
pub struct Probing {
    answer: Option<oneshot::Receiver<Result<(), String>>>,
    failure: Option<String>,
    retry: Backoff,
}

impl Pass<'_> {
    /// Returns whether there are any.
    pub(super) fn await_probes(
        &mut self,
        live: &mut Live,
        memo: &mut Memo,
        spec: &Workspace,
    ) -> Flow<bool> {
        let (probing, has_any) = (&mut live.probing, !spec.probes.is_empty());
        match probing.answer.as_mut().map(|answer| answer.try_recv()) {
            None | Some(Err(TryRecvError::Empty)) => {}
            Some(Ok(Ok(()))) => memo.awaits_probes = false,
            Some(answer) => {
                (probing.answer, probing.failure) = (None, answer.ok().and_then(Result::err));
                probing
                    .retry
                    .fail(Pace::SOON, self.unit.policy.retry_interval, Instant::now());
            }
        }
        memo.awaits_probes &= has_any && !spec.destroy;
        if !memo.awaits_probes {
            *probing = Probing::default();
            return Continue(has_any);
        }
        if !probing.retry.is_due(Instant::now()) {
            self.wake_at(probing.retry.until);
        } else if probing.answer.is_none() {
            let data = memo
                .outputs
                .as_ref()
                .map(|all| outputs::data(all, spec.outputs.as_ref()));
            let data = data.and_then(Result::ok).unwrap_or_default();
            let (probes, waker) = (spec.probes.clone(), self.waker.clone());
            let (tell, answer) = oneshot::channel();
            probing.answer = Some(answer);
            tokio::spawn(async move {
                let asking = probes.iter().map(|probe| ask(probe, &data));
                let _ = tell.send(futures::future::try_join_all(asking).await.map(drop));
                waker.notify_one();
            });
        }
        Break(match &probing.failure {
            Some(message) => Outcome::Failed(Phase::Health, message.clone()),
            None => Outcome::AwaitingHealth("waiting for the health checks".to_owned()),
        })
    }
}

/// An error never has the target, which may be made of sensitive outputs.
async fn ask(probe: &Probe, data: &BTreeMap<String, String>) -> Result<(), String> {
    let asking = async {
        let mut target = String::new();
        for piece in &probe.target {
            target.push_str(match piece {
                Piece::Literal(text) => text,
                Piece::Output(key) => data.get(key).ok_or(format!("there is no output '{key}'"))?,
            });
        }
        if !probe.http {
            let connected = tokio::net::TcpStream::connect(&target).await;
            return connected
                .map(drop)
                .map_err(|error| error.kind().to_string());
        }
        let client = reqwest::Client::builder().build();
        let response = async { client?.get(&target).send().await?.error_for_status() };
        response
            .await
            .map(drop)
            .map_err(|error| error.without_url().to_string())
    };
    let answer = tokio::time::timeout(probe.timeout, asking).await;
    let answer = answer.unwrap_or_else(|_| Err(format!("no answer within {:?}", probe.timeout)));
    answer.map_err(|why| format!("the health check '{}' failed: {why}", probe.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_probe_passes_only_if_its_target_answers_well() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let data = BTreeMap::from([("at".to_owned(), listener.local_addr().unwrap().to_string())]);
        let routes = axum::Router::new().route("/well", axum::routing::get(async || "yes"));
        tokio::spawn(axum::serve(listener, routes).into_future());
        for (start, key, end, want) in [
            ("", "at", "", None),
            ("http://", "at", "/well", None),
            ("http://", "at", "/ill", Some("404")),
            ("", "elsewhere", "", Some("no output 'elsewhere'")),
        ] {
            let probe = Probe {
                name: "web".to_owned(),
                http: !start.is_empty(),
                target: vec![
                    Piece::Literal(start.into()),
                    Piece::Output(key.into()),
                    Piece::Literal(end.into()),
                ],
                timeout: std::time::Duration::from_secs(60),
            };
            match (ask(&probe, &data).await, want) {
                (Ok(()), None) => {}
                (Err(error), Some(want)) if error.contains(want) => {
                    assert!(!error.contains("127."))
                }
                (got, _) => panic!("{start}{key}{end}: {got:?}"),
            }
        }
    }
}
