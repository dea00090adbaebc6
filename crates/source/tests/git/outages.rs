//! Faults in the middle of a fetch. Each heals by itself, with no request for another look.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use testkit::http::{Response, Server};

use crate::support::*;

const NONE: u8 = 0;
const CUT_OFF: u8 = 1;
const WIPED: u8 = 2;
const UNWRITABLE: u8 = 3;

#[tokio::test]
async fn a_fetch_that_breaks_off_is_made_good() {
    let (world, (repository, _)) = (World::new(), repository());
    let (repository, fault) = (Arc::new(repository), Arc::new(AtomicU8::new(NONE)));
    let (served, state, chosen) = (
        repository.clone(),
        world.state.path().to_owned(),
        fault.clone(),
    );
    let server = Server::start(move |request| {
        let response = served.server().respond(request);
        let is_pack = response.body.windows(4).any(|it| it == b"PACK");
        match chosen.load(SeqCst) {
            CUT_OFF if is_pack => {
                let body = response.body[..response.body.len() / 2].to_vec();
                return Response { body, ..response };
            }
            WIPED if is_pack => drop(std::fs::remove_dir_all(&state)),
            UNWRITABLE if is_pack => {
                let _ = std::fs::remove_dir_all(&state);
                let _ = std::fs::write(&state, "");
            }
            _ => {}
        }
        response
    });
    let url = repository
        .url()
        .replace(&repository.server().url(), &server.url());
    let mut subscription = world.git.follow(main_at(url), NEVER);
    let mut last = soon(subscription.next()).await.unwrap();

    for case in [CUT_OFF, WIPED, UNWRITABLE] {
        let content = noise(400_000 + usize::from(case));
        repository.write("large", &content).commit("Large");
        fault.store(case, SeqCst);
        soon(subscription.refresh()).await.unwrap_err();
        assert_eq!(text(&last, "a.yaml"), "one", "{case}");
        fault.store(NONE, SeqCst);
        let _ = std::fs::remove_file(world.state.path());
        last = loop {
            if let Ok(snapshot) = soon(subscription.next()).await {
                break snapshot;
            }
        };
        assert_eq!(*last.tree.read("large").unwrap(), content, "{case}");
        until(|| world.mirrors() == 1).await;
    }
}
