//! Removes the fields of a built-in object that the server says it does not know.
//!
//! Flux drops them in silence, so repositories that work with it are full of misplaced fields.
//! We drop them too, and warn.

use serde_json::Value;

const COMPLAINT: &str = ": field not declared in schema";

/// Returns the paths that were removed, as `refusal` spells them.
pub fn remove_named_in(refusal: &str, object: &mut Value) -> Vec<String> {
    let paths = refusal.lines().filter_map(|line| {
        let before = line.trim().strip_suffix(COMPLAINT)?;
        Some(before.rsplit_once("): ").map_or(before, |(_, path)| path))
    });
    paths
        .filter(|path| remove(object, path).is_some())
        .map(str::to_owned)
        .collect()
}

/// `path` looks like `.spec.containers[name="web"].ports[0].nmae`.
fn remove(value: &mut Value, path: &str) -> Option<()> {
    if let Some(path) = path.strip_prefix('.') {
        let fields = value.as_object_mut()?;
        // The last name may have dots of its own, as a misplaced annotation does.
        if fields.shift_remove(path).is_some() {
            return Some(());
        }
        let (name, rest) = path.split_at(path.find(['.', '['])?);
        return remove(fields.get_mut(name)?, rest);
    }
    let (selector, rest) = path.strip_prefix('[')?.split_once(']')?;
    let items = value.as_array_mut()?;
    let item = match selector.parse::<usize>() {
        Ok(index) => items.get_mut(index)?,
        Err(_) => items.iter_mut().find(|item| has_keys(item, selector))?,
    };
    remove(item, rest)
}

fn has_keys(item: &Value, selector: &str) -> bool {
    selector
        .split(',')
        .filter_map(|pair| pair.split_once('='))
        .all(|(key, wanted)| {
            let wanted: Value = serde_json::from_str(wanted).unwrap_or_default();
            item.get(key).is_none_or(|found| *found == wanted)
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_named_field_goes_and_nothing_else() {
        let mut object = json!({"spec": {"a.b/c": 1, "ports": [
            {"port": 80, "nmae": "x"},
            {"port": 81, "nmae": "y"},
        ]}});
        let one = "failed to create typed patch object (a/b; /v1, Kind=Service): \
                   .spec.a.b/c: field not declared in schema";
        assert_eq!(remove_named_in(one, &mut object), [".spec.a.b/c"]);
        let many = "failed (a/b): errors:\n  \
                    .spec.ports[port=81,protocol=\"TCP\"].nmae: field not declared in schema\n  \
                    .spec.gone: field not declared in schema";
        assert_eq!(remove_named_in(many, &mut object).len(), 1);
        assert_eq!(
            object,
            json!({"spec": {"ports": [{"port": 80, "nmae": "x"}, {"port": 81}]}})
        );
    }
}
