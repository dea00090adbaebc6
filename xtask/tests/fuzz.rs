//! A short run of every fuzz target, and proof that the fuzzer notices each way to fail.

use std::process::Command;

/// Whether it passed, and what it printed.
fn fuzz(arguments: &[&str]) -> (bool, String) {
    let finds = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_xtask"));
    command
        .arg("fuzz")
        .args(arguments)
        .arg("--finds")
        .arg(finds.path());
    let output = command.output().unwrap();
    let printed = [output.stdout, output.stderr].concat();
    (output.status.success(), String::from_utf8(printed).unwrap())
}

#[test]
fn every_parser_accepts_its_seeds_and_survives_their_mutations() {
    let (passed, printed) = fuzz(&["all", "--inputs=60"]);
    assert!(passed && printed.lines().count() > 50, "{printed}");
}

#[test]
fn each_way_to_fail_is_reported_with_its_input() {
    let cases = [
        ("panic", "as asked"),
        ("recurse", "overflows the stack"),
        ("spin", "out of time"),
    ];
    let memory = cfg!(target_os = "linux").then_some(("allocate", "out of memory"));
    for (input, cause) in cases.into_iter().chain(memory) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, input).unwrap();
        let (passed, printed) = fuzz(&[
            "broken",
            "--patience=1",
            "--replay",
            file.path().to_str().unwrap(),
        ]);
        assert!(
            !passed && printed.contains(cause) && printed.contains(&format!("\"{input}\"")),
            "{printed}"
        );
    }
}
