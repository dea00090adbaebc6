//! Runs a lowered jq program over an object, within a number of steps.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::rc::Rc;

use serde_json::Value;

use super::{Filter, Program};
use crate::argo::ignore::place::{Place, Step};

/// Enough to visit each node of the largest object a few times.
const MAX_STEPS: usize = 1_000_000;
/// Reading this much text counts as a step.
const BYTES_PER_STEP: usize = 32;

enum Stop {
    /// What jq calls an error, and `?` swallows.
    Mismatch,
    OutOfSteps,
}

#[derive(Clone)]
enum Item<'a> {
    Part(&'a Value, Way<'a>),
    /// Some items of a list, and the index of the first.
    Slice(&'a [Value], usize, Way<'a>),
    Made(Rc<Value>),
}

/// The way to a part, from its end. The whole object has none.
type Way<'a> = Option<Rc<Trail<'a>>>;

struct Trail<'a>(Step<'a>, Way<'a>);

struct Run {
    steps: usize,
}

impl Program {
    /// As in Argo CD, a program that fails or takes too long on an object picks nothing in it.
    pub fn places<'a>(&'a self, object: &'a Value) -> Vec<Place<'a>> {
        let mut run = Run { steps: MAX_STEPS };
        let mut places = || {
            let mut places = Vec::new();
            for item in run.all(&self.0, &Item::Part(object, None))? {
                let mut picked = Vec::new();
                match item {
                    Item::Slice(..) => run.each(&item, &mut picked)?,
                    item => picked.push(item),
                }
                for item in picked {
                    let place = item.place();
                    run.pay(place.len())?;
                    places.push(place);
                }
            }
            Ok::<_, Stop>(places)
        };
        places().unwrap_or_default()
    }
}

impl<'a> Item<'a> {
    fn made(value: impl Into<Value>) -> Self {
        Self::Made(Rc::new(value.into()))
    }

    fn below(value: &'a Value, step: Step<'a>, trail: &Way<'a>) -> Self {
        Self::Part(value, Some(Rc::new(Trail(step, trail.clone()))))
    }

    fn is_true(&self) -> bool {
        let holds = |value: &Value| !matches!(value, Value::Null | Value::Bool(false));
        match self {
            Self::Part(value, _) => holds(value),
            Self::Made(value) => holds(value),
            Self::Slice(..) => true,
        }
    }

    fn place(&self) -> Place<'a> {
        let Self::Part(_, trail) = self else {
            return Vec::new();
        };
        let steps = std::iter::successors(trail.as_deref(), |it| it.1.as_deref());
        let mut place: Place = steps.map(|it| it.0).collect();
        place.reverse();
        place
    }

    /// Null counts as an empty list.
    fn list(&self) -> Result<(&'a [Value], usize, &Way<'a>), Stop> {
        match self {
            Self::Part(Value::Array(items), trail) => Ok((items, 0, trail)),
            Self::Part(Value::Null, trail) => Ok((&[], 0, trail)),
            Self::Slice(items, first, trail) => Ok((items, *first, trail)),
            _ => Err(Stop::Mismatch),
        }
    }
}

impl Run {
    fn pay(&mut self, steps: usize) -> Result<(), Stop> {
        self.steps = self.steps.checked_sub(steps).ok_or(Stop::OutOfSteps)?;
        Ok(())
    }

