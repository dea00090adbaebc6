//! Streams a JSON index, one version at a time.

use std::fmt;
use std::io::BufRead;

use manifest::yaml::from_json;
use manifest::{Diagnostic, Location};
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{FILE, Index, MAX_ITEM_BYTES, item_too_large};

/// Where in the document a value is.
enum Place {
    Top,
    Entries,
    Chart(String),
}

struct Reader<'a>(&'a mut Index, Place);

pub(super) fn read(input: impl BufRead) -> Result<Index, Diagnostic> {
    let mut index = Index::default();
    let mut json = serde_json::Deserializer::from_reader(input);
    let read = Reader(&mut index, Place::Top).deserialize(&mut json);
    read.and_then(|()| json.end()).map_err(|error| {
        let line = error.line().try_into().unwrap_or_default();
        Diagnostic::new(error.to_string()).at(Location::new(FILE, line))
    })?;
    Ok(index)
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.1 {
            Place::Top => "a Helm repository's index",
            Place::Entries => "charts by their names",
            Place::Chart(_) => "a list of versions",
        })
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match (&self.1, &*key) {
                (Place::Top, "apiVersion") => {
                    self.0.has_api_version = !map.next_value::<String>()?.is_empty();
                }
                (Place::Top, "entries") => map.next_value_seed(Reader(self.0, Place::Entries))?,
                (Place::Top, _) => drop(map.next_value::<IgnoredAny>()?),
                (Place::Entries, _) => map.next_value_seed(Reader(self.0, Place::Chart(key)))?,
                (Place::Chart(_), _) => return Err(Error::custom("expected a list of versions")),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Place::Chart(name) = &self.1 else {
            return Err(Error::custom("expected a mapping, and found a list"));
        };
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            if item.get().len() > MAX_ITEM_BYTES {
                return Err(Error::custom(item_too_large()));
            }
            let item = serde_json::from_str(item.get()).map_err(Error::custom)?;
            self.0.add(name, &from_json(&item)).map_err(Error::custom)?;
        }
        Ok(())
    }
}
