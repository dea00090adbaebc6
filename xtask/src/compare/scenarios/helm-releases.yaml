name: helm-names
about: the names of releases, their Secrets and their charts
steps:
  - name: a release for each rule
    charts: [{version: 1.0.0}]
    apply:
      Namespace/__NS__--target: {}
      Namespace/__NS__--storage: {}
      HelmRelease/plain: {}
      HelmRelease/named: {spec: {releaseName: chosen, targetNamespace: __NS__--target}}
      HelmRelease/targeted: {spec: {targetNamespace: __NS__--target}}
      HelmRelease/stored: {spec: {storageNamespace: __NS__--storage}}
      HelmRelease/creating: {spec: {targetNamespace: __NS__--new, install: {createNamespace: true}}}
      HelmRelease/a-name-that-is-too-long-with-its-target-namespace: {spec: {targetNamespace: __NS__--target}}
      HelmRelease/described:
        spec:
          chart:
            metadata: {labels: {team: shop}, annotations: {note: text}}
            spec: {version: 1.x, interval: 1h}
---
name: helm-upgrades
about: what makes a new revision, and what does not
steps:
  - name: the install
    charts: [{version: 1.0.0}]
    apply:
      HelmRelease/app: {spec: {chart: {spec: {version: 1.x}}, values: {extra: [a, b], web: {replicas: 1}}}}
  - name: a new chart version, and one outside the range
    charts: [{version: 1.1.0}, {version: 2.0.0}]
  - name: new values drop an object
    patch: {HelmRelease/app: {spec: {values: {extra: [a]}}}}
  - name: a new generation with the same result
    patch: {HelmRelease/app: {spec: {interval: 11m}}}
  - name: another range
    patch: {HelmRelease/app: {spec: {chart: {spec: {version: 2.x}}}}}
  - name: it is forced
    patch:
      HelmRelease/app:
        metadata: {annotations: {reconcile.fluxcd.io/requestedAt: now, reconcile.fluxcd.io/forceAt: now}}
  - name: a force that does not match the request is ignored
    patch:
      HelmRelease/app:
        metadata: {annotations: {reconcile.fluxcd.io/requestedAt: later, reconcile.fluxcd.io/forceAt: other}}
---
name: helm-history
about: five revisions are kept unless maxHistory says otherwise
steps:
  - name: the install
    charts: [{version: 1.0.0}]
    apply: {HelmRelease/default: {}, HelmRelease/short: {spec: {maxHistory: 2}}}
  - {name: revision 2, charts: [{version: 2.0.0}]}
  - {name: revision 3, charts: [{version: 3.0.0}]}
  - {name: revision 4, charts: [{version: 4.0.0}]}
  - {name: revision 5, charts: [{version: 5.0.0}]}
  - {name: revision 6, charts: [{version: 6.0.0}]}
---
name: helm-post-render
about: post-renderers and common metadata reach objects and hooks, and their change upgrades
steps:
  - name: the install
    charts: [{version: 1.0.0}]
    apply:
      HelmRelease/app: {spec: {values: {hook: ok}}}
      HelmRelease/no-hooks: {spec: {values: {hook: ok}, install: {disableHooks: true}}}
      HelmRelease/raw-hooks: {spec: {values: {hook: ok}, postRenderStrategy: nohooks}}
  - name: post-renderers are added
    patch:
      HelmRelease/app:
        spec:
          postRenderers:
            - kustomize:
                images: [{name: example.com/app, newTag: "2"}]
                patches:
                  - target: {kind: ConfigMap}
                    patch: '[{"op": "add", "path": "/data/patched", "value": "first"}]'
            - kustomize:
                patches:
                  - patch: |
                      apiVersion: v1
                      kind: ConfigMap
                      metadata: {name: app, labels: {helm.toolkit.fluxcd.io/name: overruled}}
                      data: {patched: second}
  - name: common metadata is added
    patch: {HelmRelease/app: {spec: {commonMetadata: {labels: {team: shop}, annotations: {note: text}}}}}
  - name: both are removed
    patch: {HelmRelease/app: {spec: {commonMetadata: null, postRenderers: null}}}
---
name: helm-crds
about: CRDs are created on install, skipped on upgrade and never deleted
steps:
  - name: an install that skips them
    charts:
      - version: 1.0.0
        files:
          crds/widget.yaml: {CustomResourceDefinition/widgets.__NS__.example.com: {spec: {names: {shortNames: [one]}}}}
    apply: {HelmRelease/skipping: {spec: {install: {crds: Skip}, chart: {spec: {version: 1.x}}}}}
  - name: a default install
    apply: {HelmRelease/app: {}}
  - name: a default upgrade
    charts:
      - version: 2.0.0
        files:
          crds/widget.yaml: {CustomResourceDefinition/widgets.__NS__.example.com: {spec: {names: {shortNames: [two]}}}}
  - name: an upgrade that only creates
    patch: {HelmRelease/app: {spec: {upgrade: {crds: Create}, values: {v: 1}}}}
  - name: an upgrade that replaces
    patch: {HelmRelease/app: {spec: {upgrade: {crds: CreateReplace}, values: {v: 2}}}}
  - name: the release is deleted
    delete: [HelmRelease/app]
