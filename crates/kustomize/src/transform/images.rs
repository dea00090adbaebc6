//! Changes the name, tag or digest of images.
//!
//! kustomize looks in every list called `containers` or `initContainers`, and then again at the
//! field specs. An image that both find is changed twice, which doubles a `tagSuffix`.

use std::rc::Rc;

use manifest::yaml::{Node, Text};
use regex::Regex;

use crate::Result;
use crate::accumulate::Build;
use crate::edit::{Echoes, expect_scalar, field, shared_text, untyped, within};
use crate::fields::FieldSpec;
use crate::resource::Resource;
use crate::resources::Resources;
use crate::select::{is_simple, strip_simple};
use crate::spec::Image;

struct Rule<'a> {
    image: &'a Image,
    /// Set if the name is more than text. A bad one is an error only when there is an image.
    pattern: Option<Result<Rc<Regex>>>,
}

impl Build {
    pub fn set_images(
        &mut self,
        resources: &mut Resources,
        images: &[&Image],
        specs: &[FieldSpec],
    ) -> Result<()> {
        if images.is_empty() {
            return Ok(());
        }
        let mut rules = Vec::new();
        for image in images {
            let expression = || {
                format!(
                    "^{}(:[a-zA-Z0-9_.{{}}-]*)?(@sha256:[a-zA-Z0-9_.{{}}-]*)?$",
                    image.name
                )
            };
            let pattern = (!is_simple(&image.name))
                .then(|| self.patterns.compile(&expression(), &image.name));
            rules.push(Rule { image, pattern });
        }
        resources.edit_all(
            |Resource {
                 node, id, echoes, ..
             }| {
                if id.kind == "CustomResourceDefinition" {
                    return Ok(());
                }
                let specs: Vec<_> = specs
                    .iter()
                    .filter(|spec| spec.applies_to(id.key()))
                    .collect();
                let mut present = Vec::new();
                for (index, rule) in rules.iter().enumerate() {
                    // The first rule always runs, because the walk itself can fail or turn a null into a list.
                    if index > 0
                        && !present
                            .iter()
                            .any(|image: &Text| rule.matches(image).unwrap_or(true))
                    {
                        continue;
                    }
                    present.clear();
                    let mut visit = |slot: &mut Node| {
                        rule.apply(slot, echoes)?;
                        present.push(shared_text(slot));
                        Ok(())
                    };
                    in_containers(node, &mut visit)?;
                    specs
                        .iter()
                        .try_for_each(|spec| spec.update(node, None, &mut visit))?;
                }
                Ok(())
            },
        )
    }
}

fn is_container_list(key: &str, value: &Node) -> bool {
    matches!(key, "containers" | "initContainers") && matches!(value, Node::Seq(_))
}

fn has_containers(node: &Node) -> bool {
    node.items().iter().any(has_containers)
        || node
            .entries()
            .iter()
            .any(|(key, value)| is_container_list(&key.text, value) || has_containers(value))
}

fn in_containers(node: &mut Node, visit: &mut dyn FnMut(&mut Node) -> Result<()>) -> Result<()> {
    if !has_containers(node) {
        return Ok(());
    }
    match node {
        Node::Scalar(_) => Ok(()),
        Node::Seq(seq) => seq
            .items_mut()
            .iter_mut()
            .try_for_each(|item| in_containers(item, visit)),
        Node::Map(map) => map.entries_mut().iter_mut().try_for_each(|(key, value)| {
            in_containers(value, visit)?;
            match (is_container_list(&key.text, value), value) {
                (true, Node::Seq(containers)) => {
                    containers.items_mut().iter_mut().try_for_each(|container| {
                        field(container, "image").map_err(|error| within(&key.text, error))?;
                        container.get_mut("image").map_or(Ok(()), |image| {
                            visit(image).map_err(|error| within("image", error))
                        })
                    })
                }
                _ => Ok(()),
            }
        }),
    }
}

impl Rule<'_> {
    fn matches(&self, image: &str) -> Result<bool> {
        if let Some(pattern) = &self.pattern {
            return Ok(pattern.clone()?.is_match(image));
        }
        let is_word = |text: &str| {
            text.bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"_.{}-".contains(&b))
        };
        Ok(strip_simple(&self.image.name, image).is_some_and(|rest| {
            let (tag, digest) = rest.split_once("@sha256:").unwrap_or((rest, ""));
            is_word(digest) && (tag.is_empty() || tag.strip_prefix(':').is_some_and(is_word))
        }))
    }

    fn apply(&self, slot: &mut Node, echoes: &mut Echoes) -> Result<()> {
        let old = &expect_scalar(slot)?.text;
        if !self.matches(old)? {
            return Ok(());
        }
        let Image {
            new_name,
            new_tag,
            digest,
            tag_suffix,
            ..
        } = self.image;
        let (name, old_tag, old_digest) = split(old);
        let (tag, digest) = match (new_tag.as_str(), digest.as_str(), tag_suffix.as_str()) {
            ("", "", "") => (old_tag.to_owned(), old_digest),
            ("", "", suffix) => ([old_tag, suffix].concat(), ""),
            (tag, digest, _) => (tag.to_owned(), digest),
        };
        let mut new = if new_name.is_empty() { name } else { new_name }.to_owned();
        for (mark, part) in [(":", tag.as_str()), ("@", digest)] {
            if !part.is_empty() {
                new.extend([mark, part]);
            }
        }
        echoes.set_scalar(slot, untyped(new))
    }
}

/// The name, tag and digest. A colon before the first slash belongs to the registry's port.
pub fn split(image: &str) -> (&str, &str, &str) {
    let host = image.find('/').unwrap_or(0);
    let (rest, digest) = image[host..]
        .split_once('@')
        .unwrap_or((&image[host..], ""));
    let (path, tag) = rest.split_once(':').unwrap_or((rest, ""));
    (&image[..host + path.len()], tag, digest)
}
