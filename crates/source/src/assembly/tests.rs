use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Strategy, *};
use crate::Limits;

const SOURCE: [&str; 7] = [
    "README.md",
    "apps/a.yaml",
    "apps/notes.md",
    "apps/web/b.yaml",
    "apps/web/logo.png",
    "apps/web/tests/c.yaml",
    "infra/d.yaml",
];

fn store(limits: Limits) -> (tempfile::TempDir, Store) {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::new(directory.path(), limits);
    (directory, store)
}

/// Each step is `FROM TO EXCLUDE...`, and `.` stands for an empty path.
fn assemble(
    store: &Store,
    source: &Files,
    strategy: Strategy,
    steps: &str,
) -> Result<Files, SourceError> {
    let mut assembly = store.assembly();
    for step in steps.split("; ") {
        let word = |word: &str| {
            if word == "." {
                String::new()
            } else {
                word.to_owned()
            }
        };
        let words: Vec<String> = step.split(' ').map(word).collect();
        let step = CopyStep {
            from: &words[0],
            to: &words[1],
            exclude: &words[2..],
            strategy,
        };
        assembly.copy(source, step)?;
    }
    assembly.finish()
}

fn text(files: &Files, path: &str) -> String {
    String::from_utf8(files.tree().read(path).unwrap().to_vec()).unwrap()
}

#[test]
fn paths_land_where_flux_puts_them() {
    let (_directory, store) = store(Limits::default());
    let source = store.files(SOURCE.map(|path| (path, path))).unwrap();
    for (steps, want) in [
        ("apps/web/** .", "b.yaml tests/c.yaml"),
        ("apps/web/** x/", "x/b.yaml x/tests/c.yaml"),
        ("infra x", "x/infra/d.yaml"),
        ("infra/ .", "infra/d.yaml"),
        (". x apps", "x/README.md x/infra/d.yaml"),
        ("** . apps/**", "README.md infra/d.yaml"),
        ("apps/*.yaml x", "x/apps/a.yaml"),
        ("apps/**/*.yaml .", "apps/web/b.yaml"),
        ("i*/** x", "x/infra/d.yaml"),
        ("apps/[^nw]* .", "apps/a.yaml"),
        ("apps/a.yaml x", "x"),
        ("apps/a.yaml x/", "x/a.yaml"),
        ("apps/a.yaml .", "a.yaml"),
        ("infra/** x; apps/a.yaml x", "x/a.yaml x/d.yaml"),
        ("apps/a.yaml . *.yaml", ""),
        ("apps/** . *.md tests", "a.yaml web/b.yaml"),
        ("apps/** . web/**", "a.yaml notes.md"),
        (
            "apps/** . apps/web/tests/** *.{md,txt}",
            "a.yaml web/b.yaml",
        ),
        ("apps/** . **/{b,{c,x}}.yaml", "a.yaml notes.md"),
        (
            "apps . web/*.yaml *.md",
            "apps/a.yaml apps/web/tests/c.yaml",
        ),
    ] {
        let files = assemble(&store, &source, Strategy::Overwrite, steps).unwrap();
        assert_eq!(files.paths().join(" "), want, "{steps}");
    }
    let steps = "apps/a.yaml x; infra/d.yaml x";
    let files = assemble(&store, &source, Strategy::Overwrite, steps).unwrap();
    assert_eq!(text(&files, "x"), "infra/d.yaml");
}

#[test]
fn a_step_that_cannot_work_says_why() {
    let (_directory, store) = store(Limits {
        files: 20,
        ..Limits::default()
    });
    let source = store.files(SOURCE.map(|path| (path, path))).unwrap();
    let many = format!("** . {}", "{a,b}".repeat(40));
    let deep = format!("infra {}", "d/".repeat(200));
    for (strategy, steps, want) in [
        (Strategy::Overwrite, "app .", "the source has no 'app'"),
        (
            Strategy::Overwrite,
            "app/** .",
            "nothing in the source matches 'app/**'",
        ),
        (Strategy::Overwrite, "infra/* . *", "exclude leaves nothing"),
        (Strategy::Overwrite, "../x .", "leads out of the root"),
        (Strategy::Overwrite, "infra a/../b", "leads out of the root"),
        (
            Strategy::Overwrite,
            "README.md x; infra x",
            "both a file and a directory",
        ),
        (Strategy::Overwrite, "a[ .", "lacks a ]"),
        (Strategy::Overwrite, "** . {a", "lacks a }"),
        (Strategy::Overwrite, &many, "more than 1024 alternatives"),
        (Strategy::Overwrite, &deep, "nest deeper"),
        (Strategy::Overwrite, ". a; . b", "limit of 20 files"),
        (
            Strategy::Merge,
            "README.md x; README.md x",
            "x:1: Merge takes only YAML mappings",
        ),
        (Strategy::Extract, "infra .", "is not a .tar.gz"),
        (Strategy::Extract, "README.md .", "is not a .tar.gz"),
    ] {
        let error = assemble(&store, &source, strategy, steps).unwrap_err();
        assert!(error.message.contains(want), "{steps}: {error}");
    }
}