---
name: helm-apply-method
about: an install applies server-side, and an upgrade as the release did before
steps:
  - name: one release applies client-side
    charts: [{version: 1.0.0}]
    apply: {HelmRelease/server: {}, HelmRelease/client: {spec: {install: {serverSideApply: false}}}}
  - name: both are upgraded
    charts: [{version: 2.0.0}]
  - name: it changes over
    patch: {HelmRelease/client: {spec: {upgrade: {serverSideApply: enabled}, values: {v: 1}}}}
---
name: helm-traps
about: a new release name, namespace or chart name uninstalls first
steps:
  - name: the install
    charts: [{version: 1.0.0}, {name: other, version: 1.0.0}]
    apply:
      Namespace/__NS__--away: {}
      HelmRelease/renamed: {}
      HelmRelease/retargeted: {spec: {releaseName: retargeted}}
      HelmRelease/restored: {}
      HelmRelease/recharted: {}
      HelmRelease/in-place: {spec: {upgrade: {chartNameChangeStrategy: InPlaceUpdate}}}
  - name: each changes
    patch:
      HelmRelease/renamed: {spec: {releaseName: new-name}}
      HelmRelease/retargeted: {spec: {targetNamespace: __NS__--away}}
      HelmRelease/restored: {spec: {storageNamespace: __NS__--away}}
      HelmRelease/recharted: {spec: {chart: {spec: {chart: other}}}}
      HelmRelease/in-place: {spec: {chart: {spec: {chart: other}}}}
---
name: helm-deletion
about: a deleted release is uninstalled, unless it is suspended
steps:
  - name: the install
    charts:
      - version: 1.0.0
        files:
          templates/kept.yaml: |
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: "{{ .Release.Name }}-kept", annotations: {helm.sh/resource-policy: keep}}
    apply:
      HelmRelease/plain: {}
      HelmRelease/with-history: {spec: {uninstall: {keepHistory: true}}}
      HelmRelease/suspended: {}
      HelmRelease/resumed: {}
  - name: two are suspended as their values change
    patch:
      HelmRelease/suspended: {spec: {suspend: true, values: {v: 1}}}
      HelmRelease/resumed: {spec: {suspend: true, values: {v: 1}}}
  - name: one is resumed, and the others are deleted
    patch: {HelmRelease/resumed: {spec: {suspend: false}}}
    delete: [HelmRelease/plain, HelmRelease/with-history, HelmRelease/suspended]
---
name: helm-dependencies
about: a release waits for the releases that it depends on
steps:
  - name: a chain whose first link does not exist
    charts: [{version: 1.0.0}]
    apply:
      HelmRelease/api: {spec: {dependsOn: [{name: db}]}}
      HelmRelease/web: {spec: {dependsOn: [{name: api, namespace: __NS__}]}}
      HelmRelease/picky: {spec: {dependsOn: [{name: db, readyExpr: "sets.contains(dep.spec.values.extra, ['b'])"}]}}
    failing:
      HelmRelease/api: DependencyNotReady
      HelmRelease/web: DependencyNotReady
      HelmRelease/picky: DependencyNotReady
  - name: it arrives
    apply: {HelmRelease/db: {spec: {values: {extra: [a]}}}}
    failing: {HelmRelease/picky: DependencyNotReady}
  - name: the expression becomes true
    patch: {HelmRelease/db: {spec: {values: {extra: [a, b]}}}}
---
name: helm-flux-cli
about: Flux's own CLI sees and steers releases
steps:
  - name: a unit delivers a release
    charts: [{version: 1.0.0}]
    commit:
      root/a.yaml: {HelmRelease/app: {spec: {values: {web: {replicas: 0}}}}}
    apply: {Kustomization/root: {}}
  - name: looking
    flux:
      get sources helm: [charts, "sha256:", "True", stored artifact]
      get sources chart: [__NS__-app, 1.0.0, "True", "pulled 'app' chart with version '1.0.0'"]
      get helmreleases: [app, 1.0.0, "True", Helm install succeeded for release __NS__/app.v1 with chart app@1.0.0]
      tree kustomization root: [HelmRelease/__NS__/app, ConfigMap/__NS__/app, Deployment/__NS__/app]
      trace deployment app: [Managed by Flux, HelmRelease, __NS__-app, __CHARTS__, 1.0.0, Last reconciled at]
      events --for HelmRelease/app: [InstallSucceeded]
  - name: reconciling
    flux:
      reconcile helmrelease app: [applied revision 1.0.0]
      reconcile helmrelease app --with-source: [fetched revision 1.0.0, applied revision 1.0.0]
      reconcile helmrelease app --force --reset: [applied revision 1.0.0]
      get helmrelease app: [Helm upgrade succeeded for release __NS__/app.v2]
  - name: suspending
    flux:
      suspend helmrelease app: [helmrelease suspended]
  - name: resuming
    charts: [{version: 2.0.0}]
    flux:
      reconcile source helm charts: ["fetched revision sha256:"]
      reconcile source chart __NS__-app: [fetched revision 2.0.0]
      resume helmrelease app: [applied revision 2.0.0]
