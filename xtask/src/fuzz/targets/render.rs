//! Variables, SOPS and Helm's inputs.

use std::collections::BTreeMap;
use std::sync::Arc;

use manifest::tree::MemoryTree;
use manifest::{GroupKind, ObjectId};
use render::helm::{Chart, Edits, Values, ValuesFrom, ValuesRecipe};
use render::substitute::expand;
use render::{ConfigData, Decryption, Inputs, Recipe, Renderer, Substitution};

use super::{OBJECTS, Target, YAML, lines, text, tree_of};

/// It has encrypted the files beside it, and nothing else.
const AGE_KEY: &str = include_str!("../sops/key.txt");
const ENCRYPTED_ENV: &str = include_str!("../sops/secret.env");
/// What each of those files holds.
const PLAIN: &str = "hunter22";
const PLACEHOLDERS: &str = "${¦$$¦A¦B¦:-¦:=¦##¦%%¦//¦/#¦/%¦^^¦,,¦[a-z]¦-1¦9";
const SOPS: &str = "__list_1¦__map_a¦sops_¦[sops]¦\"\"\"¦`¦;¦ENC[¦\n  ¦- ¦: ¦ #¦\n---\n¦key_groups¦shamir_threshold¦encrypted_regex";

#[rustfmt::skip]
pub const ALL: &[Target] = &[
    Target { name: "substitute", words: PLACEHOLDERS, seeds: &[
        "a ${A} $B $${C} ${D:=x} ${A:-${B}}", "${A:3:2} ${#A} ${A^^} ${A#*l} ${A%%[a-z]?} ${A//l/L}",
    ], run: |input| {
        let (text, variables) = (text(input), [("A".into(), "héllo wörld".into()), ("B".into(), String::new())].into());
        let escaped = text.replace('$', "$$");
        assert!(expand(&escaped, &variables, true).is_ok_and(|it| it.text == text), "$$ does not escape");
        expand(&text, &variables, false).is_ok()
    } },
    Target { name: "substitute-object", words: PLACEHOLDERS, seeds: &[
        "2\napiVersion: v1\nkind: A\nmetadata:\n  name: a${A}\n  labels: {k: '${A}'}\nspec:\n  n: \"${A}\"\n  ${B:=k}: ['${C}', \"${A/2/x}\"]\n",
    ], run: |input| {
        let [value, object] = lines(input);
        let substitution = Some(Substitution { inline: [("A".into(), value)].into(), ..Default::default() });
        let inputs = Inputs::of(Arc::new(MemoryTree::from_files([("a.yaml", &*object)])));
        Renderer::default().render(&Recipe { substitution, ..Default::default() }, &inputs).result.is_ok()
    } },
    Target { name: "sops-object", seeds: &[include_str!("../sops/object.yaml")], words: SOPS, run: |input| decrypts("", input, AGE_KEY.as_bytes()) },
    Target { name: "sops-yaml", seeds: &[include_str!("../sops/secret.yaml")], words: SOPS, run: |input| decrypts("yaml", input, AGE_KEY.as_bytes()) },
    Target { name: "sops-json", seeds: &[include_str!("../sops/secret.json")], words: SOPS, run: |input| decrypts("json", input, AGE_KEY.as_bytes()) },
    Target { name: "sops-env", seeds: &[ENCRYPTED_ENV], words: SOPS, run: |input| decrypts("env", input, AGE_KEY.as_bytes()) },
    Target { name: "sops-ini", seeds: &[include_str!("../sops/secret.ini")], words: SOPS, run: |input| decrypts("ini", input, AGE_KEY.as_bytes()) },
    Target { name: "age-key", seeds: &[AGE_KEY], words: "AGE-SECRET-KEY-", run: |input| decrypts("env", ENCRYPTED_ENV.as_bytes(), input) },
    Target { name: "helm-set", seeds: &["a.b[1][0].c\\.d\n{1,x\\,y},e=null,f=10000000", "m.n\n'text'"], words: "[0]¦[65536]", run: |input| {
        let [path, value] = lines(input);
        let literal = compose(Some("k".into()), true, value.as_bytes()).expect("any text is a literal");
        assert!(literal.are_those_of(&serde_json::json!({"k": value, "m": {"l": [1]}}), false), "a literal changes");
        compose(Some(path), false, value.as_bytes()).is_some()
    } },
    Target { name: "helm-values", seeds: &["a: &a {b: [1, yes]}\nm: {<<: *a, n: 1e6}\n---\nc: 1\n"], words: YAML, run: |input| compose(None, false, input).is_some() },
    Target { name: "helm-chart", words: YAML, seeds: &[
        "== Chart.yaml\nname: a\nversion: v1.2-rc+b\ndependencies: [{name: b, alias: c, condition: 'c.on,x', tags: [t]}]\n== values.yaml\nc: {'on': true}\nglobal: {g: 1}\ntags: {t: false}\n\
         == charts/b/Chart.yaml\nname: b\nversion: 1\n== charts/b/values.yaml\nglobal: {h: 2}\n== charts/b/crds/d.yaml\nkind: CustomResourceDefinition\n",
    ], run: |input| {
        let files = Chart::find(Arc::new(tree_of(input))).and_then(|chart| chart.with_build("1").files());
        files.and_then(|files| files.definitions(&Values::default())).is_ok()
    } },
    Target { name: "helm-output", words: YAML, seeds: &[
        OBJECTS, "kind: List\nitems:\n- apiVersion: v1\n  kind: A\n  metadata: {name: a, annotations: {helm.sh/hook: 'test, pre-install'}}\n  data: |-\n    x\n",
    ], run: |input| {
        render::helm::may_lack_line_breaks(input);
        let objects = Edits::default().apply(input, &[text(input).into()], &[("k".into(), "v".into())]);
        objects.map(|all| all.into_iter().for_each(|object| drop(render::helm::document(object.value)))).is_ok()
    } },
];