    /// Pays for reading all of the value.
    fn read<'b>(&mut self, item: &'b Item) -> Result<Cow<'b, Value>, Stop> {
        let value = match item {
            Item::Part(value, _) => Cow::Borrowed(*value),
            Item::Made(value) => Cow::Borrowed(&**value),
            Item::Slice(items, ..) => Cow::Owned(items.to_vec().into()),
        };
        self.pay(weight(&value))?;
        Ok(value)
    }

    fn all<'a>(&mut self, filter: &'a Filter, input: &Item<'a>) -> Result<Vec<Item<'a>>, Stop> {
        let mut out = Vec::new();
        self.run(filter, input, &mut out).map(|()| out)
    }

    fn attempt<'a>(
        &mut self,
        filter: &'a Filter,
        input: &Item<'a>,
        out: &mut Vec<Item<'a>>,
    ) -> Result<(), Stop> {
        match self.run(filter, input, out) {
            Err(Stop::Mismatch) => Ok(()),
            result => result,
        }
    }

    fn run<'a>(
        &mut self,
        filter: &'a Filter,
        input: &Item<'a>,
        out: &mut Vec<Item<'a>>,
    ) -> Result<(), Stop> {
        self.pay(1)?;
        match filter {
            Filter::Same => out.push(input.clone()),
            Filter::Empty => {}
            Filter::Literal(value) => out.push(Item::Part(value, None)),
            Filter::Each => self.each(input, out)?,
            Filter::Descend => {
                let mut next = out.len();
                out.push(input.clone());
                while let Some(item) = out.get(next).cloned() {
                    if let Err(Stop::OutOfSteps) = self.each(&item, out) {
                        return Err(Stop::OutOfSteps);
                    }
                    next += 1;
                }
            }
            Filter::Try(inner) => self.attempt(inner, input, out)?,
            Filter::Pipe(pair) => {
                for item in self.all(&pair[0], input)? {
                    self.run(&pair[1], &item, out)?;
                }
            }
            Filter::Both(pair) => pair.iter().try_for_each(|it| self.run(it, input, out))?,
            Filter::Alternative(pair) => {
                let mut found = Vec::new();
                self.attempt(&pair[0], input, &mut found)?;
                found.retain(Item::is_true);
                if found.is_empty() {
                    self.run(&pair[1], input, out)?;
                }
                out.extend(found);
            }
            Filter::Compare(how, pair) => {
                let lefts = self.all(&pair[0], input)?;
                for right in self.all(&pair[1], input)? {
                    for left in &lefts {
                        let order = order(&*self.read(left)?, &*self.read(&right)?);
                        out.push(Item::made(how.run(&order, &Ordering::Equal)));
                    }
                }
            }
            Filter::If(parts) => {
                for test in self.all(&parts[0], input)? {
                    self.run(&parts[if test.is_true() { 1 } else { 2 }], input, out)?;
                }
            }
            Filter::Any(inner) => {
                out.push(Item::made(
                    self.all(inner, input)?.iter().any(Item::is_true),
                ));
            }
            Filter::First(inner) => out.extend(self.all(inner, input)?.into_iter().next()),
            _ => out.push(self.single(filter, input)?),
        }
        Ok(())
    }

    fn each<'a>(&mut self, input: &Item<'a>, out: &mut Vec<Item<'a>>) -> Result<(), Stop> {
        let before = out.len();
        match input {
            Item::Part(Value::Object(fields), trail) => {
                let field =
                    |(key, value): (&'a String, _)| Item::below(value, Step::Key(key), trail);
                out.extend(fields.iter().map(field));
            }
            Item::Part(Value::Null, _) => return Err(Stop::Mismatch),
            Item::Made(value) => {
                self.read(input)?;
                let items = value.as_array().ok_or(Stop::Mismatch)?;
                out.extend(items.iter().cloned().map(Item::made));
            }
            _ => {
                let (items, first, trail) = input.list()?;
                let item = |(value, index)| Item::below(value, Step::Index(index), trail);
                out.extend(items.iter().zip(first..).map(item));
            }
        }
        self.pay(out.len() - before)
    }

    /// The filters that have exactly one result.
    fn single<'a>(&mut self, filter: &'a Filter, input: &Item<'a>) -> Result<Item<'a>, Stop> {
        let position = |index: i64, length: usize| match usize::try_from(index) {
            Ok(index) => Some(index),
            Err(_) => length.checked_sub(usize::try_from(index.unsigned_abs()).ok()?),
        };
        Ok(match (filter, input) {
            (Filter::Index(Value::String(key)), Item::Part(value, trail))
                if value.is_object() || value.is_null() =>
            {
                Item::below(&value[key], Step::Key(key), trail)
            }
            (Filter::Index(index), _) => {
                let (items, first, trail) = input.list()?;
                let index = position(index.as_i64().ok_or(Stop::Mismatch)?, items.len());
                match index.and_then(|index| Some((items.get(index)?, first + index))) {
                    Some((item, index)) => Item::below(item, Step::Index(index), trail),
                    None => Item::below(&Value::Null, Step::Index(usize::MAX), trail),
                }
            }
            (Filter::Slice(from, to), _) => {
                let (items, first, trail) = input.list()?;
                let clamp = |index| position(index, items.len()).unwrap_or(0).min(items.len());
                let from = from.map_or(0, clamp);
                let to = to.map_or(items.len(), clamp).max(from);
                Item::Slice(&items[from..to], first + from, trail.clone())
            }
            // Reading the whole of each node would make `.. | objects` cost the depth times more.
            (Filter::Type, Item::Part(value, _)) => Item::made(TYPES[rank(value)]),
            (Filter::Has(Value::String(key)), Item::Part(Value::Object(fields), _)) => {
                Item::made(fields.contains_key(key))
            }
            _ => Item::made(self.compute(filter, input)?),
        })
    }

    fn compute(&mut self, filter: &Filter, input: &Item) -> Result<Value, Stop> {
        Ok(match (filter, &*self.read(input)?) {
            (Filter::Type, value) => TYPES[rank(value)].into(),
            (Filter::Length, Value::Null) => 0.into(),
            (Filter::Length, Value::String(text)) => text.chars().count().into(),
            (Filter::Length, Value::Array(items)) => items.len().into(),
            (Filter::Length, Value::Object(fields)) => fields.len().into(),
            (Filter::Keys, Value::Object(fields)) => {
                let mut keys: Vec<String> = fields.keys().cloned().collect();
                keys.sort();
                keys.into()
            }
            (Filter::Has(_), Value::Null) => false.into(),
            (Filter::Has(index), Value::Array(items)) => {
                (index.as_u64().ok_or(Stop::Mismatch)? < items.len() as u64).into()
            }
            (Filter::Text(holds, part), Value::String(text)) => holds(text, part).into(),
            (Filter::Matches(regex), Value::String(text)) => {
                self.pay(text.len())?;
                regex.is_match(text).into()
            }
            _ => return Err(Stop::Mismatch),
        })
    }
}

/// In the order in which jq sorts them.
const TYPES: [&str; 6] = ["null", "boolean", "number", "string", "array", "object"];

fn rank(value: &Value) -> usize {
    match value {
        Value::Null => 0,
        Value::Bool(_) => 1,
        Value::Number(_) => 2,
        Value::String(_) => 3,
        Value::Array(_) => 4,
        Value::Object(_) => 5,
    }
}

/// Arrays and objects that differ are ordered by their text, which is not jq's order.
fn order(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        _ if a == b => Ordering::Equal,
        _ if rank(a) != rank(b) => rank(a).cmp(&rank(b)),
        (Value::Number(a), Value::Number(b)) => {
            (a.as_f64().partial_cmp(&b.as_f64())).unwrap_or(Ordering::Equal)
        }
        (Value::String(a), Value::String(b)) => a.cmp(b),
        _ => a.to_string().cmp(&b.to_string()),
    }
}

fn weight(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len() / BYTES_PER_STEP,
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => (fields.iter())
            .map(|(key, value)| key.len() / BYTES_PER_STEP + weight(value))
            .sum(),
        _ => 0,
    }
}
