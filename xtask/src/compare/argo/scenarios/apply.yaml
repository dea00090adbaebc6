name: apply
about: fields come and go, beside those of other writers
steps:
  - name: one object is there already
    commit:
      app/a.yaml:
        ConfigMap/adopted: {data: {git: "1", both: git}}
        ConfigMap/a: {metadata: {labels: {dropped: "yes"}}, data: {kept: "1", dropped: "1"}}
        Role/reader: {rules: [{apiGroups: [""], resources: [pods, services], verbs: [get]}]}
        Deployment/web: {spec: {replicas: 2}}
    apply: {ConfigMap/adopted: {data: {theirs: "1", both: theirs}}, Application/app: {}}
  - name: another writer adds a field
    manager: someone
    patch: {ConfigMap/a: {data: {foreign: "1"}}}
  - name: fields leave Git
    commit:
      app/a.yaml:
        ConfigMap/adopted: {data: {git: "2"}}
        ConfigMap/a: {data: {kept: "2"}}
        Role/reader: {rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
        Deployment/web: {}
  - name: a commit changes nothing
    commit: {README.md: text}
---
name: apply-failure
about: the API server refuses an object
steps:
  - name: a good commit
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: "1"}}}, app/old.yaml: {ConfigMap/old: {}}}
    apply: {Application/app: {}}
  - name: an invalid Service
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: "2"}}, Service/bad: {spec: {ports: [{port: 99999}]}}}}
    failing: {Application/app: OutOfSync Healthy Failed SyncError}
  - name: the fix
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: "3"}}, Service/bad: {}}}
---
name: retry
about: a failing sync is tried as often as it may be
steps:
  - name: an immutable object is in the way
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: git}}}}
    apply:
      ConfigMap/a: {immutable: true, data: {v: live}}
      Application/app: {spec: {syncPolicy: {retry: {limit: 2, backoff: {duration: 1s, factor: 1}}}}}
    failing: {Application/app: OutOfSync Healthy Failed SyncError}
  - name: it goes, and the revision is not tried again
    delete: [ConfigMap/a]
    failing: {Application/app: OutOfSync Missing Failed SyncError}
  - name: a sync by hand
    patch: {Application/app: {operation: {sync: {}}}}
---
name: missing-kind
about: an object whose CRD comes from elsewhere
steps:
  - name: the CRD is missing
    commit:
      app/a.yaml: {Widget/plain: {}, ConfigMap/plain: {}}
      skipping/a.yaml:
        Widget/skipping: {metadata: {annotations: {argocd.argoproj.io/sync-options: SkipDryRunOnMissingResource=true}}}
        ConfigMap/skipping: {}
    apply: {Application/app: {}, Application/skipping: {}}
    failing:
      Application/app: OutOfSync Missing Failed SyncError
      Application/skipping: OutOfSync Healthy Failed SyncError
---
name: missing-namespace
about: an object whose namespace comes from elsewhere
steps:
  - name: the namespace is missing
    commit: {app/a.yaml: {ConfigMap/__NS__--late/a: {}}}
    apply: {Application/app: {}}
    failing: {Application/app: OutOfSync Missing Failed SyncError}
---
name: takeover
about: hawser carries on where Argo CD has stopped
inherited: 1
steps:
  - name: Argo CD syncs
    commit:
      app/a.yaml:
        ConfigMap/a: {data: {kept: "1", dropped: "1"}}
        Deployment/web: {spec: {replicas: 2, minReadySeconds: 1}}
        Service/web: {}
        Secret/secret: {stringData: {key: value}}
      app/hook.yaml: {Job/migrate: {metadata: {annotations: {argocd.argoproj.io/hook: PreSync}}}}
      app/gone.yaml: {ConfigMap/gone: {}}
      manual/a.yaml: {ConfigMap/manual: {}}
      member/a.yaml: {ConfigMap/member: {}}
    apply:
      Application/app: {metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}}
      Application/manual: {spec: {syncPolicy: null}, operation: {sync: {}}}
      ApplicationSet/member:
        spec:
          generators: [{list: {elements: [{name: member}]}}]
          template: {metadata: {name: "__NS__--{{name}}"}}
  - name: nothing changes
  - name: fields and objects leave Git
    commit:
      app/a.yaml:
        ConfigMap/a: {data: {kept: "2"}}
        Deployment/web: {spec: {replicas: 2}}
        Service/web: {}
        Secret/secret: {stringData: {key: value}}
      app/gone.yaml: null
  - name: the Applications are deleted
    delete: [Application/app, ApplicationSet/member]
