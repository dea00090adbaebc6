use std::collections::BTreeMap;

use testkit::http::{Response, Server};
use testkit::{Chart as Sample, ChartRepository};

use super::*;
use crate::Limits;

struct Bench {
    charts: Charts,
    store: Store,
    _state: tempfile::TempDir,
}

impl Bench {
    fn new() -> Self {
        let state = tempfile::tempdir().unwrap();
        let store = Store::new(state.path(), Limits::default());
        Self {
            charts: Charts::new(store.clone()),
            store,
            _state: state,
        }
    }

    async fn pull(&self, repository: Repository, name: &str) -> Result<Held<Chart>, ChartError> {
        let origin = self.charts.discover(repository).await?;
        let mut choice = self.charts.choose(&origin, name, "*").await?;
        self.charts.pull(&mut choice).await
    }

    /// Packages the chart at `app`.
    async fn package(&self, files: &[(&str, &[u8])]) -> Result<Held<Chart>, ChartError> {
        let source = self.store.files(files.iter().copied()).unwrap();
        let local = self.charts.inspect(source, "./app/").await?;
        let recipe = Recipe::default();
        let packaged = self.charts.package(&local, &recipe, || Some(Vec::new()));
        Ok(packaged.await?.unwrap())
    }
}

fn with_login(url: &str) -> Repository {
    let secret = [("username", "robot"), ("password", "hunter2")];
    let secret = BTreeMap::from(secret.map(|(key, value)| (key.to_owned(), value.into())));
    Repository::new(url).unwrap().with_secret(&secret).unwrap()
}

fn index_of(url: &str) -> String {
    format!("apiVersion: v1\nentries:\n  a:\n  - {{name: a, version: 1.0.0, urls: ['{url}']}}")
}

fn saw_login(server: &ChartRepository) -> bool {
    let requests = server.requests();
    requests
        .iter()
        .any(|one| one.header("Authorization").is_some())
}

fn text(chart: &Chart, path: &str) -> String {
    String::from_utf8(chart.files.tree().read(path).unwrap().to_vec()).unwrap()
}

const APP: &[u8] = b"apiVersion: v2\nname: app\nversion: 1.0.0\n";

#[tokio::test]
async fn the_login_goes_to_another_host_only_with_pass_credentials() {
    let (bench, home, other) = (
        Bench::new(),
        ChartRepository::start(),
        ChartRepository::start(),
    );
    other.add(&Sample::new("a", "1.0.0"));
    home.put(
        "index.yaml",
        index_of(&format!("{}/a-1.0.0.tgz", other.url())),
    );
    home.require_password("robot", "hunter2");
    other.require_password("robot", "hunter2");

    let error = bench
        .pull(with_login(&home.url()), "a")
        .await
        .err()
        .unwrap();
    assert_eq!(error.stage, Stage::Authentication);
    assert!(error.message.contains("passCredentials"), "{error}");
    assert!(!saw_login(&other));
    let passing = with_login(&home.url()).passing_credentials(true);
    assert_eq!(bench.pull(passing, "a").await.unwrap().version, "1.0.0");
}

#[tokio::test]
async fn the_login_never_follows_a_redirect_to_another_host() {
    let bench = Bench::new();
    // It redirects once more within itself, where a careless client sends the login again.
    let other =
        Server::start(
            |request| match (&*request.target, request.header("Authorization")) {
                (_, Some(_)) => Response::new(400, ""),
                ("/first", None) => Response::new(302, "").header("Location", "/second"),
                (_, None) => Response::new(200, Sample::new("a", "1.0.0").archive()),
            },
        );
    let target = format!("{}/first", other.url());
    let home = Server::start(move |request| match &*request.target {
        _ if request.header("Authorization").is_none() => Response::new(401, ""),
        "/charts/index.yaml?key=1" => Response::new(200, index_of("../files/a.tgz")),
        "/files/a.tgz?key=1" => Response::new(302, "").header("Location", &target),
        _ => Response::new(404, ""),
    });
    for pass in [false, true] {
        let repository = with_login(&format!("{}/charts?key=1", home.url()));
        let pulled = bench.pull(repository.passing_credentials(pass), "a").await;
        assert_eq!(pulled.err(), None);
    }
}

