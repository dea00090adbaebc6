name: pipeline
about: a unit follows commits, fails, and recovers
steps:
  - name: the first commit
    commit:
      app/kustomization.yaml:
        resources: [web.yaml]
        configMapGenerator: [{name: settings, namespace: __NS__, literals: [mode=a]}]
      app/web.yaml:
        Deployment/web: {}
        Service/web: {}
    apply: {Kustomization/app: {}}
  - name: a commit elsewhere
    commit: {README.md: text}
  - name: a generated name changes
    commit:
      app/kustomization.yaml:
        resources: [web.yaml]
        configMapGenerator: [{name: settings, namespace: __NS__, literals: [mode=b]}]
  - name: the build breaks
    commit: {app/web.yaml: null}
    failing: {Kustomization/app: BuildFailed}
  - name: the server refuses an object
    commit:
      app/web.yaml:
        Deployment/web: {spec: {replicas: -1}}
        Service/web: {spec: {ports: [{port: 81}]}}
    failing: {Kustomization/app: ReconciliationFailed}
  - name: it is repaired
    commit:
      app/web.yaml:
        Deployment/web: {spec: {replicas: 2}}
        Service/web: {}
  - name: the path goes away
    commit: {app: null}
    failing: {Kustomization/app: ArtifactFailed}
---
name: never-ready
about: units that fail from the start
steps:
  - name: each has its own fault
    commit:
      broken/kustomization.yaml: {resources: [missing.yaml]}
      homeless/a.yaml: {ConfigMap/homeless: {metadata: {namespace: null}}}
      lost/a.yaml: {ConfigMap/lost: {metadata: {namespace: __NS__--missing}}}
      unknown-kind/a.yaml: {Widget/gear: {}}
    apply:
      Kustomization/broken: {}
      Kustomization/homeless: {}
      Kustomization/lost: {}
      Kustomization/unknown-kind: {}
      Kustomization/no-path: {}
      Kustomization/no-source: {spec: {sourceRef: {name: missing}}}
    failing:
      Kustomization/broken: BuildFailed
      Kustomization/homeless: ReconciliationFailed
      Kustomization/lost: ReconciliationFailed
      Kustomization/unknown-kind: ReconciliationFailed
      Kustomization/no-path: ArtifactFailed
      Kustomization/no-source: ArtifactFailed
---
name: dependencies
about: a dependency on the same source must have applied the same revision
steps:
  - name: a chain, and a dependency that does not exist
    commit:
      db/a.yaml: {ConfigMap/db: {data: {v: "1"}}}
      api/a.yaml: {ConfigMap/api: {data: {v: "1"}}}
      web/a.yaml: {ConfigMap/web: {data: {v: "1"}}}
    apply:
      Kustomization/api: {spec: {dependsOn: [{name: db}]}}
      Kustomization/web: {spec: {dependsOn: [{name: api, namespace: __NS__}]}}
    failing: &waiting {Kustomization/api: DependencyNotReady, Kustomization/web: DependencyNotReady}
  - name: the dependency arrives
    apply: {Kustomization/db: {}}
  - name: the dependency breaks as its dependants change
    commit:
      db/a.yaml: "not: kubernetes"
      web/a.yaml: {ConfigMap/web: {data: {v: "2"}}}
    failing: {<<: *waiting, Kustomization/db: BuildFailed}
  - name: it is repaired
    commit:
      db/a.yaml: {ConfigMap/db: {data: {v: "2"}}}
  - name: it is suspended while ready
    patch: {Kustomization/db: {spec: {suspend: true}}}
  - name: it stays behind the next commit
    commit:
      db/a.yaml: {ConfigMap/db: {data: {v: "3"}}}
      api/a.yaml: {ConfigMap/api: {data: {v: "3"}}}
    failing: *waiting
  - name: it is resumed
    patch: {Kustomization/db: {spec: {suspend: false}}}
---
name: ready-expr
about: readyExpr replaces the check of a dependency
steps:
  - name: one expression is false, and one does not compile
    commit:
      db/a.yaml: {ConfigMap/db: {}}
      app/a.yaml: {ConfigMap/app: {}}
      invalid/a.yaml: {ConfigMap/invalid: {}}
    apply:
      Kustomization/db: {metadata: {labels: {version: "1"}}}
      Kustomization/app:
        metadata: {labels: {version: "2"}}
        spec:
          dependsOn:
            - {name: db, readyExpr: "dep.metadata.labels['version'] == self.metadata.labels['version']"}
      Kustomization/invalid: {spec: {dependsOn: [{name: db, readyExpr: "dep.("}]}}
    failing: {Kustomization/app: DependencyNotReady, Kustomization/invalid: InvalidCELExpression}
  - name: it becomes true
    patch: {Kustomization/db: {metadata: {labels: {version: "2"}}}}
    delete: [Kustomization/invalid]
---
name: nested
about: a unit delivers a unit, and takes it away again
steps:
  - name: the parent creates the child
    commit:
      root/child.yaml: {Kustomization/child: {}, ConfigMap/root: {}}
      child/a.yaml: {ConfigMap/leaf: {}}
    apply: {Kustomization/root: {}}
  - name: the child is pruned with its objects
    commit:
      root/child.yaml: {ConfigMap/root: {}}
---
name: flux-cli
about: Flux's own CLI sees and steers units
steps:
  - name: a unit with a child
    commit:
      app/a.yaml: {ConfigMap/prices: {data: {v: "1"}}, Deployment/web: {}, Kustomization/child: {}}
      child/a.yaml: {ConfigMap/leaf: {}}
    apply: {Kustomization/app: {}}
  - name: looking
    flux:
      get sources git: [repo, "main@sha1:", "True", stored artifact for revision]
      get kustomizations: [app, child, "True", "Applied revision: main@sha1:"]
      get all: [gitrepository/repo, kustomization/app]
      tree kustomization app: [ConfigMap/__NS__/prices, Deployment/__NS__/web, Kustomization/__NS__/child, ConfigMap/__NS__/leaf]
      trace deployment web: [Managed by Flux, ./app, __URL__, "main@sha1:", Last reconciled at]
      events --for Kustomization/app: [ReconciliationSucceeded, Deployment/__NS__/web created, NewArtifact]
  - name: reconciling
    commit:
      child/a.yaml: {ConfigMap/leaf: {data: {v: "2"}}}
    flux:
      reconcile source git repo: [fetched revision main@sha1]
      reconcile kustomization child: [applied revision main@sha1]
      reconcile kustomization app --with-source: [fetched revision, applied revision main@sha1]
  - name: suspending
    flux:
      suspend kustomization app: [kustomization suspended]
      suspend source git repo: [source git suspended]
  - name: resuming
    commit:
      app/a.yaml: {ConfigMap/prices: {data: {v: "2"}}, Deployment/web: {}, Kustomization/child: {}}
    flux:
      resume source git repo: [fetched revision main@sha1]
      resume kustomization app: [applied revision main@sha1]
      reconcile kustomization child: [applied revision main@sha1]