type Configs = BTreeMap<ObjectId, Option<Arc<ConfigData>>>;

fn secret(key: &str, value: &[u8]) -> (ObjectId, Configs) {
    let id = ObjectId::new(GroupKind::new("", "Secret"), "n", "s");
    let data = Arc::new([(key.to_owned(), value.to_vec())].into());
    (id.clone(), [(id, Some(data))].into())
}

/// With no `ending` the file is a manifest, and otherwise that of a generator.
fn decrypts(ending: &str, file: &[u8], key: &[u8]) -> bool {
    let kustomization = match ending {
        "" => "resources: [f.]".to_owned(),
        _ => format!("secretGenerator: [{{name: s, files: [f.{ending}]}}]"),
    };
    let mut tree = MemoryTree::from_files([("kustomization.yaml", &*kustomization)]);
    tree.add_file(&format!("f.{ending}"), file);
    let (id, configs) = secret("age.agekey", key);
    let decryption = Some(Decryption {
        secret: Some(id),
        tolerate_bad_mac: true,
        ..Default::default()
    });
    let inputs = Inputs {
        configs,
        ..Inputs::of(Arc::new(tree))
    };
    let rendering = Renderer::default().render(
        &Recipe {
            decryption,
            ..Default::default()
        },
        &inputs,
    );
    for said in rendering
        .warnings
        .iter()
        .chain(rendering.result.as_ref().err())
    {
        let said = said.to_string();
        assert!(
            !said.contains(PLAIN) && !said.contains("SECRET-KEY"),
            "a secret is shown: {said}"
        );
    }
    rendering.result.is_ok()
}

fn compose(target_path: Option<String>, literal: bool, value: &[u8]) -> Option<Values> {
    let (id, configs) = secret("k", value);
    let from = vec![ValuesFrom {
        id,
        key: "k".into(),
        target_path,
        literal,
        optional: false,
    }];
    let inline = r#"{"m": {"l": [1]}}"#.into();
    let values = ValuesRecipe { from, inline }.compose(&configs).ok()?;
    drop((values.for_helm(), values.digest()));
    Some(values)
}
