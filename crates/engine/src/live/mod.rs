//! What the cluster holds of the objects that we manage or refer to.
//!
//! There is one watch for each kind that someone tracks, and it ends with the last tracker. Of an
//! object that nobody tracks, only a hash of its name stays, so that creating an object needs no
//! request to learn that it is new.

mod config;
mod feed;
mod kind;
mod seen;
mod stamp;
mod tracked;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

pub use config::ConfigWatch;
use kind::KindView;
use manifest::ObjectId;
use parking_lot::Mutex;
pub use seen::{Interests, Live, Manager, Seen, job_result, watch_detail};
pub use stamp::owned_part;
use tokio::sync::{Notify, watch};
pub use tracked::Tracked;

use crate::cluster::{Api, Resource};

pub struct LiveView {
    api: Api,
    interests: Arc<Interests>,
    kinds: Mutex<HashMap<Arc<Resource>, Weak<KindView>>>,
    may_list: watch::Sender<bool>,
}

impl LiveView {
    pub fn new(api: Api, interests: Interests) -> Self {
        Self {
            api,
            interests: Arc::new(interests),
            kinds: Mutex::default(),
            may_list: watch::Sender::new(false),
        }
    }

    /// Lets the first lists go. Objects that are tracked by now cost no request of their own.
    pub fn start(&self) {
        self.may_list.send_replace(true);
    }

    /// Follows an object, and notifies `waker` when it changes in a way that matters.
    pub fn track(&self, resource: &Arc<Resource>, id: &ObjectId, waker: &Arc<Notify>) -> Tracked {
        let mut kinds = self.kinds.lock();
        let view = kinds
            .get(resource)
            .and_then(Weak::upgrade)
            .filter(|view| !view.kind.has_vanished())
            .unwrap_or_else(|| {
                let view = KindView::start(
                    self.api.clone(),
                    resource.clone(),
                    self.interests.clone(),
                    self.may_list.subscribe(),
                );
                kinds.retain(|_, view| view.strong_count() > 0);
                kinds.insert(resource.clone(), Arc::downgrade(&view));
                view
            });
        Tracked::new(view, id.clone(), waker.clone())
    }
}
