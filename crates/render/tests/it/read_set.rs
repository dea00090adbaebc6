use std::collections::BTreeMap;

use hawser_render::{Inputs, Overlay, ReadSet, Recipe, Renderer, Substitution, VariablesFrom};
use manifest::tree::MemoryTree;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{add_config, at, config_map, files, inputs, render};

#[test]
fn only_what_was_read_or_looked_for_breaks_a_read_set() {
    let (a, b) = (config_map("a"), config_map("b"));
    let base = [
        ("base/kustomization.yaml", "resources: [a.yaml]"),
        ("base/a.yaml", &a),
        ("prod/app/kustomization.yaml", "resources: [../../base]"),
        ("prod/plain/b.yaml", &b),
        ("prod/README.md", "old"),
    ];
    let read_set = render(&at("prod"), &files(&base)).read_set;
    for (path, holds) in [
        ("README.md", true),
        ("prod/README.md", true),
        ("prod/plain/README.md", true),
        ("prod/docs/README.md", true),
        ("prod/app/unlisted.yaml", true),
        ("base/unlisted.yaml", true),
        ("staging/kustomization.yaml", true),
        ("base/a.yaml", false),
        ("base/kustomization.yml", false),
        ("prod/plain/b.yaml", false),
        ("prod/docs/new.yaml", false),
        ("prod/kustomization.yaml", false),
        ("prod/plain/Kustomization", false),
    ] {
        let changed = files(&[&base[..], &[(path, "# changed")]].concat());
        assert_eq!(read_set.holds(&changed), holds, "{path}");
    }
    assert!(!ReadSet::default().holds(&files(&base)));
}

#[test]
fn a_failure_holds_until_its_cause_changes() {
    let root = ("p/kustomization.yaml", "resources: [a.yaml]");
    for (before, mended) in [
        (vec![], vec![root]),
        (vec![root], vec![root, ("p/a.yaml", "")]),
    ] {
        let rendering = render(&at("p"), &files(&before));
        assert!(rendering.result.is_err());
        assert!(
            rendering
                .read_set
                .holds(&files(&[&before[..], &[("README.md", "")]].concat()))
        );
        assert!(!rendering.read_set.holds(&files(&mended)));
    }
}

const PATHS: [&str; 12] = [
    "p/kustomization.yaml",
    "p/a.yaml",
    "p/b.yml",
    "p/README.md",
    "p/sub/kustomization.yaml",
    "p/sub/a.yaml",
    "p/sub",
    "base/kustomization.yaml",
    "base/a.yaml",
    "part/kustomization.yaml",
    "link",
    "variable",
];

/// A small repository: the choice of content for each path that exists.
type Choices = BTreeMap<&'static str, usize>;

fn world(choices: &Choices) -> (Recipe, Inputs) {
    let mut tree = MemoryTree::default();
    for (&path, &choice) in choices {
        let name = path.replace(['/', '.'], "-");
        let text = match path {
            "link" => {
                tree.add_symlink(path, ["base", "p/sub", "nowhere", "base"][choice]);
                continue;
            }
            "p/sub" if choices.keys().any(|other| other.starts_with("p/sub/")) => continue,
            "part/kustomization.yaml" => format!(
                "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nnameSuffix: -x{choice}"
            ),
            _ if path.ends_with("kustomization.yaml") => {
                format!(
                    "resources: [{}]",
                    ["a.yaml", "../link", "sub, ../base", ""][choice]
                )
            }
            _ => [
                config_map(&name),
                config_map(&format!("{name}-${{v}}")),
                "a: [".into(),
                String::new(),
            ][choice]
                .clone(),
        };
        tree.add_file(path, text.as_bytes());
    }
    let mut inputs = inputs(tree);
    let value = choices
        .get("variable")
        .map(usize::to_string)
        .unwrap_or_default();
    let id = add_config(&mut inputs, "Secret", &[("v", value.as_bytes())]);
    match &*value {
        "0" => drop(inputs.configs.insert(id.clone(), None)),
        "1" => inputs.configs.clear(),
        _ => {}
    }
    let recipe = Recipe {
        overlay: Overlay {
            components: vec!["../part".into()],
            ignore_missing_components: true,
            ..Default::default()
        },
        substitution: Some(Substitution {
            from: vec![VariablesFrom { id, optional: true }],
            ..Default::default()
        }),
        ..at("p")
    };
    (recipe, inputs)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(500) })]

    #[test]
    fn while_it_holds_a_fresh_render_is_equal(
        mut choices in prop::collection::btree_map(prop::sample::select(&PATHS[..]), 0..4_usize, 0..10),
        edits in prop::collection::vec((prop::sample::select(&PATHS[..]), prop::option::of(0..4_usize)), 1..8),
    ) {
        let renderer = Renderer::default();
        let (recipe, first) = world(&choices);
        let mut kept = renderer.render(&recipe, &first);
        prop_assert!(kept.read_set.holds(&first));
        for (path, choice) in edits {
            match choice {
                Some(choice) => choices.insert(path, choice),
                None => choices.remove(path),
            };
            let (_, inputs) = world(&choices);
            if !kept.read_set.holds(&inputs) {
                kept = renderer.render(&recipe, &inputs);
            }
            let fresh = render(&recipe, &inputs);
            prop_assert!(kept.result == fresh.result);
            prop_assert_eq!((&kept.warnings, &kept.secrets), (&fresh.warnings, &fresh.secrets));
        }
    }
}
