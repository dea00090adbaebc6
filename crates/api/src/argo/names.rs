//! The group, annotations and finalizers that Argo CD's users rely on.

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
