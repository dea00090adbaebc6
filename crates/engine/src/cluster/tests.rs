//! Faults that a real server does not show on demand.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use futures::future::join_all;
use http::StatusCode;
use manifest::GroupKind;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::lanes::{Patience, route};
use super::*;

const NEVER: Duration = Duration::from_secs(3600);
const SOON: Duration = Duration::from_millis(20);
const PATIENT: Patience = Patience {
    slow: SOON,
    quiet: NEVER,
    probe: NEVER,
    resend: NEVER,
    deadline: NEVER,
};

/// `answer` gets the number of the request and its target. `None` hangs.
fn server(
    patience: Patience,
    answer: impl Fn(usize, &str) -> Option<Response> + Send + Sync + 'static,
) -> (Api, Arc<AtomicUsize>) {
    let (answer, count) = (Arc::new(answer), Arc::new(AtomicUsize::new(0)));
    let counted = count.clone();
    let routes = axum::Router::new().fallback(move |target: http::Uri| async move {
        match answer(counted.fetch_add(1, SeqCst), &target.to_string()) {
            Some(response) => response,
            None => std::future::pending().await,
        }
    });
    let client = kube::Client::new(routes, "default");
    (Api::with_patience(client, patience), count)
}

fn ok() -> Response {
    "{}".into_response()
}

fn kinds(names: &[&str]) -> Response {
    let entry =
        |kind: &&str| json!({"name": kind.to_lowercase() + "s", "kind": kind, "namespaced": true});
    let resources = Vec::from_iter(names.iter().map(entry));
    json!({"resources": resources}).to_string().into_response()
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(60), future).await.unwrap()
}

async fn until(holds: impl AsyncFn() -> bool) {
    soon(async {
        while !holds().await {
            sleep(SOON).await;
        }
    })
    .await;
}

#[test]
fn a_path_has_the_lane_of_its_resource() {
    for (path, lane, collection) in [
        (
            "/api/v1/namespaces/a/pods/b/status",
            "/api/v1/pods",
            "/api/v1/namespaces/a/pods",
        ),
        (
            "/api/v1/namespaces/a",
            "/api/v1/namespaces",
            "/api/v1/namespaces",
        ),
        (
            "/apis/g/v1/things/b",
            "/apis/g/v1/things",
            "/apis/g/v1/things",
        ),
        ("/apis/g/v1", "/apis/g/v1", "/apis/g/v1"),
        ("/version", "/version", "/version"),
    ] {
        assert_eq!(route(path), (lane.to_owned(), collection.to_owned()));
    }
}

#[tokio::test]
async fn resources_that_hang_leave_turns_for_the_others() {
    let (api, count) = server(PATIENT, |_, target| target.starts_with("/api/").then(ok));
    for index in 0..300 {
        let (api, path) = (api.clone(), format!("/apis/g/v1/kind{}/a", index % 3));
        tokio::spawn(async move { api.get(&path).await });
    }
    until(async || count.load(SeqCst) >= 32).await;
    soon(api.read("/api/v1/pods")).await.unwrap();
    assert!(count.load(SeqCst) <= 3 * 24 + 1);
}

#[tokio::test]
async fn a_silent_resource_fails_at_once_until_it_answers_again() {
    let is_back = Arc::new(AtomicBool::new(false));
    let patience = Patience {
        quiet: SOON,
        probe: SOON,
        ..PATIENT
    };
    let (back, posts) = (is_back.clone(), Arc::new(AtomicUsize::new(0)));
    let sent = posts.clone();
    let (api, _) = server(patience, move |_, target| {
        sent.fetch_add(usize::from(!target.ends_with("limit=1")), SeqCst);
        back.load(SeqCst).then(ok)
    });
    let post = || api.post("/apis/g/v1/things", Vec::new());
    for answer in soon(join_all((0..100).map(|_| post()))).await {
        let error = answer.unwrap_err();
        assert!(
            error
                .message
                .ends_with("requests for /apis/g/v1/things hang")
        );
        assert!(error.is_transient() && error.may_have_landed());
    }
    post().await.unwrap_err();
    assert_eq!(posts.load(SeqCst), 24);
    is_back.store(true, SeqCst);
    until(async || post().await.is_ok()).await;
}

