//! Decides what each round does. That depends on the seed alone, and never on what the controller did.

use std::collections::BTreeSet;

use super::edits::{EDITS, Editor};
use super::faults::Fault;
use super::fleet::{self, Driver, Fleet, Hold, Sort, Unit};
use crate::random::Random;

/// How often a random edit is drawn before the round does without one.
const TRIES: usize = 50;
const MOST_HOLDS: usize = 2;

pub enum Step {
    Arm(Fault),
    Commit(Commit),
    /// Lets the controller send that many requests, or run out of work.
    Pause(u64),
    /// Until the unit reports its flaw.
    AwaitFailure(Unit),
    /// Until a Plan names the item.
    AwaitPlan(String),
    /// From now on, each Plan that would delete only these is approved.
    Approve(Vec<String>),
}

pub struct Commit {
    /// What the summary counts it as.
    pub kind: String,
    pub message: String,
    pub touched: Vec<Sort>,
    pub fleet: Fleet,
}

#[derive(Default)]
pub struct Round {
    pub steps: Vec<Step>,
    /// What is still held when it ends.
    pub holds: Vec<Hold>,
    pub exposed: BTreeSet<String>,
    /// What became of holds, for the summary.
    pub verdicts: Vec<&'static str>,
    /// Chooses the commands whose output is read.
    pub pick: u64,
}

/// Adds steps to the round, or returns `None` if what it has drawn does not fit.
type Act = fn(&mut Author) -> Option<()>;

pub struct Author {
    seed: u64,
    editor: Editor,
    /// The commit that the round began with, and those since.
    commits: Vec<Fleet>,
    /// What a revert would lead to.
    previous: Option<Fleet>,
    holds: Vec<Hold>,
    /// Those that were approved in this round.
    lifted: Vec<Hold>,
    round: Round,
}

impl Author {
    /// Also returns the round that sets up the fleet, with no faults.
    pub fn start(seed: u64, number: u64) -> (Self, Round) {
        let random = Random::new(seed, !number);
        let mut editor = Editor { random, serial: 0 };
        let fleet = editor.first_fleet();
        let author = Self {
            seed,
            editor,
            commits: vec![fleet.clone()],
            previous: None,
            holds: Vec::new(),
            lifted: Vec::new(),
            round: Round::default(),
        };
        let round = Round {
            exposed: fleet::exposed(&[&Fleet::new(), &fleet]),
            steps: vec![Step::Commit(Commit {
                kind: "Start".to_owned(),
                message: "start".to_owned(),
                touched: Vec::new(),
                fleet,
            })],
            ..Round::default()
        };
        (author, round)
    }

    pub fn round(&mut self, number: u64) -> Round {
        self.editor.random = Random::new(self.seed, number);
        self.commits = vec![self.head().clone()];
        self.lifted.clear();
        for hold in self.holds.clone() {
            if self.random().percent(50) {
                self.resolve(&hold);
            }
        }
        for _ in 0..self.random().weighted(&[(1, 4), (2, 4), (3, 2)]) {
            let acts: [(Act, u64); 4] = [
                (Self::edit, 68),
                (Self::revert, 10),
                (Self::break_and_mend, 10),
                (Self::hold, 12),
            ];
            let act = self.random().weighted(&acts);
            if !(0..TRIES).any(|_| act(self).is_some()) {
                (0..TRIES).any(|_| self.edit().is_some());
            }
        }
        let mut round = std::mem::take(&mut self.round);
        round.steps.pop_if(|step| matches!(step, Step::Pause(_)));
        round.holds.clone_from(&self.holds);
        (round.verdicts).extend(self.holds.iter().map(|_| "left held over a round"));
        round.exposed = fleet::exposed(&Vec::from_iter(&self.commits));
        round.pick = self.random().next();
        round
    }

    fn random(&mut self) -> &mut Random {
        &mut self.editor.random
    }

    fn head(&self) -> &Fleet {
        &self.commits[self.commits.len() - 1]
    }

    fn edit(&mut self) -> Option<()> {
        let (edit, before) = (self.random().weighted(&EDITS), self.head().clone());
        // So that an edit which seldom fits is not crowded out by the others.
        let (said, fleet) = (0..TRIES).find_map(|_| {
            let mut fleet = before.clone();
            let said = self.editor.apply(edit, &mut fleet)?;
            self.allows(&fleet).then_some((said, fleet))
        })?;
        self.commit(&format!("{edit:?}"), said, fleet);
        self.previous = Some(before);
        self.pause();
        Some(())
    }

    fn revert(&mut self) -> Option<()> {
        let fleet = self.previous.clone().filter(|fleet| self.allows(fleet))?;
        let before = self.head().clone();
        self.commit_revert(fleet)?;
        self.previous = Some(before);
        self.pause();
        Some(())
    }

    fn commit_revert(&mut self, fleet: Fleet) -> Option<()> {
        let mut lost = &fleet::names(self.head()) - &fleet::names(&fleet);
        lost.retain(|name| fleet::is_precious(name));
        // A file that a killed apply has made is in no state, as the manual says, and would stay.
        if lost.iter().any(|name| name.starts_with("file-")) {
            return None;
        }
        self.commit("Revert", "revert the last commit".to_owned(), fleet);
        if !lost.is_empty() {
            self.round.steps.push(Step::Approve(Vec::from_iter(lost)));
        }
        Some(())
    }

