name: prune
about: what leaves Git is deleted, if it is still ours
steps:
  - name: the first commit
    commit:
      app/keep.yaml: {ConfigMap/keep: {}}
      app/a.yaml: {ConfigMap/gone: {}, Deployment/gone: {}}
      app/b.yaml: {ConfigMap/relabelled: {}, ConfigMap/already-gone: {}}
      off/a.yaml: {ConfigMap/left: {}}
      off/keep.yaml: {ConfigMap/kept: {}}
    apply: {Kustomization/app: {}, Kustomization/off: {spec: {prune: false}}}
  - name: files are removed
    commit: {app/a.yaml: null, off/a.yaml: null}
  - name: the unit is suspended
    patch: {Kustomization/app: {spec: {suspend: true}}}
  - name: one object gets another owner, and one is deleted
    commit: {app/b.yaml: null}
    patch: {ConfigMap/relabelled: {metadata: {labels: {kustomize.toolkit.fluxcd.io/name: other}}}}
    delete: [ConfigMap/already-gone]
  - name: the unit is resumed
    patch: {Kustomization/app: {spec: {suspend: false}}}
---
name: move
about: an object moves to a unit that applies first
steps:
  - name: the first commit
    commit:
      old/keep.yaml: {ConfigMap/old: {}}
      old/moving.yaml: {ConfigMap/moving: {}}
      new/keep.yaml: {ConfigMap/new: {}}
    apply: {Kustomization/new: {}, Kustomization/old: {spec: {dependsOn: [{name: new}]}}}
  - name: the file moves
    commit: {old/moving.yaml: null, new/moving.yaml: {ConfigMap/moving: {}}}
---
name: deletion-policy
about: what goes with a unit
steps:
  - name: a unit for each policy
    commit:
      app/a.yaml:
        ConfigMap/plain: {}
        ConfigMap/protected: {metadata: {annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}}}
    apply:
      Kustomization/default: {spec: {path: app, namePrefix: default-}}
      Kustomization/mirror: {spec: {path: app, namePrefix: mirror-, prune: false, deletionPolicy: MirrorPrune}}
      Kustomization/delete: {spec: {path: app, namePrefix: delete-, prune: false, deletionPolicy: Delete}}
      Kustomization/wait: {spec: {path: app, namePrefix: wait-, deletionPolicy: WaitForTermination}}
      Kustomization/orphan: {spec: {path: app, namePrefix: orphan-, deletionPolicy: Orphan}}
      Kustomization/suspended: {spec: {path: app, namePrefix: suspended-}}
  - name: one is suspended
    patch: {Kustomization/suspended: {spec: {suspend: true}}}
  - name: all are deleted
    delete:
      - Kustomization/default
      - Kustomization/mirror
      - Kustomization/delete
      - Kustomization/wait
      - Kustomization/orphan
      - Kustomization/suspended
