//! Runs Go templates within a limit on their work.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use gotmpl::parse::Parser;
use gotmpl::{MissingKey, Template, TemplateError, Value};
use parking_lot::Mutex;

use super::rewrite::{self, Rewriter};
use super::values::{self, Data, Map};
use super::{MAX_TEXT, TOO_LONG, functions};

/// In bytes made or looked at, for all templates of a set. It takes a few seconds to spend.
const MAX_WORK: usize = 1 << 30;
/// For work that bytes do not measure, such as compiling a regular expression in a loop.
const MAX_TIME: Duration = Duration::from_secs(30);
/// What a step costs, or a value apart from its text.
const STEP: usize = 64;
const MAX_VALUE: usize = 8 * MAX_TEXT;
const MAX_DEPTH: usize = 100;
const MAX_VERBS: usize = 100;
const TOO_MUCH_WORK: &str = "the templates take too many steps; look for a loop";
const MAIN: &str = "(main)";

type Outcome = Result<Value, TemplateError>;
type OwnFunction = fn(&State, &[Value]) -> Outcome;

pub struct Interpreter {
    base: Template,
    missing_key: MissingKey,
    state: Arc<State>,
    pub(super) time_left: Cell<Duration>,
    parsed: RefCell<HashMap<(String, bool), Template>>,
}

#[derive(Default)]
struct State {
    work: AtomicUsize,
    deadline: Mutex<Option<Instant>>,
    string_maps: Mutex<Arc<[Arc<Map>]>>,
}

impl Interpreter {
    pub fn new(options: &[String]) -> Result<Self, String> {
        let mut missing_key = MissingKey::default();
        for option in options {
            let value = option.strip_prefix("missingkey=");
            missing_key = value.and_then(|it| it.parse().ok()).ok_or_else(|| {
                format!(
                    "spec.goTemplateOptions: {option:?} is not missingkey=default, zero or error"
                )
            })?;
        }
        let state = Arc::<State>::default();
        let mut base = Template::new("").max_range_iters(0).funcs(functions::all());
        let own: [(&str, OwnFunction); 5] = [
            ("index", State::index),
            (rewrite::FIELD_OR_ZERO, State::field),
            (rewrite::WEIGH, State::weigh),
            (rewrite::SHOW, |_, values| Ok(shown(&values[0]))),
            (rewrite::FORMAT, |_, values| format(&values[0])),
        ];
        for (name, function) in own {
            let state = state.clone();
            base = base.func(name, move |values| function(&state, values));
        }
        Ok(Self {
            base,
            missing_key,
            state,
            time_left: Cell::new(MAX_TIME),
            parsed: RefCell::default(),
        })
    }

    /// With `may_wait`, a template that names what `data` lacks is its own result.
    pub fn render(&self, text: &str, data: &Data, may_wait: bool) -> Result<String, String> {
        let mut parsed = self.parsed.borrow_mut();
        let key = (text.to_owned(), may_wait);
        if !parsed.contains_key(&key) {
            parsed.insert(key.clone(), self.parse(text, may_wait)?);
        }
        *self.state.string_maps.lock() = data.string_maps.clone();
        let mut output = Output {
            text: String::new(),
            state: &self.state,
        };
        let deadline = Instant::now() + self.time_left.get();
        *self.state.deadline.lock() = Some(deadline);
        let outcome = parsed[&key].execute_template_fmt(&mut output, MAIN, &data.root);
        self.time_left
            .set(deadline.saturating_duration_since(Instant::now()));
        match outcome {
            Ok(()) => Ok(output.text),
            Err(TemplateError::MissingKey { .. }) if may_wait => Ok(key.0),
            Err(TemplateError::Exec(why)) if may_wait && why.starts_with("can't evaluate") => {
                Ok(key.0)
            }
            Err(TemplateError::Write) if output.text.len() > MAX_TEXT => Err(TOO_LONG.to_owned()),
            Err(TemplateError::Write) => Err(TOO_MUCH_WORK.to_owned()),
            Err(TemplateError::Exec(why)) => Err(why),
            Err(TemplateError::UndefinedFunction(name)) => Err(format!(
                "this version of hawser has no template function {name}"
            )),
            Err(error) => Err(error.to_string()),
        }
    }

