//! Durations, ids, CEL, and what is read of Helm and Terraform.

use std::sync::Arc;

use api::flux::inventory::{format_id, parse_id};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use engine::expression::Expression;
use engine::guard::Schedule;
use engine::helm::parsers::{Revision, restate};
use engine::terraform::parsers::{
    Contents, Inputs, Module, Outline, Pin, Secrets, quote, read_plan, vet,
};
use engine::terraform::{Arguments, Program};
use serde_json::{Value, json};

use super::{Target, lines, text, tree_of};

const HCL: &str = "${¦%{¦$${¦<<-E\n¦\nE\n¦/*¦*/¦//¦\\u¦\\U0001¦path.module¦file(¦../";

#[rustfmt::skip]
pub const ALL: &[Target] = &[
    Target { name: "duration", seeds: &["1h30m1.5s", "+.5µs", "0"], words: "ns¦ms¦h¦99999999999", run: |input| {
        let Ok(length) = text(input).parse::<api::Duration>().map(|it| it.get()) else { return false };
        assert_eq!(api::Duration::from(length).to_string().parse().map(|it: api::Duration| it.get()), Ok(length));
        true
    } },
    Target { name: "inventory-id", seeds: &["n_a_apps_Deployment", "_a__b%5F_rbac.authorization.k8s.io_ClusterRole"], words: "_¦__¦%5F¦_:", run: |input| {
        let Some(id) = parse_id(&text(input)) else { return false };
        assert_eq!(parse_id(&format_id(&id)), Some(id));
        true
    } },
    Target { name: "schedule", seeds: &["Europe/Berlin\n*/5 18-23 1,15 * FRI", "\n@daily"], words: "L¦W¦31¦FEB", run: |input| {
        let [zone, cron] = lines(input);
        Schedule::new(&cron, std::time::Duration::from_secs(60), &zone).is_ok()
    } },
    Target { name: "cel", words: " in ¦ ? ¦&&¦!¦.?¦+¦ + s¦.map(x, ¦b'¦1u¦.format(¦.substring(¦.charAt(¦int(¦duration('1h')¦timestamp(", seeds: &[
        "s.l.filter(e, e.t == 'é').all(e, has(e.n) && e.n + 1 > 0 ? true : s.l[0].t.matches('^a'))",
        "sets.contains([1, 2], [1]) && s.?x.orValue('a').replace('a', 'bb').split('').join('-').indexOf('b') == 0",
        "s.l.first().hasValue() && {'k': 2 * 3 % 4}['k'] in [2] && size(base64.encode(b'a')) >= 1",
    ], run: |input| {
        let object = json!({"l": [{"t": "é", "n": 1}, {"t": "b", "n": 2.5}]});
        Expression::parse(&text(input)).and_then(|it| it.holds([("s", &object)])).is_ok()
    } },
    Target { name: "helm-record", words: "\\n¦\\n---\\n", seeds: &[
        r#"{"name": "r", "namespace": "n", "version": 1, "info": {"status": "deployed", "first_deployed": "2020-01-01T00:00:00Z"}, "chart": {"metadata": {"name": "c"}}, "config": {"k": 1},
        "manifest": "apiVersion: v1\nkind: Secret\nmetadata: {name: s, labels: {p/a: b}}\ndata: {k: aHVudGVyMjI=}", "hooks": [{"name": "t", "events": ["test"], "last_run": {"phase": "Failed"}, "manifest": "kind: List\nitems: []"}]}"#,
    ], run: |input| {
        let payload = BASE64_STANDARD.encode(BASE64_STANDARD.encode(input));
        let Ok((revision, _)) = Revision::decode(&payload, "p/") else { return false };
        if let Ok(restated) = restate(&payload, "failed", None) {
            let (again, _) = Revision::decode(&restated, "p/").expect("what we wrote is read");
            assert!(again.facts().status == "failed" && again.entries == revision.entries);
        }
        true
    } },
    Target { name: "hcl", words: HCL, seeds: &[
        "terraform {\n  backend \"s3\" { key = \"a\\u00e9\" } # c\n}\n/* d */ module \"m\" {\n  source = \"./m\"\n  t = <<-E\n  ${file(\"${path.module}/x/${y}\")}\n  E\n}\n",
    ], run: |input| {
        let text = text(input);
        let quoted = Outline::of(format!("k = {}\n", quote(&text)).as_bytes(), false);
        assert_eq!(quoted.items[0].value.as_deref(), Some(&*text), "quoting changes it");
        !Outline::of(input, false).items.is_empty()
    } },
    Target { name: "terraform-module", words: HCL, seeds: &[
        "== r/main.tf\nmodule \"m\" { source = \"../m\" }\nx = fileset(path.root, \"t/*\")\n== r/t/a\n== r/a.auto.tfvars\n== .opentofu-version\n# c\n~> 1.11, != v1.2.3\n\
         == m/a.tf.json\n{\"terraform\": [{\"required_version\": \">= 1\"}], \"locals\": {\"x\": \"${file(\\\"${path.module}/b\\\")}\"}}\n== m/b\n-> ../r/t/a\n",
    ], run: |input| {
        let Ok(module) = Module::read(Arc::new(tree_of(input)), "r", &Inputs::default()) else { return false };
        let pin = Pin::of(&Program::default(), &module);
        drop((pin.accepts(tools::Version(1, 11, 5)), pin.refusal(&[]), module.excerpt("r")));
        true
    } },
    Target { name: "terraform-options", seeds: &["-backend-config=a=b\n-var a=b -var-file=x -target=a.b\n-parallelism 2"], words: "--¦-state=¦-chdir=¦-destroy¦-auto-approve", run: |input| {
        let [init, plan, apply] = lines(input).map(|line| Vec::from_iter(line.split(' ').map(str::to_owned)));
        let Ok(vetted) = vet(&Arguments { init, plan, destroy: apply.clone(), apply }, false) else { return false };
        let mut words = [vetted.init, vetted.plan, vetted.apply].into_iter().flatten();
        assert!(words.all(|word| word.starts_with('-') && !word.starts_with("-state") && !word.starts_with("-chdir")));
        true
    } },
    Target { name: "terraform-plan", words: "[\\\"¦\\\"]", seeds: &[
        r#"{"format_version": "1.2", "variables": {"v": {"value": "hunter222"}}, "configuration": {"root_module": {"variables": {"v": {"sensitive": true}}}}, "output_changes": {"o": {"actions": ["create"]}},
        "resource_changes": [{"address": "a.b[\"hunter222\"]", "type": "a", "mode": "managed", "change": {"actions": ["delete", "create"], "after": {"l": [1]}, "after_sensitive": {"l": [true]}}}]}"#,
    ], run: |input| read_plan(input, &mut Secrets::default()).is_ok() },
    Target { name: "terraform-state", words: "", seeds: &[
        r#"{"version": 4, "outputs": {"o": {"value": ["x"], "type": "list", "sensitive": true}}, "resources": [{"mode": "managed", "module": "module.m", "type": "a", "name": "b", "instances": [{"index_key": "k",
        "attributes": {"id": "i", "l": [{"p": "hunter22"}]}, "sensitive_attributes": [[{"value": "l"}, {"value": {"value": 0}}, {"value": {"value": "p"}}]]}]}]}"#,
    ], run: |input| {
        let Ok(state) = Contents::read(input, &Secrets::default()) else { return false };
        assert!(state.outputs.iter().all(|(name, output)| !output.sensitive || state.shown[name].is_none()));
        true
    } },
    Target { name: "terraform-errors", words: "│ ¦Error: ", seeds: &["k = \"https://u:hunter22@example.com\"\n2020-01-01T log\n╷\n│ Error: bad\n│ u:hunter22@é\n╵"], run: |input| {
        let [file, said] = lines(input);
        let mut secrets = Secrets::default();
        secrets.add_file(file.as_bytes());
        !secrets.errors_in(said.as_bytes()).is_empty()
    } },
    Target { name: "terraform-placeholders", seeds: &["a ${{ .b.c }} ${{.é}}"], words: "${{¦}}", run: |input| {
        dialects::terraform::expand_placeholders(&Value::from(text(input)), &|path| Ok(path.concat())).is_ok()
    } },
    Target { name: "key-credentials", words: "-----BEGIN PGP ¦=AAAA", seeds: &[
        "-----BEGIN PGP PRIVATE KEY BLOCK-----\nComment: c\n\nAAAA\n=AAAA\n-----END PGP PRIVATE KEY BLOCK-----\n",
        "{aws_access_key_id: a, aws_secret_access_key: b, tenantId: t, clientId: c, clientCertificate: x, authorityHost: 'https://example.com', type: service_account}",
    ], run: |input| {
        use render::KeyKind::{Aws, Azure, Gcp, Pgp, Vault};
        let reads = |kind| dialects::KeyCredentials::for_key(&render::WrappedKey { kind, entry: &Value::Null, credentials: &[input] }).is_ok();
        [Pgp, Vault, Aws, Azure, Gcp].map(reads).contains(&true)
    } },
];
