name: tracking
about: the annotation, on each sort of object and for an Application in any namespace
steps:
  - name: the first commit
    commit:
      app/a.yaml:
        ConfigMap/placed: {metadata: {namespace: null, labels: {own: label}}, data: {a: "1"}}
        Secret/secret: {stringData: {key: value}}
        Service/web: {}
        Deployment/web: {}
        Namespace/__NS__--other: {}
        ConfigMap/__NS__--other/elsewhere: {}
        ClusterRole/__NS__--reader: {rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
        CustomResourceDefinition/widgets.__NS__.example.com: {}
      tenant/a.yaml: {ConfigMap/tenant: {}}
    apply:
      AppProject/tenants: {spec: {sourceNamespaces: [__NS__]}}
      Application/app: {}
      Application/__NS__/tenant: {spec: {project: __NS__--tenants}}
---
name: tracking-label
about: the label of Argo CD 2
settings:
  application.resourceTrackingMethod: label
steps:
  - name: the first commit
    commit:
      app/a.yaml:
        Deployment/web: {}
        ClusterRole/__NS__--reader: {}
        CustomResourceDefinition/widgets.__NS__.example.com: {}
      app/b.yaml: {ConfigMap/gone: {metadata: {labels: {app.kubernetes.io/instance: own}}}}
    apply: {Application/app: {}}
  - name: a file is removed
    commit: {app/b.yaml: null}
---
name: prune
about: what leaves Git is deleted, if it is still ours and may go
steps:
  - name: the first commit
    commit:
      app/keep.yaml: {ConfigMap/keep: {}}
      app/a.yaml: {ConfigMap/gone: {}, Deployment/gone: {}, ConfigMap/remarked: {}, ConfigMap/already-gone: {}}
      off/keep.yaml: {ConfigMap/off-keep: {}}
      off/a.yaml: {ConfigMap/left: {}}
      protected/keep.yaml: {ConfigMap/protected-keep: {}}
      protected/a.yaml:
        ConfigMap/protected: {metadata: {annotations: {argocd.argoproj.io/sync-options: Prune=false}}}
      extraneous/keep.yaml: {ConfigMap/extraneous-keep: {}}
      extraneous/a.yaml:
        ConfigMap/extraneous:
          metadata:
            annotations: {argocd.argoproj.io/sync-options: Prune=false, argocd.argoproj.io/compare-options: IgnoreExtraneous}
    apply:
      Application/app: {}
      Application/off: {spec: {syncPolicy: {automated: {prune: false}}}}
      Application/protected: {}
      Application/extraneous: {}
  - name: one object gets an id that does not describe it, and one is deleted
    patch: {ConfigMap/remarked: {metadata: {annotations: {argocd.argoproj.io/tracking-id: "__NS__--app:/ConfigMap:__NS__/other"}}}}
    delete: [ConfigMap/already-gone]
    failing: {Application/app: OutOfSync Healthy Succeeded}
  - name: files are removed
    commit: {app/a.yaml: null, off/a.yaml: null, protected/a.yaml: null, extraneous/a.yaml: null}
    failing:
      Application/off: OutOfSync Healthy Succeeded
      Application/protected: OutOfSync Healthy Succeeded
  - name: prune is turned on
    patch: {Application/off: {spec: {syncPolicy: {automated: {prune: true, selfHeal: true}}}}}
    failing: {Application/protected: OutOfSync Healthy Succeeded}
---
name: prune-unlisted
about: an object has the mark, and was never in Git
steps:
  - name: the first commit
    commit: {app/a.yaml: {ConfigMap/a: {}}}
    apply:
      ConfigMap/marked: {metadata: {annotations: {argocd.argoproj.io/tracking-id: "__NS__--app:/ConfigMap:__NS__/marked"}}}
      Application/app: {}
---
name: prune-definition
about: a CRD has no mark, and stays when it leaves Git
steps:
  - name: the first commit
    commit:
      app/a.yaml: {ConfigMap/a: {}}
      app/crd.yaml: {CustomResourceDefinition/widgets.__NS__.example.com: {}, Widget/gear: {}}
    apply: {Application/app: {}}
  - name: it leaves Git
    commit: {app/crd.yaml: null}
---
name: shared
about: two Applications want one object
steps:
  - name: the first has it
    commit:
      first/a.yaml: {ConfigMap/shared: {data: {from: first}}}
      second/a.yaml: {ConfigMap/shared: {data: {from: second}}, ConfigMap/second: {}}
    apply: {Application/first: {}}
  - name: the second refuses to share
    apply: {Application/second: {spec: {syncPolicy: {syncOptions: [FailOnSharedResource=true]}}}}
    failing: {Application/second: OutOfSync Healthy Failed SharedResourceWarning SyncError}
  - name: a third does not mind
    delete: [Application/second]
    apply: {Application/third: {spec: {source: {path: second}}}}
    failing: {Application/first: OutOfSync Healthy Succeeded SharedResourceWarning}
---
name: prune-slow
about: a pruned object has a finalizer
steps:
  - name: the first commit
    commit:
      app/keep.yaml: {ConfigMap/keep: {}}
      app/a.yaml: {ConfigMap/slow: {metadata: {finalizers: [example.com/hold]}}}
    apply: {Application/app: {}}
  - name: it leaves Git
    commit: {app/a.yaml: null}
    failing: {Application/app: OutOfSync Progressing Succeeded}
  - name: the finalizer goes
    patch: {ConfigMap/slow: {metadata: {finalizers: null}}}