    /// The flaw often comes with an edit of the same unit, whose prunes must then wait.
    fn break_and_mend(&mut self) -> Option<()> {
        let (before, mut said) = (self.head().clone(), String::new());
        let mut mended = before.clone();
        if self.random().percent(70) {
            let edit = self.random().weighted(&EDITS);
            said = format!(", and {}", self.editor.apply(edit, &mut mended)?);
        }
        let is_fit = |unit: &&Unit| said.is_empty() || before.get(&unit.key) != Some(unit);
        let mut unit = self.random().pick(mended.values().filter(is_fit))?.clone();
        let flaw = self.editor.flaw();
        unit.flaw = Some(flaw);
        let mut broken = mended.clone();
        broken.insert(unit.key.clone(), unit.clone());
        if !self.allows(&broken) {
            return None;
        }
        let name = unit.name.clone();
        self.commit("Break", format!("break {name} ({flaw:?}){said}"), broken);
        self.round.steps.push(Step::AwaitFailure(unit));
        if self.random().percent(50) || self.commit_revert(before).is_none() {
            self.commit("Mend", format!("mend {name}"), mended);
        }
        self.previous = None;
        self.pause();
        Some(())
    }

    /// Only in a unit that is at rest, so that it is known what the guard has to keep.
    fn hold(&mut self) -> Option<()> {
        let mut fleet = self.head().clone();
        let unit = self.random().pick(fleet.values())?.clone();
        let is_at_rest = (self.commits.iter()).all(|fleet| fleet.get(&unit.key) == Some(&unit));
        let mut others = self.holds.iter().chain(&self.lifted);
        if !is_at_rest || self.holds.len() >= MOST_HOLDS || others.any(|it| it.unit.key == unit.key)
        {
            return None;
        }
        let items = self.editor.remove_precious(&unit.key, &mut fleet)?;
        let (kind, what) = match fleet.contains_key(&unit.key) {
            true => ("RemoveGuardedObject", "from"),
            false => ("RemoveGuardedUnit", "with"),
        };
        let said = format!("remove {} {what} {}", items.join(" and "), unit.name);
        self.commit(kind, said, fleet);
        self.previous = None;
        let hold = Hold { unit, items };
        self.holds.push(hold.clone());
        if self.random().percent(60) {
            match self.random().percent(70) {
                true => (self.round.steps).push(Step::AwaitPlan(hold.items[0].clone())),
                false => self.pause(),
            }
            self.resolve(&hold);
        }
        Some(())
    }

    fn resolve(&mut self, hold: &Hold) {
        let (key, mut fleet) = (&hold.unit.key, self.head().clone());
        self.holds.retain(|other| other.unit.key != *key);
        if self.random().percent(60) {
            self.arm(&[hold.unit.sort]);
            self.round.steps.push(Step::Approve(hold.items.clone()));
            self.round.verdicts.push("approved");
            self.lifted.push(hold.clone());
        } else {
            let unit = fleet.entry(key.clone()).or_insert(hold.unit.clone());
            let items = hold.items.iter();
            (unit.items).extend(items.map(|name| (name.clone(), hold.unit.items[name])));
            self.commit("Revert", format!("bring back {}", hold.items[0]), fleet);
            self.round.verdicts.push("reverted");
            self.previous = None;
        }
        self.pause();
    }

    /// Whether the model can still tell what the cluster must come to.
    fn allows(&self, fleet: &Fleet) -> bool {
        let is_undisturbed = |hold: &Hold| {
            match (self.head().get(&hold.unit.key), fleet.get(&hold.unit.key)) {
                // Beside a held prune the rest goes ahead.
                (Some(old), Some(new)) if old.sort.driver() == Driver::Objects => {
                    old.name == new.name && old.precious().eq(new.precious())
                }
                (old, new) => old == new,
            }
        };
        let commits = Vec::from_iter(self.commits.iter().chain([fleet]));
        let mut exposed = fleet::exposed(&commits).into_iter();
        self.holds.iter().chain(&self.lifted).all(is_undisturbed)
            && !exposed.any(|name| fleet::is_precious(&name))
    }

    fn commit(&mut self, kind: &str, message: String, fleet: Fleet) {
        let head = self.head();
        let units = head.values().chain(fleet.values());
        let mut touched = Vec::new();
        for unit in units.filter(|unit| head.get(&unit.key) != fleet.get(&unit.key)) {
            if !touched.contains(&unit.sort) {
                touched.push(unit.sort);
            }
        }
        self.arm(&touched);
        self.commits.push(fleet.clone());
        self.round.steps.push(Step::Commit(Commit {
            kind: kind.to_owned(),
            message,
            touched,
            fleet,
        }));
    }

    fn arm(&mut self, touched: &[Sort]) {
        for _ in 0..self.random().weighted(&[(0, 2), (1, 6), (2, 2)]) {
            let fault = Fault::draw(self.random(), touched);
            self.round.steps.push(Step::Arm(fault));
        }
    }

    fn pause(&mut self) {
        let requests = self.random().within(0..=40);
        self.round.steps.push(Step::Pause(requests));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn commits(seed: u64) -> Vec<Commit> {
        let (mut author, _) = Author::start(seed, 1);
        let steps = (1..=200).flat_map(|number| author.round(number).steps);
        Vec::from_iter(steps.filter_map(|step| match step {
            Step::Commit(commit) => Some(commit),
            _ => None,
        }))
    }

    #[test]
    fn a_seed_gives_the_same_commits_and_those_are_of_every_kind() {
        let messages = |seed| Vec::from_iter(commits(seed).into_iter().map(|it| it.message));
        assert_eq!(messages(1), messages(1));
        assert_ne!(messages(1), messages(2));
        let commits = commits(1);
        let kinds = BTreeSet::from_iter(commits.iter().map(|it| &it.kind));
        assert_eq!(kinds.len(), EDITS.len() + 5, "{kinds:?}");
        for sort in Sort::ALL {
            assert!(commits.iter().any(|it| it.touched.contains(&sort)));
        }
    }
}
