//! Sparse checkouts, submodules, includes and the archive.

use std::io::Read;
use std::sync::Arc;

use hawser_source::{GitRequest, Include};
use manifest::Digest;
use parking_lot::Mutex;
use testkit::http::Server;
use testkit::{GitServer, Repository};

use crate::support::*;

fn recursive(url: String) -> GitRequest {
    GitRequest {
        recurse_submodules: true,
        ..main_at(url)
    }
}

#[tokio::test]
async fn a_sparse_checkout_keeps_only_its_directories() {
    let (world, (repository, commit)) = (World::new(), repository());
    repository
        .write("apps/web/a", "")
        .write("apps/db/b", "")
        .write("infra/c", "")
        .write("infra-old/d", "");
    repository.add_submodule("vendor", "../missing.git", &commit);
    let sparse = |paths: &[&str]| GitRequest {
        sparse_checkout: paths.iter().map(|path| path.to_string()).collect(),
        ..recursive(repository.url())
    };
    assert_eq!(
        paths(&world.fetch(sparse(&["./apps/web", "infra/"])).await),
        "apps/web/a infra/c"
    );
    assert_says(
        &world.error(sparse(&["nope"])).await,
        "'nope' does not exist",
    );
    assert_says(
        &world.error(sparse(&["../x"])).await,
        "leads out of the repository",
    );
    assert_says(
        &world.error(sparse(&["vendor"])).await,
        "submodule 'vendor': ",
    );
}

#[tokio::test]
async fn submodules_nest_and_stay_at_their_commits() {
    let (world, server) = (World::new(), GitServer::start());
    server.require_password("flux", "hunter2");
    let [top, middle] = ["team/top", "shared/middle"].map(|name| server.repository(name));
    let own = top.write("a.yaml", "old").commit("Top");
    middle.write("b.yaml", "pinned").write("logo.png", "");
    // This leads back to the mirror that is being read.
    let pinned = middle.add_submodule("back", &top.url(), &own);
    middle.write("b.yaml", "later").commit("Later");
    top.write("a.yaml", "new")
        .add_submodule("lib/middle", "../../shared/middle.git", &pinned);

    let login = [("username", "flux"), ("password", "hunter2")];
    let without = world.fetch(with_secret(main_at(top.url()), &login)).await;
    assert_eq!(without.tree.list("lib/middle").unwrap(), []);
    let with = world.fetch(with_secret(recursive(top.url()), &login)).await;
    assert_eq!(
        paths(&with),
        "a.yaml lib/middle/b.yaml lib/middle/back/a.yaml"
    );
    assert_eq!(text(&with, "lib/middle/b.yaml"), "pinned");
    assert_eq!(text(&with, "lib/middle/back/a.yaml"), "old");
}

#[tokio::test]
async fn a_submodule_gets_no_foreign_password_and_no_local_path() {
    let world = World::with(|options| options.allow_local_paths = true);
    let ((top, _), (other, commit)) = (repository(), repository());
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (log, backend) = (seen.clone(), other.server().clone());
    let watching = Server::start(move |request| {
        log.lock()
            .extend(request.header("Authorization").map(str::to_owned));
        backend.respond(request)
    });
    top.add_submodule(
        "other",
        &format!("http://me@{}/repo.git", watching.address()),
        &commit,
    );
    let login = [
        ("username", "flux"),
        ("password", "hunter2"),
        ("identity", "a key"),
    ];
    let snapshot = world.fetch(with_secret(recursive(top.url()), &login)).await;
    assert_eq!(text(&snapshot, "other/a.yaml"), "one");
    seen.lock().dedup();
    assert_eq!(*seen.lock(), ["Basic bWU6"], "only `me:`, from the URL");

    top.add_submodule("other", &other.served_path().to_string_lossy(), &commit);
    assert_says(
        &world.error(recursive(top.url())).await,
        "may not name a local path",
    );
}

#[tokio::test]
async fn includes_are_placed_and_then_excluded_with_the_rest() {
    let (world, (own, _), other) = (World::new(), repository(), Repository::start());
    own.write("base/kept", "")
        .write(".sourceignore", "*.md")
        .commit("Own");
    other
        .write("deploy/b.yaml", "b")
        .write("deploy/c.md", "")
        .write("deploy/logo.png", "")
        .write("d", "")
        .commit("Other");
    let (own, other) = (
        world.fetch(main_at(own.url())).await,
        world.fetch(main_at(other.url())).await,
    );
    let include = |from: &str, to: &str| Include {
        snapshot: other.clone(),
        from: from.into(),
        to: to.into(),
    };

    let whole = own
        .include(&[
            include("./deploy", "base"),
            include("", "all/"),
            include("d", "e"),
        ])
        .unwrap();
    assert_eq!(
        paths(&whole),
        ".sourceignore a.yaml all/d all/deploy/b.yaml base/b.yaml base/kept e"
    );
    assert_eq!(
        (text(&whole, "base/b.yaml"), &whole.revision),
        ("b".to_owned(), &own.revision)
    );
    assert_ne!(whole.digest, own.digest);
    for (from, to, says) in [
        ("nope", "x", "does not exist"),
        ("", "../x", "leads out"),
        ("d", ".", "the root"),
    ] {
        assert_says(&own.include(&[include(from, to)]).unwrap_err(), says);
    }
}

#[tokio::test]
async fn the_archive_depends_on_nothing_but_the_content() {
    let (repository, _) = repository();
    let long = format!("d/{}", "n".repeat(120));
    repository
        .write(&long, "long")
        .write("run", "#!")
        .write("logo.png", "")
        .symlink("link", "a.yaml");
    let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(repository.path().join("run"), executable).unwrap();
    repository.commit("Files");
    let mut bytes = Vec::new();
    let snapshot = World::new().fetch(main_at(repository.url())).await;
    let archive = snapshot.write_archive(&mut bytes).unwrap();
    assert_eq!(
        (archive.sha256, archive.size),
        (Digest::of(&bytes), bytes.len() as u64)
    );

    let mut tar = tar::Archive::new(flate2::read::GzDecoder::new(&bytes[..]));
    let entries = tar.entries().unwrap().map(|entry| {
        let (mut entry, mut content) = (entry.unwrap(), String::new());
        entry.read_to_string(&mut content).unwrap();
        assert_eq!(
            (
                entry.header().mtime().unwrap(),
                entry.header().uid().unwrap()
            ),
            (0, 0)
        );
        format!(
            "{} {:o} {content}",
            entry.path().unwrap().display(),
            entry.header().mode().unwrap()
        )
    });
    let want = [
        ". 750 ",
        "a.yaml 600 one",
        "d 750 ",
        &format!("{long} 600 long"),
        "run 700 #!",
    ];
    assert_eq!(entries.collect::<Vec<_>>(), want);

    repository.rewrite_history("The same files");
    let again = World::new().fetch(main_at(repository.url())).await;
    assert_eq!(again.write_archive(std::io::sink()).unwrap(), archive);
}
