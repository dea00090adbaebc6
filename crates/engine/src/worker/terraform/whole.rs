//! Holds each plan that needs an approval or destroys something, unless the spec names it.

use std::ops::ControlFlow::{Break, Continue};

use manifest::Digest;

use crate::report::{Outcome, Topic, summarize};
use crate::worker::pass::{Flow, Pass};

#[derive(PartialEq)]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
}

/// Has the address, if it loses data.
pub struct Step(Option<String>);

impl Step {
    pub fn resource(address: &str, kind: &str, action: Action) -> Self {
        let has_data = !matches!(kind, "terraform_data" | "null_resource");
        let loses_data = has_data && matches!(action, Action::Replace | Action::Delete);
        Self(loses_data.then(|| address.to_owned()))
    }
}

pub struct Whole {
    pub id: Digest,
    pub steps: Vec<Step>,
    pub text: String,
    pub manual: bool,
    pub consent: Option<String>,
}

pub struct Warrant(());

impl Pass<'_> {
    pub async fn submit_whole(&mut self, whole: &Whole) -> Flow<Warrant> {
        let lost = summarize(whole.steps.iter().filter_map(|step| step.0.as_ref()));
        if whole.consent.is_some() || (lost.is_empty() && !whole.manual) {
            return Continue(Warrant(()));
        }
        let message = format!("the plan {} waits for approval: {lost}", whole.id);
        self.notice(Topic::Held, message.clone());
        Break(Outcome::Held(message))
    }

    pub async fn withdraw_whole(&mut self) {}
}
