//! Sees each request of the controller, and strikes when a fault's moment has come.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use local::ControlPlane;
use parking_lot::Mutex;
use testkit::http::Request;
use testkit::{ApiProxy, Disturbance, Fate, GitServer};
use tokio::runtime::Handle;

use super::checks::Secrecy;
use super::controller::Controller;
use super::diary::Diary;
use super::disk::Disk;
use super::faults::{Aim, Fault, Kind};
use crate::random::Random;

const REFILL: Duration = Duration::from_millis(20);

pub struct Targets {
    pub controller: Mutex<Controller>,
    pub proxy: ApiProxy,
    pub cluster: ControlPlane,
    pub git: GitServer,
    pub disk: Disk,
}

pub struct Saboteur {
    pub targets: Targets,
    pub secrecy: Secrecy,
    pub diary: Diary,
    /// The controller has told of a full disk since that was last filled.
    pub met_full_disk: AtomicBool,
    runtime: Handle,
    state: Mutex<State>,
    /// Faults of one kind take turns.
    turns: [Mutex<()>; 3],
}

#[derive(Default)]
struct State {
    /// Each with the number of requests that it has let pass.
    armed: Vec<(Fault, u64)>,
    /// A fault that goes on refusing requests.
    bursts: Vec<Fault>,
    lasting: Vec<JoinHandle<Result<()>>>,
    struck: Vec<Kind>,
    traffic: Traffic,
}

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub requests: u64,
    /// Writes and faults.
    pub upsets: u64,
    /// Writes of a status.
    pub reports: u64,
    pub last: Option<Instant>,
}

impl Saboteur {
    pub fn new(targets: Targets, diary: Diary, runtime: Handle) -> Arc<Self> {
        let saboteur = Arc::new(Self {
            targets,
            diary,
            runtime,
            secrecy: Secrecy::default(),
            met_full_disk: AtomicBool::new(false),
            state: Mutex::default(),
            turns: Default::default(),
        });
        let weak = Arc::downgrade(&saboteur);
        (saboteur.targets.proxy)
            .set_rule(move |request| weak.upgrade().map_or(Fate::HangUp, |it| it.meet(request)));
        saboteur
    }

    pub fn arm(self: &Arc<Self>, fault: Fault) {
        match fault.aim {
            Aim::Commit => drop(self.strike(fault, "")),
            _ => self.state.lock().armed.push((fault, 0)),
        }
    }

    pub fn traffic(&self) -> Traffic {
        self.state.lock().traffic
    }

    /// Whether no fault is going on.
    pub fn is_calm(&self) -> Result<bool> {
        let mut state = self.state.lock();
        for ended in state.lasting.extract_if(.., |it| it.is_finished()) {
            ended
                .join()
                .map_err(|_| anyhow::anyhow!("a fault panicked"))??;
        }
        Ok(state.lasting.is_empty())
    }

    /// Ends the round, unless something has happened since `seen`.
    pub fn stand_down(&self, seen: Traffic) -> bool {
        let mut state = self.state.lock();
        let is_over = state.traffic.upsets == seen.upsets && state.lasting.is_empty();
        if is_over {
            (state.armed, state.bursts) = Default::default();
        }
        is_over
    }

    /// Waits for the faults that are going on.
    pub fn stop(&self) {
        let mut state = self.state.lock();
        (state.armed, state.bursts) = Default::default();
        let lasting = std::mem::take(&mut state.lasting);
        drop(state);
        lasting.into_iter().for_each(|fault| drop(fault.join()));
    }

    pub fn take_struck(&self) -> Vec<Kind> {
        std::mem::take(&mut self.state.lock().struck)
    }

    pub fn has_struck(&self, kind: Kind) -> bool {
        self.state.lock().struck.contains(&kind)
    }

    /// For all that the controller says.
    pub fn overhear(&self, place: &str, text: &str) {
        self.secrecy.read(place, text);
        if text.contains("o space left on device") {
            self.met_full_disk.store(true, Ordering::SeqCst);
        }
    }

