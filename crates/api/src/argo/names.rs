//! The group, annotations and finalizers that Argo CD's users rely on.

use manifest::GroupKind;

pub const GROUP: &str = "argoproj.io";
pub const API_VERSION: &str = "argoproj.io/v1alpha1";

/// The address of the cluster that holds the resources.
pub const LOCAL_SERVER: &str = "https://kubernetes.default.svc";
/// Its name, unless a Secret gives it another.
pub const LOCAL_NAME: &str = "in-cluster";

/// On a Secret: whether it describes a `cluster`, a `repository` or `repo-creds`.
pub const SECRET_TYPE: &str = "argocd.argoproj.io/secret-type";
/// On an Application: its objects are deleted with it. `/foreground` or `/background` may follow.
pub const RESOURCES_FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";
/// On an Application, until its sources have been fetched again.
pub const REFRESH: &str = "argocd.argoproj.io/refresh";
/// On an ApplicationSet, until its generators have run again.
pub const SET_REFRESH: &str = "argocd.argoproj.io/application-set-refresh";
/// On an Application whose deletion has hooks to run before its objects go. `/cleanup` may follow.
pub const PRE_DELETE: &str = "pre-delete-finalizer.argocd.argoproj.io";
/// The same for hooks that run afterwards.
pub const POST_DELETE: &str = "post-delete-finalizer.argocd.argoproj.io";
/// On an object: the Application that it belongs to, and its own id.
pub const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
/// On an object: the Application's name, if the settings ask for a label.
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
/// Our label on the objects of an Application that is a real release. Its value is a digest, since
/// a label is too short for a name and a namespace.
pub const RELEASE_OWNER: &str = "hawser.dev/application";

pub fn is_application(kind: &GroupKind) -> bool {
    kind.is(GROUP, "Application")
}

pub fn is_set(kind: &GroupKind) -> bool {
    kind.is(GROUP, "ApplicationSet")
}

/// Whether the controller that serves an Application is the one to remove that finalizer.
pub fn is_own_finalizer(name: &str) -> bool {
    let stem = name.split('/').next().unwrap_or_default();
    [RESOURCES_FINALIZER, PRE_DELETE, POST_DELETE].contains(&stem)
}
