//! The limits of expressions, templates, Helm's records and Terraform's modules.

use std::io::{self, Read};
use std::sync::Arc;

use api::argo::IgnoreDifferences;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use dialects::argo::parsers::{IgnoreRules, Templates};
use engine::expression::Expression;
use engine::helm::parsers::Revision;
use engine::terraform::parsers::{Fault, Inputs, Module};
use engine::terraform::{File, Place, Text, Workspace};
use serde_json::json;

use super::render::tree;
use super::{Case, MIB, Outcome, limit, outcome, runaway};

#[rustfmt::skip]
pub const ALL: &[Case] = &[
    limit("CEL: 4,096 characters", 4096, "4096 characters", |n| cel(&format!("'{}' != ''", "x".repeat(n - 8)), 0)),
    limit("CEL: 500 operators", 500, "500 operators", |n| cel(&format!("size([{}]) > 0", "-1, ".repeat(n - 3)), 0)),
    limit("CEL: 24 levels", 24, "nests more than 24", |n| cel(&format!("{}true{}", "(".repeat(n), ")".repeat(n)), 0)),
    Case { past: 1000, ..limit("CEL: two loops over 100 items, and 1,000", 100, "1000000 steps", |n| cel("l.all(a, l.all(b, a == b))", n)) },
    limit("jq: 1,024 characters", 1024, "1024 characters", |n| jq(format!(".{}", "a".repeat(n - 1)))),
    limit("jq: 120 words and signs", 60, "120 words", |n| jq(".a".repeat(n))),
    limit("Template: a string of 1 MiB", MIB, "longer than 1 MiB", |n| template(&format!("{{{{repeat {n} \"x\"}}}}"), 1)),
    limit("Template: 128 MiB for a set", 128, "128 MiB in all", |n| template(&format!("{{{{repeat {MIB} \"x\"}}}}"), n)),
    runaway("Template: an empty loop", usize::MAX >> 1, "too many steps", |n| template(&format!("{{{{range {n}}}}}{{{{end}}}}"), 1)),
    runaway("Template: a loop that compiles patterns", 1_000_000, "too many steps", |n| {
        template(&format!(r#"{{{{range {n}}}}}{{{{$_ := regexMatch "\\w{{20}}" "a"}}}}{{{{end}}}}"#), 1)
    }),
    limit("Helm: a record of 128 MiB", 128 * MIB, "more than 128 MiB", |n| {
        let record = br#"{"name": "a", "version": 1, "info": {}, "chart": {"metadata": {}}}"#;
        let json = record.chain(io::repeat(b' ')).take(n as u64);
        let mut packed = Vec::new();
        outcome(flate2::read::GzEncoder::new(json, flate2::Compression::fast()).read_to_end(&mut packed))?;
        outcome(Revision::decode(&BASE64_STANDARD.encode(BASE64_STANDARD.encode(packed)), ""))
    }),
    limit("Terraform: 16 MiB of configuration", MIB, "larger than 16 MiB", |n| module([("a.tf".into(), "x = [\"a\", b(1)]\n".repeat(n))])),
    limit("Terraform: a path of 4,096 bytes", 4096, "longer than 4096", |n| {
        let files = vec![File { place: Place::Root, path: "a/".repeat(n)[..n].into(), text: Text::Literal(String::new()) }];
        let inputs = Inputs::resolve(&Workspace { files, ..Default::default() }, &Default::default(), false);
        let inputs = inputs.map_err(|fault| match fault { Fault::Spec(stall) => stall.message, Fault::Reference(message) => message })?;
        outcome(Module::read(Arc::new(tree([("a.tf".into(), String::new())])), "", &inputs))
    }),
    limit("Terraform: 1,000 modules", 1000, "1000 local modules", |n| {
        let calls = String::from_iter((1..n).map(|at| format!("module \"m\" {{ source = \"./{at}\" }}\n")));
        module((1..n).map(|at| (format!("{at}/a.tf"), String::new())).chain([("a.tf".into(), calls)]))
    }),
    limit("Terraform: 200,000 files", 199_999, "200000 files", |n| {
        module((0..n).map(|at| (at.to_string(), String::new())).chain([("a.tf".into(), "x = file(var.name)".into())]))
    }),
];

fn cel(text: &str, items: usize) -> Outcome {
    outcome(Expression::parse(text)?.holds([("l", &json!(vec![1; items]))]))
}

fn jq(text: String) -> Outcome {
    let entry = IgnoreDifferences {
        jq_path_expressions: vec![text],
        ..Default::default()
    };
    outcome(IgnoreRules::new(&[entry], &Default::default()))
}

fn template(text: &str, times: usize) -> Outcome {
    let templates = Templates::new(true, &[])?;
    (0..times).try_for_each(|_| outcome(templates.with(&Default::default()).text(text)))
}

fn module(files: impl IntoIterator<Item = (String, String)>) -> Outcome {
    outcome(Module::read(Arc::new(tree(files)), "", &Inputs::default()))
}
