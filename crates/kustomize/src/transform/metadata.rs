//! Sets labels, annotations and replica counts.

use manifest::Diagnostic;
use manifest::yaml::{Node, Scalar};

use crate::Result;
use crate::edit::{Shape, mismatch, quote_if_ambiguous, string, untyped};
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
    resources.edit_all(
        |Resource {
             node,
             id,
             echoes,
             twins,
             ..
         }| {
            let specs: Vec<_> = specs
                .iter()
                .filter(|spec| spec.applies_to(id.key()))
                .collect();
            // The places that gain a pair become twins. Past 255 pairs they stay apart.
            let has_twins =
                specs.len() > 1 || specs.iter().any(|spec| !spec.path.starts_with("metadata/"));
            let numbers = (0..pairs.len()).map(|_| {
                twins
                    .checked_add(1)
                    .filter(|_| has_twins)
                    .inspect(|next| *twins = *next)
            });
            let numbers: Vec<u8> = numbers.map(Option::unwrap_or_default).collect();
            for spec in specs {
                spec.update(node, Some(Shape::Map), &mut |place| {
                    let Node::Map(map) = place else {
                        return if place.is_null() {
                            Ok(())
                        } else {
                            Err(mismatch("a mapping", place))
                        };
                    };
                    for ((key, value), &twin) in pairs.iter().zip(&numbers) {
                        match map.get_mut(&key.text) {
                            Some(slot) => *slot = echoes.succeed(slot, Node::Scalar(value.clone())),
                            None => map.entries_mut().push((
                                key.clone(),
                                Node::Scalar(Scalar {
                                    twin,
                                    ..value.clone()
                                }),
                            )),
                        }
                    }
                    Ok(())
                })?;
            }
            Ok(())
        },
    )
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
