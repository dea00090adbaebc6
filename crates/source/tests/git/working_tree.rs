//! A directory in place of a repository.

use std::fs;

use hawser_source::{SourceErrorKind, WorkingTree};
use manifest::tree::Entry;

use crate::support::*;

fn serving(tree: &WorkingTree) -> World {
    World::with(|options| options.working_tree = Some(tree.clone()))
}

#[test]
fn the_root_and_the_urls_come_from_the_repository() {
    let (repository, _) = repository();
    repository.write("clusters/prod/a.yaml", "");
    repository.git(&[
        "remote",
        "add",
        "origin",
        "https://me:hunter2@git.example/Acme/fleet.git",
    ]);
    let inner = repository.path().join("clusters/prod");
    let (tree, below) = WorkingTree::open(&inner).unwrap();
    assert_eq!(
        (&tree.directory, &*below),
        (&repository.path().canonicalize().unwrap(), "clusters/prod")
    );
    assert_eq!(tree.urls, ["https://git.example/Acme/fleet.git"]);
    assert_eq!(WorkingTree::at(repository.path()).unwrap(), tree);
    assert_eq!(WorkingTree::at(&inner).unwrap().urls, [""; 0]);
    assert!(
        WorkingTree::open(inner.join("a.yaml")).is_err()
            && WorkingTree::at(inner.join("x")).is_err()
    );

    repository.git(&["worktree", "add", "../linked"]);
    assert_eq!(
        WorkingTree::open(repository.path().join("../linked"))
            .unwrap()
            .0
            .urls,
        tree.urls
    );

    let git = serving(&tree).git;
    for (url, same) in [
        (&*tree.url(), true),
        ("ssh://git@git.example:22/acme/fleet", true),
        ("git@GIT.example:acme/fleet.git", true),
        ("http://git.example/acme/fleet/", true),
        ("https://git.example/acme/fleet-infra", false),
        ("https://other.example/acme/fleet", false),
        ("", false),
    ] {
        assert_eq!(
            (git.is_working_tree(url), git.needs_credentials(url)),
            (same, !same),
            "{url}"
        );
    }
}

#[tokio::test]
async fn edits_and_untracked_files_count_and_ignored_ones_do_not() {
    let (repository, _) = repository();
    repository.git(&["remote", "add", "origin", &repository.url()]);
    repository
        .write("build/tracked", "")
        .write("deleted", "")
        .write("same", "same")
        .commit("More");
    let committed = World::new().fetch(main_at(repository.url())).await;
    repository
        .write(".gitignore", "build/\n")
        .write("build/output", "")
        .remove("deleted");
    repository
        .write("a.yaml", "edited")
        .write("new/b.yaml", "")
        .write("logo.png", "")
        .symlink("link", "new");

    let (tree, requests) = (
        WorkingTree::at(repository.path()).unwrap(),
        repository.server().requests(),
    );
    let request = with_secret(
        at(repository.url(), "commit=anything"),
        &[("password", "unused")],
    );
    let snapshot = serving(&tree).fetch(request).await;
    assert_eq!(
        paths(&snapshot),
        "a.yaml build/tracked link new/b.yaml same"
    );
    assert_eq!(text(&snapshot, "a.yaml"), "edited");
    assert_eq!(
        snapshot.tree.entry("link").unwrap(),
        Some(Entry::Symlink("new".into()))
    );
    assert_eq!(
        snapshot.tree.content_id("same"),
        committed.tree.content_id("same")
    );
    assert_eq!(
        snapshot.revision.strip_prefix("main@sha1:").unwrap().len(),
        40
    );
    assert_eq!(repository.server().requests(), requests);

    repository.commit("The same content");
    assert_eq!(
        serving(&tree).fetch(main_at(tree.url())).await,
        snapshot,
        "after a restart"
    );
}