    fn parse(&self, text: &str, is_strict: bool) -> Result<Template, String> {
        let missing_key = match is_strict {
            true => MissingKey::Error,
            false => self.missing_key,
        };
        let rewriter = Rewriter {
            missing_is_zero: missing_key == MissingKey::ZeroValue,
        };
        let parsed = Parser::new(text, "{{", "}}").and_then(Parser::parse);
        let (main, defined) = parsed.map_err(|error| error.to_string())?;
        let defined = defined.into_iter().map(|it| (it.name, it.body));
        let mut template = self.base.clone().missing_key(missing_key);
        for (name, mut body) in defined.chain([(MAIN.into(), main)]) {
            rewriter.list(&mut body)?;
            template = template.add_parse_tree(&name, body);
        }
        Ok(template)
    }
}

impl State {
    fn spend(&self, work: usize) -> bool {
        self.work.fetch_add(work, Ordering::Relaxed) < MAX_WORK
            && self.deadline.lock().is_none_or(|end| Instant::now() < end)
    }

    /// A value that holds another twice counts it twice, as printing it would.
    fn weigh(&self, values: &[Value]) -> Outcome {
        let (mut weight, mut pending) = (0, vec![(&values[0], 0)]);
        while let Some((value, depth)) = pending.pop() {
            weight += STEP;
            match value {
                Value::String(text) if text.len() > MAX_TEXT => return Err(refusal(TOO_LONG)),
                Value::String(text) => weight += text.len(),
                Value::List(items) => pending.extend(items.iter().map(|it| (it, depth + 1))),
                Value::Map(map) => {
                    weight += map.keys().map(|key| key.len()).sum::<usize>();
                    pending.extend(map.values().map(|it| (it, depth + 1)));
                }
                _ => {}
            }
            if weight > MAX_VALUE || depth > MAX_DEPTH {
                return Err(refusal("a value is larger than 8 MiB, or deeper than 100"));
            }
        }
        match self.spend(weight) {
            true => Ok(values[0].clone()),
            false => Err(refusal(TOO_MUCH_WORK)),
        }
    }

    fn index(&self, values: &[Value]) -> Outcome {
        let (value, keys) = values.split_first().ok_or(refusal("index needs a value"))?;
        keys.iter().try_fold(value.clone(), |value, key| {
            let is_typed = |map| {
                self.string_maps
                    .lock()
                    .iter()
                    .any(|it| Arc::ptr_eq(it, map))
            };
            Ok(match (&value, value.index(key)?) {
                (Value::Map(map), Value::Nil) if is_typed(map) => "".into(),
                (_, found) => found,
            })
        })
    }

    fn field(&self, values: &[Value]) -> Outcome {
        (values[1..].iter()).try_fold(values[0].clone(), |value, name| match value {
            Value::Map(_) => self.index(&[value, name.clone()]),
            _ => Err(refusal(&format!(
                "can't evaluate field {name} in type {}",
                value.type_name()
            ))),
        })
    }
}

fn refusal(why: &str) -> TemplateError {
    TemplateError::Exec(why.to_owned())
}

fn shown(value: &Value) -> Value {
    match value {
        Value::Nil | Value::String(_) => value.clone(),
        other => values::show(other).into(),
    }
}

fn format(value: &Value) -> Outcome {
    match value.as_str().unwrap_or_default().matches('%').count() > MAX_VERBS {
        true => Err(refusal("printf: the format has more than 100 verbs")),
        false => Ok(value.clone()),
    }
}

struct Output<'a> {
    text: String,
    state: &'a State,
}

impl fmt::Write for Output<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text.push_str(text);
        let goes_on = self.text.len() <= MAX_TEXT && self.state.spend(STEP + text.len());
        goes_on.then_some(()).ok_or(fmt::Error)
    }
}