#[tokio::test]
async fn a_chart_that_others_hold_is_no_way_around_the_login() {
    let (bench, home) = (Bench::new(), ChartRepository::start());
    home.add(&Sample::new("a", "1.0.0"));
    let anonymous = Repository::new(&home.url()).unwrap();
    let anonymous = bench.charts.discover(anonymous).await.unwrap();
    home.require_password("robot", "hunter2");
    let in_url = Repository::new(&home.url().replace("//", "//robot:hunter2@")).unwrap();
    assert_eq!(in_url.shown(), home.url());
    let held = bench.pull(in_url, "a").await.unwrap();
    assert!(bench.pull(with_login(&home.url()), "a").await.unwrap() == held);

    let mut choice = bench.charts.choose(&anonymous, "a", "").await.unwrap();
    let error = bench.charts.pull(&mut choice).await.err().unwrap();
    assert_eq!(error.stage, Stage::Authentication);
}

#[tokio::test]
async fn an_index_is_downloaded_and_parsed_once_for_each_change() {
    let (bench, home) = (Bench::new(), ChartRepository::start());
    let repository = Repository::new(&home.url()).unwrap();
    let fetch = async |known| bench.charts.fetch_index(&repository, known).await.unwrap();
    let first = fetch(None).await;
    assert!(fetch(Some(&first)).await.index == first.index);
    assert_eq!(home.index_downloads(), 1);
    home.omit_etags();
    assert!(fetch(Some(&first)).await.index == first.index);
    assert_eq!(home.index_downloads(), 2);
    home.add(&Sample::new("a", "1.0.0"));
    assert!(
        fetch(Some(&first))
            .await
            .index
            .unwrap()
            .find("a", "")
            .is_ok()
    );
}

#[tokio::test]
async fn what_is_not_the_listed_chart_is_refused() {
    let (bench, home) = (Bench::new(), ChartRepository::start());
    home.add(&Sample::new("swapped", "1.0.0"));
    home.put(
        "swapped-1.0.0.tgz",
        Sample::new("swapped", "6.6.6").archive(),
    );
    home.add_archive("page", "1.0.0", b"<html>".to_vec());
    home.add_archive("broken", "1.0.0", Sample::new("broken", "one").archive());
    for (name, want) in [
        ("swapped", "and the index says"),
        ("page", "not a valid .tar.gz"),
        ("broken", "Chart.yaml: 'one' is not a semantic version"),
    ] {
        let repository = Repository::new(&home.url()).unwrap();
        let error = bench.pull(repository, name).await.err().unwrap();
        assert_eq!(error.stage, Stage::Pull);
        assert!(error.message.contains(want), "{error}");
    }
}

#[tokio::test]
async fn dependencies_come_from_the_chart_the_source_and_repositories() {
    let (bench, home) = (Bench::new(), ChartRepository::start());
    home.add(&Sample::new("db", "1.0.0"));
    home.add(&Sample::new("db", "1.1.0"));
    let listing = |db: &str| {
        format!(
            "dependencies:\n- {{name: packed, version: 1.0.0, repository: 'oci://unused'}}\n\
             - {{name: lib, version: '>=2', repository: 'file://../lib', alias: shared}}\n\
             - {{name: lib, version: '>=2', repository: 'file://../lib', alias: again}}\n\
             - {{name: db, version: '{db}', repository: '{}/'}}\n",
            home.url()
        )
    };
    let metadata = [APP, listing("1.x").as_bytes()].concat();
    let (packed, lock) = (Sample::new("packed", "1.0.0").archive(), listing("1.0.0"));
    let files: [(&str, &[u8]); 8] = [
        ("app/Chart.yaml", &metadata),
        ("app/.helmignore", b"ci/\n"),
        ("app/ci/values.yaml", b""),
        ("app/templates/.a.swp", b""),
        ("app/charts/packed-1.0.0.tgz", &packed),
        ("app/charts/_off/x", b""),
        ("lib/Chart.yaml", b"name: lib\nversion: 2.0.0"),
        ("app/Chart.lock", lock.as_bytes()),
    ];
    let chart = bench.package(&files[..7]).await.unwrap();
    let subcharts = ["db", "lib", "packed"].map(|name| format!("app/charts/{name}/Chart.yaml"));
    assert_eq!(
        chart.files.paths()[..2],
        ["app/.helmignore", "app/Chart.yaml"]
    );
    assert_eq!(chart.files.paths()[2..], subcharts);
    assert_eq!(text(&chart, &subcharts[1]), "name: lib\nversion: 2.0.0");
    assert!(text(&chart, &subcharts[0]).contains("1.1.0"));
    let locked = bench.package(&files).await.unwrap();
    assert!(text(&locked, &subcharts[0]).contains("1.0.0"));
}