#[tokio::test]
async fn a_lone_stall_ends_by_a_second_read_or_by_the_deadline() {
    let (api, _) = server(
        Patience {
            resend: SOON,
            ..PATIENT
        },
        |number, _| (number > 0).then(ok),
    );
    soon(api.read("/api/v1/pods")).await.unwrap();

    let patience = Patience {
        resend: SOON,
        deadline: SOON * 5,
        ..PATIENT
    };
    let (api, count) = server(patience, |number, _| (number > 0).then(ok));
    let error = soon(api.post("/api/v1/pods", Vec::new()))
        .await
        .unwrap_err();
    assert!(error.message.ends_with("none came within 100ms"));
    assert_eq!(count.load(SeqCst), 1, "a write is not sent twice");
}

#[tokio::test]
async fn a_busy_server_is_asked_again_when_it_says() {
    let busy = || (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response();
    let (api, count) = server(PATIENT, move |number, _| {
        Some(if number == 0 { busy() } else { ok() })
    });
    let started = Instant::now();
    api.post("/api/v1/pods", Vec::new()).await.unwrap();
    assert!(started.elapsed() >= Duration::from_secs(1));
    assert_eq!(count.load(SeqCst), 2);
}

#[tokio::test]
async fn a_group_that_is_down_is_insisted_on_only_once() {
    let down = || (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "0")]).into_response();
    let patience = Patience {
        slow: NEVER,
        ..PATIENT
    };
    let (api, count) = server(patience, move |_, _| Some(down()));
    let path = "/apis/g/v1/things";
    for sent in [5, 6] {
        assert_eq!(api.post(path, Vec::new()).await.unwrap_err().code, 503);
        assert_eq!(count.load(SeqCst), sent);
    }
    for _ in 0..100 {
        assert_eq!(api.read(path).await.unwrap_err().code, 503);
    }
    assert_eq!(count.load(SeqCst), 7);
}

#[tokio::test]
async fn a_dropped_question_does_not_make_a_kind_missing() {
    let (api, count) = server(PATIENT, |number, _| (number > 0).then(|| kinds(&["Thing"])));
    let (discovery, kind) = (Discovery::new(api), GroupKind::new("g", "Thing"));
    let ask = || Box::pin(discovery.at_version(&kind, "v1"));
    let (mut first, mut second) = (ask(), ask());
    while count.load(SeqCst) == 0 {
        assert!(timeout(SOON, &mut first).await.is_err());
    }
    assert!(timeout(SOON, &mut second).await.is_err());
    drop(first);
    assert!(soon(second).await.unwrap().is_some());
}

#[tokio::test]
async fn a_known_kind_waits_for_no_question_and_goes_with_its_url() {
    let (api, _) = server(PATIENT, |number, _| match number {
        0 => Some(kinds(&["Thing"])),
        1 => None,
        2 => Some(StatusCode::NOT_FOUND.into_response()),
        _ => Some(kinds(&[])),
    });
    let discovery = Discovery::new(api.clone());
    let (thing, other) = (GroupKind::new("g", "Thing"), GroupKind::new("g", "Other"));
    let resource = discovery.at_version(&thing, "v1").await.unwrap().unwrap();
    let mut hanging = Box::pin(discovery.at_version(&other, "v1"));
    assert!(timeout(SOON, &mut hanging).await.is_err());
    assert!(
        soon(discovery.at_version(&thing, "v1"))
            .await
            .unwrap()
            .is_some()
    );
    drop(hanging);
    api.read(&resource.collection_path("a")).await.unwrap_err();
    assert_eq!(discovery.at_version(&thing, "v1").await, Ok(None));
}

#[tokio::test]
async fn a_chart_keeps_the_kinds_of_a_group_that_is_down() {
    let is_down = Arc::new(AtomicBool::new(false));
    let down = is_down.clone();
    let (api, _) = server(PATIENT, move |_, _| {
        let version = match down.load(SeqCst) {
            true => json!({"version": "v1", "freshness": "Stale"}),
            false => json!({"version": "v1", "resources": [{"responseKind": {"kind": "Thing"}}]}),
        };
        let all = json!({"items": [{"metadata": {"name": "g"}, "versions": [version]}]});
        Some(all.to_string().into_response())
    });
    let profile = Profile::default();
    let before = profile.fetch(&api).await;
    is_down.store(true, SeqCst);
    assert_eq!(profile.fetch(&api).await.digest(), before.digest());
    assert_ne!(
        Profile::default().fetch(&api).await.digest(),
        before.digest()
    );
}
