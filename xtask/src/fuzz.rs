//! `fuzz`: feeds a parser with mutations of good inputs, and stops at a panic or a hang.

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use manifest::tree::MemoryTree;
use manifest::yaml::{self, Scalars};

const HANG: Duration = Duration::from_secs(20);
const LONGEST_INPUT: usize = 8 << 10;
const POOL: usize = 2_000;

#[derive(clap::Args)]
pub struct Args {
    target: Target,
    #[arg(long, default_value_t = 600)]
    seconds: u64,
    /// The same seed gives the same inputs
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    /// The YAML loader. What it accepts must also print and read back the same
    Yaml,
    /// Variable substitution
    Substitute,
    /// A kustomization file, built over a few objects
    Kustomize,
}

const YAML_TOKENS: &str = "\n¦\n  ¦: ¦- ¦? ¦[¦]¦{¦}¦,¦\"¦'¦\\¦#¦ #¦|¦>¦|2-¦>+¦&a ¦*a¦<<: ¦!!str ¦!!int ¦!!binary ¦\n---\n¦\n...\n¦\t¦\r¦\
    %YAML 1.1\n¦é¦😀¦\u{FEFF}¦\u{85}¦\u{2028}¦\\u00¦0x¦1e9¦.inf¦~¦2001-02-03T04:05:06Z¦null¦.¦/¦*¦-1¦[a=b]";
const SUBSTITUTE_TOKENS: &str =
    "$¦${¦}¦$$¦A¦B¦:¦:-¦:=¦=¦#¦##¦%¦%%¦/¦//¦/#¦/%¦^¦^^¦,¦,,¦*¦?¦[¦]¦[a-z]¦\\¦-1¦9¦é¦\n";

const OBJECTS: &str = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a, labels: {k: v}}\n\
    spec: {template: {spec: {containers: [{name: c, image: i, args: [$(V)], ports: [{containerPort: 1}]}]}}}\n\
    ---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {y: \"k: [1] # c\", j: '{\"k\": 1}'}\n";

impl Target {
    fn seeds(self) -> &'static [&'static str] {
        match self {
            Self::Yaml => &[
                OBJECTS,
                "a: &a\n  b: [1, 'two', {c: \"d\\n\"}]\ne:\n  <<: *a\n  f: |\n    g\n\n     h\n  i: >-\n    j\n    k\n# l\n",
                "- - a\n  - b: c\n    d\n- ? e\n  : f\n- !!float 1\n---\n{\"a\": [null, 1.5e3, true]}\n",
            ],
            Self::Substitute => &[
                "a ${A} $B $${C} ${D:=x} ${A:-${B}}",
                "${A:1:2} ${#A} ${A^^} ${A#*l} ${A%%[a-z]?} ${A//l/L}",
            ],
            Self::Kustomize => &[
                "resources: [o]\nnamespace: n1\nnamePrefix: p\nlabels: [{pairs: {a: b}, includeSelectors: true}]\nimages: [{name: i, newTag: t}]\n\
                 configMapGenerator: [{name: m, behavior: merge, literals: [a=b], files: [o]}]\nbuildMetadata: [originAnnotations]\n",
                "resources: [o]\npatches:\n- target: {kind: D.*, labelSelector: 'k in (v)'}\n  patch: |\n    - {op: copy, from: /spec, path: /metadata/x}\n\
                 - patch: |\n    apiVersion: apps/v1\n    kind: Deployment\n    metadata: {name: a}\n    \
                 spec: {template: {spec: {containers: [{name: c, $patch: merge, ports: [{containerPort: 1, protocol: T}]}]}}}\n",
                "resources: [o]\nvars: [{name: V, objref: {apiVersion: v1, kind: ConfigMap, name: m}}]\nreplacements:\n- source: {name: a}\n  targets:\n  \
                 - {select: {name: m}, fieldPaths: [data.y.k.0, data.j.k]}\n  \
                 - {select: {name: a}, fieldPaths: ['spec.template.spec.containers.[name=c].image'], options: {create: true, delimiter: /, index: 1}}\n",
            ],
        }
    }

    /// Whether the input was accepted.
    fn run(self, input: &[u8]) -> bool {
        match self {
            Self::Yaml => [Scalars::Kustomize, Scalars::Kubectl]
                .map(|scalars| load_and_print(input, scalars))
                .contains(&true),
            Self::Substitute => {
                let variables = BTreeMap::from(
                    [("A", "héllo wörld"), ("B", "")]
                        .map(|(name, value)| (name.into(), value.into())),
                );
                let text = String::from_utf8_lossy(input);
                [true, false]
                    .map(|strict| render::substitute::expand(&text, &variables, strict).is_ok())
                    .contains(&true)
            }
            Self::Kustomize => {
                let mut tree = MemoryTree::from_files([("o", OBJECTS)]);
                tree.add_file("kustomization.yaml", input);
                kustomize::print(&tree, "", &kustomize::Options::default()).is_ok()
            }
        }
    }
}

