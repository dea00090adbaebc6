//! The limits of Git repositories, archives and charts.

use std::fmt::Write as _;
use std::io::{self, Read};
use std::process::Command;

use source::chart::{Charts, Index, Recipe};
use source::{CopyStep, Files, Git, GitOptions, GitRequest, Limits, Store};

use super::render::METADATA;
use super::{Case, MIB, Outcome, limit, outcome};

#[rustfmt::skip]
pub const ALL: &[Case] = &[
    limit("Git: a file of 100 MiB", 100 * MIB, "100 MiB", |n| fetch(n, ["a".into()])),
    limit("Git: files of 1 GiB", 1024, "1 GiB", |n| fetch(MIB, (0..n).map(|at| at.to_string()))),
    limit("Git: 200,000 entries", 199_800, "200000", |n| fetch(1, (0..n).map(|at| format!("{}/{at}", at % 200)))),
    limit("Git: 100 levels", 100, "deeper than", |n| fetch(1, ["a/".repeat(n - 1) + "f"])),
    limit("Archive: a file of 100 MiB", 100 * MIB, "100 MiB", |n| unpack([("a".into(), n)])),
    limit("Archive: 1 GiB", 1023, "1 GiB", |n| unpack((0..n).map(|at| (at.to_string(), MIB)))),
    limit("Archive: 200,000 entries", 200_000, "200000", |n| unpack((0..n).map(|at| (at.to_string(), 0)))),
    limit("Archive: 100 levels", 100, "deeper than", |n| unpack([("a/".repeat(n - 1) + "f", 0)])),
    limit("Archive: a name of 255 bytes", 255, "255 bytes", |n| unpack([("a".repeat(n), 0)])),
    limit("Ignore rules: 10,000, over 1,000 files", 9996, "10000 ignore rules", |n| {
        let rules = String::from_iter((0..n).map(|at| format!("*.x{at}\n")));
        with_files((0..1000).map(|at| (format!("{at}.yaml"), String::new())), |_, files| outcome(files.ignoring(Some(&rules))))
    }),
    limit("Ignore rules: a file of 1 MiB", MIB, "1 MiB", |n| with_files([(".sourceignore".into(), "#".repeat(n))], |_, files| outcome(files.ignoring(None)))),
    limit("Generator: 1,024 alternatives", 1024, "1024 alternatives", |n| excluding(format!("{{{}x}}", "x,".repeat(n - 1)))),
    limit("Generator: a glob of 4,096 bytes", 4096, "longer than 4096", |n| excluding("x".repeat(n))),
    limit("Index: 64 MiB kept", 127, "fit in 64 MiB", |n| index(format!("  - {{name: a, version: 1.0.0, urls: [{}]}}\n", "x".repeat(MIB / 2)).repeat(n))),
    limit("Index: 1 MiB about one version", MIB, "one entry is larger", |n| index(format!("  - {}\n", "x".repeat(n - 5)).repeat(5))),
    limit("Index: 4 MiB with aliases", 4 * MIB - 200, "alias", |n| {
        let padding = format!("  - {}\n", "x".repeat(95)).repeat(n / 100);
        let text = format!("  - &a x\n  - *a\n{padding}");
        index(format!("{text}{}", "\n".repeat(n + 170 - text.len())))
    }),
    limit("Package: a file of 5 MiB", 5 * MIB, "5 MiB", |n| chart([("a/f".into(), "x".repeat(n))])),
    limit("Package: 100 MiB", 99, "larger than 100 MiB", |n| chart((0..n).map(|at| (format!("a/{at}"), "x".repeat(MIB))))),
    limit("Package: 50,000 files", 49_999, "50000 files", |n| chart((0..n).map(|at| (format!("a/{at}"), String::new())))),
    limit("Package: subcharts 16 deep", 16, "deeper than 16", |n| chart((1..=n).map(|at| (format!("a/{}Chart.yaml", "charts/a/".repeat(at)), METADATA.into())))),
];

fn block_on<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    runtime.expect("a runtime").block_on(work)
}

/// Fetches a commit that has one file of `size` at each of the paths.
fn fetch(size: usize, paths: impl IntoIterator<Item = String>) -> Outcome {
    let home = tempfile::tempdir().expect("a directory");
    let mut stream = format!("blob\nmark :1\ndata {size}\n{}\n", "x".repeat(size));
    stream += "commit refs/heads/main\ncommitter a <a@example.com> 0 +0000\ndata 0\n";
    paths
        .into_iter()
        .for_each(|path| _ = writeln!(stream, "M 100644 :1 {path}"));
    std::fs::write(home.path().join("stream"), stream).expect("a file");
    let script = "git init -q --bare r && git -C r fast-import --quiet < stream";
    let made = Command::new("sh")
        .args(["-c", script])
        .current_dir(&home)
        .status();
    assert!(made.is_ok_and(|status| status.success()), "git fails");
    block_on(async {
        let git = Git::new(GitOptions {
            state_dir: home.path().join("state"),
            allow_local_paths: true,
            ..GitOptions::default()
        });
        let url = format!("file://{}/r", home.path().display());
        outcome(git.fetch(GitRequest::remote_base(url, Some("main"))).await)
    })
}

fn with_store(work: impl FnOnce(&Store) -> Outcome) -> Outcome {
    let home = tempfile::tempdir().expect("a directory");
    work(&Store::new(home.path(), Limits::default()))
}

fn with_files(
    files: impl IntoIterator<Item = (String, String)>,
    work: impl FnOnce(&Store, Files) -> Outcome,
) -> Outcome {
    with_store(|store| work(store, store.files(files).expect("a store")))
}

/// Each file is a path and a size.
fn unpack(files: impl IntoIterator<Item = (String, usize)>) -> Outcome {
    with_store(|store| {
        let mut archive = tar::Builder::new(io::BufWriter::new(store.writer().expect("a store")));
        for (path, size) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(size as u64);
            outcome(archive.append_data(&mut header, path, io::repeat(0).take(size as u64)))?;
        }
        let writer = archive.into_inner().and_then(|it| Ok(it.into_inner()?));
        let blob = writer.map_err(|error| error.to_string())?.finish();
        outcome(blob.and_then(|blob| store.unpack(&blob)))
    })
}

fn excluding(glob: String) -> Outcome {
    with_files([("a".into(), String::new())], |store, files| {
        let step = CopyStep {
            from: "a",
            to: "b",
            exclude: &[glob],
            ..Default::default()
        };
        outcome(store.assembly().copy(&files, step))
    })
}

fn index(versions: String) -> Outcome {
    let text = format!("apiVersion: v1\nentries:\n  ab:\n{versions}");
    outcome(Index::read(|| text.as_bytes(), text.len() as u64))
}

fn chart(files: impl IntoIterator<Item = (String, String)>) -> Outcome {
    let files = files
        .into_iter()
        .chain([("a/Chart.yaml".into(), METADATA.into())]);
    with_files(files, |store, files| {
        package(&Charts::new(store.clone()), files, &Recipe::default()).map(drop)
    })
}

/// Packages the chart at `a`, and pulls nothing.
pub fn package(charts: &Charts, source: Files, recipe: &Recipe) -> Result<Files, String> {
    let packaged = block_on(async {
        let local = charts.inspect(source, "a").await?;
        charts.package(&local, recipe, || None).await
    });
    let chart = packaged.map_err(|error| error.to_string())?;
    Ok(chart.ok_or("it needs a remote chart")?.files.clone())
}
