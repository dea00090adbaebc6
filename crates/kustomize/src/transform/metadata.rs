//! Sets labels, annotations and replica counts.

use manifest::Diagnostic;
use manifest::yaml::{Map, Node, Scalar};

use crate::Result;
use crate::edit::{Echoes, Shape, mismatch, quote_if_ambiguous, string, untyped};
use crate::fields::FieldSpec;
use crate::resource::Resource;
use crate::resources::Resources;
use crate::spec::{Pairs, Replica};

pub fn set_pairs(resources: &mut Resources, pairs: &Pairs, specs: &[FieldSpec]) -> Result<()> {
    if pairs.is_empty() {
        return Ok(());
    }
    let pairs: Vec<_> = pairs
        .iter()
        .map(|(key, value)| (untyped(key), quote_if_ambiguous(string(value))))
        .collect();
    resources.edit_all(|resource| {
        let specs: Vec<_> = specs
            .iter()
            .filter(|spec| spec.applies_to(resource.id.key()))
            .collect();
        let mut own = pairs.clone();
        // The places that gain a pair become twins. Past 255 pairs they stay apart.
        if specs.len() > 1 || specs.iter().any(|spec| !spec.path.starts_with("metadata/")) {
            for ((_, value), twin) in own
                .iter_mut()
                .zip((resource.twins..u8::MAX).map(|used| used + 1))
            {
                (value.twin, resource.twins) = (twin, twin);
            }
        }
        for spec in specs {
            spec.update(
                &mut resource.node,
                Some(Shape::Map),
                &mut |place| match place {
                    Node::Map(map) => {
                        own.iter_mut().for_each(|(key, value)| {
                            set_pair(map, key, value, &mut resource.echoes)
                        });
                        Ok(())
                    }
                    _ if place.is_null() => Ok(()),
                    _ => Err(mismatch("a mapping", place)),
                },
            )?;
        }
        Ok(())
    })
}

/// The twins take the style of each old value that the pair meets on its way.
fn set_pair(map: &mut Map, key: &Scalar, value: &mut Scalar, echoes: &mut Echoes) {
    let style = value.style;
    match map.get_mut(&key.text) {
        Some(slot) => {
            *slot = echoes.succeed(
                slot,
                Node::Scalar(Scalar {
                    twin: 0,
                    ..value.clone()
                }),
            );
            value.style = slot.as_scalar().map_or(style, |new| new.style);
        }
        None => {
            *value = quote_if_ambiguous(value.clone());
            map.entries_mut()
                .push((key.clone(), Node::Scalar(value.clone())));
        }
    }
    if value.style != style {
        echoes.note(value);
    }
}

pub fn set_replicas(
    resources: &mut Resources,
    replica: &Replica,
    specs: &[FieldSpec],
) -> Result<()> {
    let mut found = false;
    for spec in specs {
        for at in resources.find(&replica.name, |key| spec.applies_to(key)) {
            found = true;
            resources.edit(
                at,
                |Resource {
                     node, id, echoes, ..
                 }| match spec.applies_to(id.key()) {
                    true => spec.update(node, Some(Shape::Scalar), &mut |slot| {
                        echoes.set_scalar(slot, Scalar::plain(replica.count.to_string()))
                    }),
                    false => Ok(()),
                },
            )?;
        }
    }
    if found {
        return Ok(());
    }
    let kinds: Vec<&str> = specs.iter().map(|spec| spec.kind.as_str()).collect();
    Err(
        Diagnostic::new(format!("no object named '{}' has replicas", replica.name))
            .hint(format!("the kinds that do are: {}", kinds.join(", "))),
    )
}
