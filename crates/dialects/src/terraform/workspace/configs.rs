//! Follows the Workspaces and the ProviderConfigs of one group together.
//!
//! A Workspace is lowered again when its ProviderConfig changes, and a ProviderConfig is told when
//! it gains or loses a user.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use api::terraform::names::NAMESPACED_GROUP;
use engine::cluster::Resource;
use engine::{Conventions, Engine};
use futures::future::{join, join_all};
use manifest::ObjectId;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;

use super::lower::config_of;
use super::usage::Keeper;
use super::{Workspaces, resource, resource_of};
use crate::follow::{Kind, follow};
use crate::terraform::Settings;
use crate::units::{Served, Units};

/// The spec of each ProviderConfig.
pub type Specs = Arc<Mutex<HashMap<ObjectId, Value>>>;

struct Group {
    units: Units<Workspaces>,
    members: Mutex<Members>,
}

#[derive(Default)]
struct Members {
    /// By the ProviderConfig that they name, which need not exist.
    workspaces: HashMap<ObjectId, HashMap<ObjectId, (Value, Served<Workspaces>)>>,
    keepers: HashMap<ObjectId, Keeper>,
}

/// Runs for ever. Once it is dropped, nothing more is written to the group's resources.
pub async fn serve(
    engine: Engine,
    group: &str,
    conventions: Arc<Conventions>,
    settings: Settings,
    loaded: oneshot::Sender<()>,
) {
    let kinds: &[&str] = match group {
        NAMESPACED_GROUP => &["ProviderConfig", "ClusterProviderConfig"],
        _ => &["ProviderConfig"],
    };
    let settings = (settings, Specs::default());
    let shared = Arc::new(Group {
        units: Units::new(&engine, resource(group), &conventions, &settings),
        members: Mutex::default(),
    });
    let follow_configs = |kind: &&str| {
        let (sender, listed) = oneshot::channel();
        let kind = Configs(shared.clone(), resource_of(group, kind));
        (follow(engine.clone(), kind, sender), listed)
    };
    let (configs, listed): (Vec<_>, Vec<_>) = kinds.iter().map(follow_configs).unzip();
    let workspaces = async {
        // Or each Workspace would report at every start that its ProviderConfig is missing.
        join_all(listed).await;
        follow(engine.clone(), Users(shared.clone()), loaded).await;
    };
    let both = pin!(join(join_all(configs), workspaces));
    // Dropped first, so that the end of the watches does not look like deletions.
    let _closing = Closing(&shared);
    both.await;
}

struct Closing<'a>(&'a Group);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        *self.0.members.lock() = Members::default();
    }
}

impl Members {
    fn count_users(&self, config: &ObjectId) {
        if let Some(keeper) = self.keepers.get(config) {
            keeper.set_users(self.workspaces.get(config).map_or(0, HashMap::len));
        }
    }

    fn enter(&mut self, user: &User, object: Value, handle: Served<Workspaces>) {
        let users = self.workspaces.entry(user.config.clone()).or_default();
        users.insert(user.id.clone(), (object, handle));
        self.count_users(&user.config);
    }

    fn leave(&mut self, user: &User) -> Option<Served<Workspaces>> {
        let users = self.workspaces.get_mut(&user.config)?;
        let (_, handle) = users.remove(&user.id)?;
        if users.is_empty() {
            self.workspaces.remove(&user.config);
        }
        Some(handle)
    }
}

impl Group {
    fn set_spec(&self, config: &ObjectId, spec: Option<Value>) {
        let mut specs = self.units.settings.1.lock();
        let before = match &spec {
            Some(spec) => specs.insert(config.clone(), spec.clone()),
            None => specs.remove(config),
        };
        drop(specs);
        let mut members = self.members.lock();
        let users = members.workspaces.get_mut(config);
        for (id, (object, handle)) in users.filter(|_| before != spec).into_iter().flatten() {
            self.units.update(handle, id, object.clone());
        }
    }
}

struct Users(Arc<Group>);

struct User {
    group: Arc<Group>,
    id: ObjectId,
    config: ObjectId,
}

impl Kind for Users {
    type Handler = User;

    const IS_OPTIONAL: bool = true;

    fn resource(&self) -> Resource {
        self.0.units.resource()
    }

    fn start(&self, id: &ObjectId, mut object: Value) -> User {
        object["metadata"]["managedFields"].take();
        let user = User {
            group: self.0.clone(),
            id: id.clone(),
            config: config_of(id, &object),
        };
        let handle = self.0.units.start(id, object.clone());
        self.0.members.lock().enter(&user, object, handle);
        user
    }

    fn update(&self, user: &mut User, id: &ObjectId, mut object: Value) {
        object["metadata"]["managedFields"].take();
        let mut members = self.0.members.lock();
        let Some(mut handle) = members.leave(user) else {
            return;
        };
        let former = std::mem::replace(&mut user.config, config_of(id, &object));
        self.0.units.update(&mut handle, id, object.clone());
        members.enter(user, object, handle);
        members.count_users(&former);
    }
}

impl Drop for User {
    fn drop(&mut self) {
        let mut members = self.group.members.lock();
        members.leave(self);
        members.count_users(&self.config);
    }
}

struct Configs(Arc<Group>, Resource);

struct Config(Arc<Group>, ObjectId);

impl Kind for Configs {
    type Handler = Config;

    const IS_OPTIONAL: bool = true;

    fn resource(&self) -> Resource {
        self.1.clone()
    }

    fn start(&self, id: &ObjectId, object: Value) -> Config {
        self.0.set_spec(id, Some(object["spec"].clone()));
        let keeper = Keeper::start(&self.0.units.engine, self.resource(), id, object);
        let mut members = self.0.members.lock();
        members.keepers.insert(id.clone(), keeper);
        members.count_users(id);
        Config(self.0.clone(), id.clone())
    }

    fn update(&self, _: &mut Config, id: &ObjectId, object: Value) {
        self.0.set_spec(id, Some(object["spec"].clone()));
        if let Some(keeper) = self.0.members.lock().keepers.get(id) {
            keeper.set_object(object);
        }
    }
}

impl Drop for Config {
    fn drop(&mut self) {
        self.0.members.lock().keepers.remove(&self.1);
        self.0.set_spec(&self.1, None);
    }
}