fn load_and_print(input: &[u8], scalars: Scalars) -> bool {
    let Ok(objects) = yaml::load_json(input, "input", scalars) else {
        return false;
    };
    for object in objects {
        let printed = yaml::to_string(&object.value);
        // Like kustomize, the printer leaves `<<` bare, and takes U+2028 and U+2029 for line ends.
        if !printed.contains("<<") && !printed.contains(['\u{2028}', '\u{2029}']) {
            let again = yaml::load_json(printed.as_bytes(), "printed", scalars)
                .expect("what is printed parses");
            assert!(
                again[0].value == object.value,
                "this reads back differently:\n{printed}"
            );
        }
    }
    true
}

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        (mixed ^ (mixed >> 31)) as usize % bound.max(1)
    }

    fn span(&mut self, length: usize) -> std::ops::Range<usize> {
        let start = self.below(length + 1);
        let longest = if self.below(4) == 0 { 64 } else { 4 };
        start..length.min(start + self.below(longest))
    }

    fn mutation(&mut self, pool: &[Vec<u8>], tokens: &[&str]) -> Vec<u8> {
        let mut input = pool[self.below(pool.len())].clone();
        for _ in 0..=self.below(3) {
            let other = &pool[self.below(pool.len())];
            let new = match self.below(10) {
                0 => vec![self.below(256) as u8],
                1 => Vec::new(),
                2 | 3 => other[self.span(other.len())].to_vec(),
                4 => other[self.span(other.len())].repeat(self.below(300)),
                _ => tokens[self.below(tokens.len())].into(),
            };
            input.splice(self.span(input.len()), new);
        }
        input.truncate(LONGEST_INPUT);
        input
    }
}

pub fn run(args: Args) -> Result<()> {
    let target = args.target;
    let (to_worker, inputs) = mpsc::channel::<Vec<u8>>();
    let (from_worker, outcomes) = mpsc::channel();
    std::thread::spawn(move || {
        inputs
            .iter()
            .try_for_each(|input| from_worker.send(catch_unwind(|| target.run(&input)).ok()))
    });

    let tokens: Vec<&str> = if matches!(target, Target::Substitute) {
        SUBSTITUTE_TOKENS
    } else {
        YAML_TOKENS
    }
    .split('¦')
    .collect();
    let mut pool: Vec<Vec<u8>> = target
        .seeds()
        .iter()
        .map(|seed| seed.as_bytes().to_vec())
        .collect();
    let (mut random, start) = (Random(args.seed), Instant::now());
    let (mut tried, mut accepted) = (0, 0);
    while start.elapsed().as_secs() < args.seconds {
        // Each batch starts from the seeds and one earlier find, so the pool does not drift into noise.
        if tried % POOL == 0 && pool.len() > target.seeds().len() {
            let kept = pool.swap_remove(pool.len() - 1);
            pool.truncate(target.seeds().len());
            pool.push(kept);
        }
        let input = random.mutation(&pool, &tokens);
        to_worker.send(input.clone())?;
        tried += 1;
        let failure = match outcomes.recv_timeout(HANG) {
            Ok(Some(false)) => continue,
            Ok(Some(true)) => {
                accepted += 1;
                pool.push(input);
                continue;
            }
            Ok(None) | Err(RecvTimeoutError::Disconnected) => "panics",
            Err(RecvTimeoutError::Timeout) => "hangs",
        };
        bail!("input {tried} {failure}: \"{}\"", input.escape_ascii());
    }
    println!("{tried} inputs, {accepted} of them accepted; no panic and no hang");
    Ok(())
}