#[tokio::test]
async fn a_bad_chart_is_refused_by_its_file() {
    let bench = Bench::new();
    let needing = |dependency: &str| [APP, b"dependencies:\n- ", dependency.as_bytes()].concat();
    let nested = (0..20).fold(Sample::new("a", "1.0.0"), |inner, _| {
        Sample::new("a", "1.0.0").file("charts/a.tgz", inner.archive())
    });
    let chart_file = "app/Chart.yaml";
    for (path, content, stage, want) in [
        (
            chart_file,
            b"name: [".to_vec(),
            Stage::Reference,
            "app/Chart.yaml:1: ",
        ),
        (
            chart_file,
            b"name: ../a\nversion: 1".to_vec(),
            Stage::Reference,
            "cannot be a chart's name",
        ),
        (
            chart_file,
            needing("{name: a, alias: ../b}"),
            Stage::Reference,
            "an alias may hold",
        ),
        (
            chart_file,
            needing("{name: a, repository: '@stable'}"),
            Stage::Dependency,
            "write the URL",
        ),
        (
            chart_file,
            needing("{name: a, repository: 'file://../../../etc'}"),
            Stage::Dependency,
            "no chart found at 'etc'",
        ),
        (
            chart_file,
            needing("{name: a, version: 2.x, repository: 'file://.'}"),
            Stage::Dependency,
            "not in '2.x'",
        ),
        (
            "app/.helmignore",
            b"\n**/a".to_vec(),
            Stage::Package,
            "app/.helmignore:2: ",
        ),
        (
            "app/big",
            vec![0; (5 << 20) + 1],
            Stage::Package,
            "'app/big' is larger",
        ),
        (
            "app/charts/README.md",
            Vec::new(),
            Stage::Package,
            "'app/charts/README.md/Chart.yaml' is missing",
        ),
        (
            "app/charts/a.tgz",
            nested.archive(),
            Stage::Package,
            "nest deeper than 16",
        ),
    ] {
        let error = bench
            .package(&[(chart_file, APP), (path, &content)])
            .await
            .err()
            .unwrap();
        assert!(
            error.stage == stage && error.message.contains(want),
            "{error:?}"
        );
    }
}

#[test]
fn symlinks_are_followed_inside_the_source_only() {
    let bench = Bench::new();
    let load = |link: &str| {
        let mut tree = manifest::tree::MemoryTree::from_files([("common/a.yaml", "a")]);
        tree.add_file("app/Chart.yaml", APP);
        tree.add_symlink("app/templates", link);
        draft::Loader::new(&bench.store).load(&tree, "app")
    };
    assert!(
        load("../common")
            .unwrap()
            .files
            .contains_key("templates/a.yaml")
    );
    for (link, want) in [("../..", "leads out of the source"), (".", "loop")] {
        let error = load(link).err().unwrap();
        assert!(error.message.contains(want), "{error}");
    }
}

#[tokio::test]
async fn pulling_stops_at_the_dependency_that_makes_the_chart_too_large() {
    let (bench, home) = (Bench::new(), ChartRepository::start());
    home.add(&Sample::new("big", "1.0.0").file("zeros", vec![0; 4 << 20]));
    let needs = |name: &str, alias: usize| {
        format!(
            "- {{name: {name}, alias: a{alias:02}, version: 1.0.0, repository: '{}'}}\n",
            home.url()
        )
    };
    let list: String = (0..25).map(|alias| needs("big", alias)).collect();
    let list = list + &needs("never-asked-for", 25);
    let metadata = [APP, b"dependencies:\n", list.as_bytes()].concat();
    let error = bench
        .package(&[("app/Chart.yaml", &metadata)])
        .await
        .err()
        .unwrap();
    assert!(error.message.contains("larger than 100 MiB"), "{error}");
}
