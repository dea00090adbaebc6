//! Following a branch: what is shared, what is fetched, and what heals.

use std::time::Duration;

use hawser_source::{GitRequest, SourceErrorKind};

use crate::support::*;

#[tokio::test]
async fn a_subscription_yields_the_first_commit_and_then_each_new_one() {
    let (world, (repository, first)) = (World::new(), repository());
    let mut subscription = world.git.follow(main_at(repository.url()), OFTEN);
    let old = soon(subscription.next()).await.unwrap();
    assert_eq!(old.revision, format!("main@sha1:{first}"));
    let commit = old.commit.clone().unwrap();
    assert_eq!(
        (&*commit.subject, &*commit.author),
        ("First", "Tess Ter <tess@example.com>")
    );
    assert_eq!(
        commit.time.as_second().to_string(),
        repository.git(&["log", "--format=%ct"])
    );

    let listings = repository.server().listings();
    until(|| repository.server().listings() > listings + 2).await;
    let second = repository.write("a.yaml", "two").commit("Second");
    let new = soon(subscription.next()).await.unwrap();
    assert_eq!(new.revision, format!("main@sha1:{second}"));
    assert_eq!(
        (text(&old, "a.yaml"), text(&new, "a.yaml")),
        ("one".into(), "two".into())
    );
    assert_ne!(old.digest, new.digest);
    assert_eq!(
        repository.server().fetches(),
        2,
        "only a missing commit is fetched"
    );
}

#[tokio::test]
async fn subscriptions_to_one_url_share_a_mirror_a_listing_and_a_fetch() {
    let (world, (repository, _)) = (World::new(), repository());
    repository.branch("other");
    repository.write("a.yaml", "other").commit("Other");
    let request = |n: usize| at(repository.url(), ["branch=main", "branch=other"][n % 2]);
    let mut all: Vec<_> = (0..200)
        .map(|n| world.git.follow(request(n), NEVER))
        .collect();
    for (n, subscription) in all.iter_mut().enumerate() {
        let snapshot = soon(subscription.next()).await.unwrap();
        assert_eq!(text(&snapshot, "a.yaml"), ["one", "other"][n % 2]);
    }
    let server = repository.server();
    assert_eq!(
        (server.listings(), server.fetches(), world.mirrors()),
        (1, 1, 1)
    );

    repository.write("a.yaml", "newer").commit("Newer");
    let [a, b, c, untouched, ..] = &mut all[..] else {
        unreachable!()
    };
    let (_, b, _) = soon(async { tokio::join!(a.refresh(), b.refresh(), c.refresh()) }).await;
    assert_eq!(text(&b.unwrap(), "a.yaml"), "newer");
    assert_eq!(
        text(&soon(untouched.next()).await.unwrap(), "a.yaml"),
        "newer"
    );
    assert_eq!((server.listings(), server.fetches()), (2, 2));
}

#[tokio::test]
async fn a_cancelled_wait_loses_nothing() {
    let (world, (repository, _)) = (World::new(), repository());
    let mut subscription = world.git.follow(main_at(repository.url()), NEVER);
    soon(subscription.next()).await.unwrap();
    repository.write("a.yaml", "two").commit("Second");
    let cancel = std::future::ready;
    tokio::select! { biased; _ = subscription.next() => panic!("nobody looked"), () = cancel(()) => {} }
    tokio::select! { biased; _ = subscription.refresh() => panic!("too early"), () = cancel(()) => {} }
    assert_eq!(
        text(&soon(subscription.next()).await.unwrap(), "a.yaml"),
        "two"
    );
}

#[tokio::test]
async fn a_failure_is_retried_before_the_interval() {
    let (world, (repository, _)) = (World::new(), repository());
    repository.server().set_down(true);
    let mut subscription = world.git.follow(main_at(repository.url()), NEVER);
    let error = soon(subscription.next()).await.unwrap_err();
    assert_eq!(error.kind, SourceErrorKind::Git);
    assert_eq!(
        error.message,
        format!(
            "{}: The requested URL returned error: 503",
            repository.url()
        )
    );
    until(|| repository.server().requests() > 2).await;
    repository.server().set_down(false);
    assert_eq!(
        text(&soon(subscription.next()).await.unwrap(), "a.yaml"),
        "one"
    );
}

#[tokio::test]
async fn a_server_that_hangs_meets_the_timeout() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let request = GitRequest {
        timeout: Duration::from_millis(200),
        ..main_at(format!("http://{}/repo", silent.local_addr().unwrap()))
    };
    assert_says(
        &World::new().error(request).await,
        "within the timeout of 200ms",
    );
}