#[test]
fn merge_joins_mappings_and_replaces_the_rest() {
    let (_directory, store) = store(Limits::default());
    let source = store.files([
        (
            "base/values.yaml",
            "b: {x: 1, list: [1, 2]}\na: keep\ngone: 1\n",
        ),
        ("base/sub/values.yaml", "a: 1\n"),
        (
            "prod/values.yaml",
            "b: {list: [3]}\n---\nb: {z: on}\ngone: null\n",
        ),
        ("prod/sub/values.yaml", "b: 2\n"),
    ]);
    let steps = "base/** .; prod/** .";
    let files = assemble(&store, &source.unwrap(), Strategy::Merge, steps).unwrap();
    assert_eq!(
        text(&files, "values.yaml"),
        "a: keep\nb:\n  list:\n  - 3\n  x: 1\n  z: true\ngone: null\n"
    );
    assert_eq!(text(&files, "sub/values.yaml"), "b: 2\n");
}

#[test]
fn extract_unpacks_the_archives_that_match() {
    let (_directory, store) = store(Limits::default());
    let archive = |path: &str| {
        let mut bytes = Vec::new();
        let files = store.files([(path, "x")]).unwrap();
        files.write_archive(&mut bytes).unwrap();
        bytes
    };
    let source = store.files([
        ("a.tgz", archive("a/1")),
        ("deep/er/b.TAR.GZ", archive("b/2")),
        ("deep/notes", b"passed over".to_vec()),
        ("broken/c.tgz", b"\x1f\x8bno".to_vec()),
    ]);
    let extract = |steps| assemble(&store, source.as_ref().unwrap(), Strategy::Extract, steps);
    assert_eq!(extract("a.tgz x").unwrap().paths(), ["x/a/1"]);
    assert_eq!(extract("** . broken/**").unwrap().paths(), ["a/1", "b/2"]);
    let error = extract("**/*.tgz .").unwrap_err().message;
    assert!(error.starts_with("broken/c.tgz: not a valid"), "{error}");
    // An empty artifact would have its units prune everything.
    let error = extract("deep/* .").unwrap_err().message;
    assert!(error.starts_with("no .tar.gz or .tgz file"), "{error}");
}

#[test]
fn archives_that_overwrite_each_other_share_one_size_limit() {
    let (_directory, store) = store(Limits {
        source_bytes: 100_000,
        ..Limits::default()
    });
    let mut archive = Vec::new();
    let content = store.files([("same", "x".repeat(60_000))]).unwrap();
    content.write_archive(&mut archive).unwrap();
    let source = store.files([("a.tgz", archive.clone()), ("b.tgz", archive)]);
    let extract = |steps| assemble(&store, source.as_ref().unwrap(), Strategy::Extract, steps);
    assert_eq!(extract("a.tgz .").unwrap().paths(), ["same"]);
    let error = extract("*.tgz .").unwrap_err().message;
    assert!(error.starts_with("the archives unpack to more"), "{error}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_step_copies_only_files_of_the_source(steps in r"([a./*?\[\]{},\\é]|apps|\*\*){1,6}( ([a./*\[\]{},\\é]|web){1,6}){1,3}") {
        let (_directory, store) = store(Limits::default());
        let source = store.files(SOURCE.map(|path| (path, path))).unwrap();
        if let Ok(files) = assemble(&store, &source, Strategy::Overwrite, &steps) {
            for path in files.paths() {
                prop_assert!(path.split('/').all(|name| !matches!(name, "" | "." | "..")));
                prop_assert!(SOURCE.contains(&&*text(&files, &path)));
            }
        }
    }
}