    fn meet(self: Arc<Self>, request: &Request) -> Fate {
        let line = format!("{} {}", request.method, request.path());
        if request.is_write() && !request.path().contains("/secrets") {
            self.overhear(&line, &String::from_utf8_lossy(&request.body));
        }
        let mut state = self.state.lock();
        state.traffic.requests += 1;
        state.traffic.upsets += u64::from(request.is_write());
        state.traffic.reports += u64::from(Aim::Status.fits(request));
        state.traffic.last = Some(Instant::now());
        let mut due = None;
        for (position, (fault, passed)) in state.armed.iter_mut().enumerate() {
            if fault.aim.fits(request) {
                *passed += 1;
                due = due.or((*passed >= fault.at).then_some(position));
            }
        }
        let Some((fault, _)) = due.map(|position| state.armed.remove(position)) else {
            let Some(fault) = state.bursts.pop() else {
                return Fate::Pass;
            };
            self.diary
                .note(&format!("      {:?} again: {line}", fault.kind));
            return refusal(fault.kind);
        };
        state.traffic.upsets += 1;
        drop(state);
        match fault.lands {
            true => Fate::Land(Box::new(move |_| self.strike(fault, &line))),
            false => self.strike(fault, &line),
        }
    }

    fn strike(self: &Arc<Self>, fault: Fault, request: &str) -> Fate {
        let (kind, targets) = (fault.kind, &self.targets);
        self.diary.note(&format!("fault {fault} {request}"));
        let disturb = |how, share| {
            let mut random = Random::new(fault.pick, 0);
            let is_chosen = |_: &str| random.percent(share);
            self.count(kind, targets.proxy.disturb_watches(how, is_chosen) > 0);
        };
        match kind {
            Kind::Kill | Kind::KillAndWipe => {
                let mut controller = targets.controller.lock();
                self.count(kind, controller.kill());
                if kind == Kind::KillAndWipe {
                    targets.disk.wipe();
                }
                return Fate::HangUp;
            }
            Kind::Wipe => self.count(kind, targets.disk.wipe()),
            Kind::ExpiredWatches => disturb(Disturbance::Expire, 70),
            Kind::CutWatches => disturb(Disturbance::Cut, 70),
            Kind::LaggingWatches => {
                disturb(Disturbance::Lag(fault.span), 40);
                self.go_on(move |_| last(fault.span));
            }
            Kind::Status429 | Kind::Status500 | Kind::BrokenConnection => {
                self.count(kind, true);
                (self.state.lock().bursts).extend((0..fault.burst).map(|_| fault));
                return refusal(kind);
            }
            Kind::Stall => {
                self.count(kind, true);
                self.go_on(move |_| last(fault.span));
                thread::sleep(fault.span);
            }
            Kind::Hang => {
                self.count(kind, true);
                return Fate::Hang;
            }
            Kind::FullDisk if !targets.disk.can_fill() => {}
            Kind::FullDisk => self.go_on(move |it| it.fill_disk(fault.span)),
            Kind::ApiRestart => self.go_on(Self::restart_api_server),
            Kind::GitOutage => self.go_on(move |it| it.cut_off_git(fault.span)),
        }
        Fate::Pass
    }

    fn count(&self, kind: Kind, has_struck: bool) {
        let mut state = self.state.lock();
        state.traffic.upsets += 1;
        state.struck.extend(has_struck.then_some(kind));
    }

    fn go_on(self: &Arc<Self>, fault: impl FnOnce(&Self) -> Result<()> + Send + 'static) {
        let saboteur = self.clone();
        let mut state = self.state.lock();
        state.lasting.push(thread::spawn(move || fault(&saboteur)));
    }

    fn fill_disk(&self, span: Duration) -> Result<()> {
        let (_turn, began) = (self.turns[0].lock(), Instant::now());
        self.met_full_disk.store(false, Ordering::SeqCst);
        while began.elapsed() < span {
            self.targets.disk.fill()?;
            thread::sleep(REFILL);
        }
        self.targets.disk.free()?;
        self.diary.note("      the disk has room again");
        self.count(Kind::FullDisk, self.met_full_disk.load(Ordering::SeqCst));
        Ok(())
    }

    fn restart_api_server(&self) -> Result<()> {
        let _turn = self.turns[1].lock();
        self.count(Kind::ApiRestart, true);
        (self.runtime).block_on(self.targets.cluster.restart_api_server())?;
        self.diary.note("      the API server is back");
        Ok(())
    }

    fn cut_off_git(&self, span: Duration) -> Result<()> {
        let (_turn, git) = (self.turns[2].lock(), &self.targets.git);
        git.set_down(true);
        let before = git.requests();
        thread::sleep(span);
        self.count(Kind::GitOutage, git.requests() > before);
        git.set_down(false);
        self.diary.note("      Git is back");
        Ok(())
    }
}

fn last(span: Duration) -> Result<()> {
    thread::sleep(span);
    Ok(())
}

fn refusal(kind: Kind) -> Fate {
    match kind {
        Kind::Status429 => Fate::Refuse(429),
        Kind::Status500 => Fate::Refuse(500),
        _ => Fate::HangUp,
    }
}
