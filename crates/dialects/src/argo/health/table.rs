//! A small language for the kinds whose health is a list of signs, of which the first decides.

use engine::health::{Condition, Health, conditions};
use serde_json::Value;

#[derive(Clone, Copy)]
pub enum Verdict {
    Healthy,
    Progressing,
    Degraded,
    Suspended,
    Unknown,
}

pub enum Sign {
    True(&'static str),
    False(&'static str),
    /// A condition with one of these reasons, whatever its status.
    Reason(&'static str, &'static [&'static str]),
    /// `status.phase` is one of these. The empty one stands for none.
    Phase(&'static [&'static str]),
    /// A test of the object, and what to say if it holds.
    That(fn(&Value) -> bool, &'static str),
    Otherwise,
}

pub type Signs = &'static [(Sign, Verdict)];

/// An object that shows none of the signs is still awaited.
pub fn judge(signs: Signs, object: &Value) -> Health {
    let mut shown = (signs.iter()).filter_map(|(sign, verdict)| Some((sign.on(object)?, *verdict)));
    let (message, verdict) =
        (shown.next()).unwrap_or_else(|| (state(object), Verdict::Progressing));
    match verdict {
        Verdict::Healthy => Health::Ready,
        Verdict::Progressing => Health::Progressing(message),
        Verdict::Degraded => Health::Failed(message),
        Verdict::Suspended => Health::Paused(message),
        Verdict::Unknown => Health::Unknown(message),
    }
}

impl Sign {
    /// What the object says of it, if it shows this sign.
    fn on(&self, object: &Value) -> Option<Box<str>> {
        let find = |name: &str, test: &dyn Fn(&Condition) -> bool| {
            let found = conditions(object).find(|it| it.name == name && test(it));
            found.map(Condition::explanation)
        };
        match self {
            Self::True(name) => find(name, &|it| it.status == "True"),
            Self::False(name) => find(name, &|it| it.status == "False"),
            Self::Reason(name, reasons) => find(name, &|it| reasons.contains(&it.reason)),
            Self::Phase(phases) => phases.contains(&phase(object)).then(|| state(object)),
            Self::That(holds, message) => holds(object).then(|| (*message).into()),
            Self::Otherwise => Some(state(object)),
        }
    }
}

fn phase(object: &Value) -> &str {
    object["status"]["phase"].as_str().unwrap_or_default()
}

/// The most telling thing that the object says of itself.
pub fn state(object: &Value) -> Box<str> {
    let message = object["status"]["message"].as_str().unwrap_or_default();
    let unmet = conditions(object).find(|it| it.status != "True" && !it.message.is_empty());
    match (message, phase(object), unmet) {
        ("", "", None) => "its controller has not reported it ready".into(),
        ("", "", Some(unmet)) => unmet.explanation(),
        ("", phase, None) => format!("its phase is {phase}").into(),
        ("", phase, Some(unmet)) => format!("its phase is {phase}: {}", unmet.message).into(),
        (message, ..) => message.into(),
    }
}