#[tokio::test]
async fn changes_are_noticed_and_earlier_snapshots_stay() {
    let (repository, _) = repository();
    repository.write("large", noise(1 << 20));
    let tree = WorkingTree::at(repository.path()).unwrap();
    let world = serving(&tree);
    let mut subscription = world.git.follow(main_at(tree.url()), NEVER);
    let first = soon(subscription.next()).await.unwrap();
    let mut wait_for = async |done: &dyn Fn(&hawser_source::Snapshot) -> bool| {
        while !done(&soon(subscription.next()).await.unwrap()) {}
    };
    repository.write("a.yaml", "two").write("large", "");
    wait_for(&|now| text(now, "a.yaml") == "two").await;
    repository.write("deep/er/b", "").remove("large");
    wait_for(&|now| paths(now) == "a.yaml deep/er/b").await;
    repository.write(".git/info/exclude", "deep");
    wait_for(&|now| paths(now) == "a.yaml").await;
    repository.git(&["switch", "--create", "topic"]);
    wait_for(&|now| now.revision.starts_with("topic@")).await;
    repository.write("a.yaml", "now");
    assert_eq!(
        text(&soon(subscription.refresh()).await.unwrap(), "a.yaml"),
        "now"
    );
    assert_eq!(
        (
            text(&first, "a.yaml"),
            first.tree.read("large").unwrap().to_vec()
        ),
        ("one".into(), noise(1 << 20))
    );
}

#[tokio::test]
async fn a_checkout_in_progress_is_waited_for() {
    let (repository, _) = repository();
    let tree = WorkingTree::at(repository.path()).unwrap();
    let world = serving(&tree);
    repository
        .write(".git/index.lock", "")
        .write("a.yaml", "half");
    let mut subscription = world.git.follow(main_at(tree.url()), NEVER);
    assert!(
        tokio::time::timeout(OFTEN * 15, subscription.next())
            .await
            .is_err()
    );
    repository
        .write("a.yaml", "whole")
        .remove(".git/index.lock");
    assert_eq!(
        text(&soon(subscription.next()).await.unwrap(), "a.yaml"),
        "whole"
    );
}

#[tokio::test]
async fn our_own_state_inside_the_directory_does_not_count() {
    let (repository, _) = repository();
    repository.write("state/etcd/data", "");
    let tree = WorkingTree::at(repository.path()).unwrap();
    let world = World::with(|options| {
        options.working_tree = Some(tree.clone());
        options.state_dir = repository.path().join("state");
    });
    assert_eq!(paths(&world.fetch(main_at(tree.url())).await), "a.yaml");
}

#[tokio::test]
async fn a_plain_directory_works_and_its_loss_is_an_error() {
    let directory = tempfile::TempDir::with_prefix("plain 100% ").unwrap();
    let write =
        |name: &str, content: &[u8]| fs::write(directory.path().join(name), content).unwrap();
    write("a.yaml", b"one");
    write(".gitignore", b"*.log");
    write("x.log", b"");
    let _socket = std::os::unix::net::UnixListener::bind(directory.path().join("socket")).unwrap();
    let tree = WorkingTree::at(directory.path()).unwrap();
    let world = World::with(|options| {
        (options.working_tree, options.limits.file_bytes) = (Some(tree.clone()), 1024)
    });
    let snapshot = world.fetch(main_at(tree.url())).await;
    assert!(
        paths(&snapshot) == "a.yaml" && snapshot.revision.starts_with("local@sha1:"),
        "{snapshot:?}"
    );

    write("large.zip", &[0; 2000]);
    assert_eq!(
        world.fetch(main_at(tree.url())).await.digest,
        snapshot.digest
    );
    write("large", &[0; 2000]);
    assert_says(
        &world.error(main_at(tree.url())).await,
        "'large' is larger than the limit of 1 KiB",
    );

    fs::remove_dir_all(directory.path()).unwrap();
    assert_eq!(
        world.error(main_at(tree.url())).await.kind,
        SourceErrorKind::Storage
    );
}
