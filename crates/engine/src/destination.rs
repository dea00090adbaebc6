//! A cluster that units deliver to, with all that the engine keeps for each.

use tokio::sync::watch;

use crate::cluster::{Api, Discovery, Profile};
use crate::engine::{Life, Options};
use crate::helm::revision::{RELEASE_NAME, RESOURCE_POLICY};
use crate::helm::storage::Storage;
use crate::live::{Interests, LiveView};
use crate::marks::OWN_PREFIX;
use crate::worker::Admission;

/// It sends nothing until a unit tracks an object there.
pub struct Cluster {
    pub(crate) admission: Admission,
    pub(crate) api: Api,
    pub(crate) discovery: Discovery,
    pub(crate) profile: Profile,
    pub(crate) live: LiveView,
    pub(crate) releases: Storage,
}

impl Cluster {
    pub(crate) fn new(api: Api, options: &Options, life: watch::Receiver<Life>) -> Self {
        Self {
            admission: Admission::default(),
            releases: Storage::new(api.clone(), life),
            discovery: Discovery::new(api.clone()).knowing(options.lookalikes.clone()),
            profile: Profile::default(),
            live: LiveView::new(api.clone(), interests(options)),
            api,
        }
    }
}

fn interests(options: &Options) -> Interests {
    let mut interests = Interests {
        // The name's key is the beginning of the namespace's too.
        mark_prefixes: vec![OWN_PREFIX, RESOURCE_POLICY, RELEASE_NAME],
        lookalikes: options.lookalikes.clone(),
        ..Interests::default()
    };
    for conventions in &options.conventions {
        interests.field_managers.push(conventions.field_manager);
        interests.delegates.extend(&conventions.delegates);
        let marks = &mut interests.mark_prefixes;
        marks.extend(&conventions.mark_prefixes);
        marks.extend(&conventions.leftover_labels);
        marks.extend(&conventions.leftover_annotations);
    }
    interests
}