#[tokio::test]
async fn the_mirror_goes_with_the_last_subscription_and_its_snapshots_stay() {
    let world = World::with(|options| options.keep_unused = Duration::ZERO);
    let (repository, _) = repository();
    repository.write("large", noise(1 << 20)).commit("Large");
    let mut subscription = world.git.follow(main_at(repository.url()), OFTEN);
    let snapshot = soon(subscription.next()).await.unwrap();
    assert_eq!(world.mirrors(), 1);
    drop(subscription);
    until(|| world.stored(".pack").is_empty() && world.mirrors() == 0).await;
    assert_eq!(*snapshot.tree.read("large").unwrap(), noise(1 << 20));
    assert_eq!(world.fetch(main_at(repository.url())).await, snapshot);
}

#[tokio::test]
async fn the_disk_stays_flat_and_a_commit_costs_only_its_changes() {
    let (world, (repository, _)) = (World::new(), repository());
    repository.write("large", noise(1 << 20)).commit("Large");
    let mut subscription = world.git.follow(main_at(repository.url()), NEVER);
    let first = soon(subscription.next()).await.unwrap();
    for n in 0..20 {
        repository.write("a.yaml", n.to_string()).commit("Change");
        assert_eq!(
            text(&soon(subscription.refresh()).await.unwrap(), "a.yaml"),
            n.to_string()
        );
    }
    let packs = world.stored(".pack");
    let bytes: u64 = packs
        .iter()
        .map(|pack| pack.metadata().unwrap().len())
        .sum();
    assert!(
        packs.len() < 8 && bytes < 1_200_000,
        "{bytes} bytes in {packs:?}"
    );
    assert_eq!(repository.server().fetches(), 21);
    assert_eq!(text(&first, "a.yaml"), "one");
}

#[tokio::test]
async fn what_a_dead_process_left_is_removed() {
    let (world, (repository, _)) = (World::new(), repository());
    let orphan = world.state.path().join("git/mirror-orphan");
    std::fs::create_dir_all(&orphan).unwrap();
    world.fetch(main_at(repository.url())).await;
    assert!(!orphan.exists());

    let neighbour = World::with(|options| options.state_dir = world.state.path().to_owned());
    neighbour.fetch(main_at(repository.url())).await;
    assert_eq!(world.mirrors(), 2, "a living mirror is left alone");
}

#[tokio::test]
async fn a_force_push_and_a_deleted_branch_heal() {
    let (world, (repository, _)) = (World::new(), repository());
    let mut subscription = world.git.follow(main_at(repository.url()), NEVER);
    soon(subscription.next()).await.unwrap();

    let rewritten = repository
        .write("a.yaml", "two")
        .rewrite_history("Rewritten");
    repository.git(&[
        "-C",
        &repository.served_path().to_string_lossy(),
        "gc",
        "--prune=now",
    ]);
    assert_eq!(
        soon(subscription.refresh()).await.unwrap().revision,
        format!("main@sha1:{rewritten}")
    );

    repository.delete_branch("main");
    assert_says(
        &soon(subscription.refresh()).await.unwrap_err(),
        "there is no branch 'main'",
    );
    repository.write("a.yaml", "three").commit("Back");
    assert_eq!(
        text(&soon(subscription.next()).await.unwrap(), "a.yaml"),
        "three"
    );
}

#[tokio::test]
async fn a_damaged_mirror_heals_and_spoils_no_snapshot() {
    let (world, (repository, _)) = (World::new(), repository());
    let mut content = noise(400_000);
    repository.write("large", &content).commit("Large");
    let mut subscription = world.git.follow(main_at(repository.url()), NEVER);
    let overwrite = |suffix: &str, bytes: &[u8]| {
        for path in world.stored(suffix) {
            let writable = std::os::unix::fs::PermissionsExt::from_mode(0o600);
            std::fs::set_permissions(&path, writable).unwrap();
            std::fs::write(path, bytes).unwrap();
        }
    };
    let damages: [(&str, &dyn Fn()); 6] = [
        ("packs truncated", &|| overwrite(".pack", b"")),
        ("indexes garbled", &|| overwrite(".idx", &noise(2000))),
        ("config garbled", &|| overwrite("/config", b"[[[")),
        ("stale lock", &|| {
            std::fs::write(world.stored("/HEAD")[0].with_file_name("shallow.lock"), "").unwrap()
        }),
        ("every file garbled", &|| overwrite("", b"garbage")),
        ("all removed", &|| {
            std::fs::remove_dir_all(world.state.path()).unwrap()
        }),
    ];
    for (case, damage) in damages {
        let before = soon(subscription.refresh()).await.unwrap();
        // A second look starts only when the first has done its tidying.
        soon(subscription.refresh()).await.unwrap();
        damage();
        assert_eq!(*before.tree.read("large").unwrap(), content, "{case}");
        content.extend(case.bytes());
        repository.write("large", &content).commit(case);
        let after = soon(subscription.refresh()).await.expect(case);
        assert_eq!(*after.tree.read("large").unwrap(), content, "{case}");
        assert_eq!(text(&after, "a.yaml"), "one", "{case}");
    }
}
