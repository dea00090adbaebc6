name: helm-ownership
about: an existing object is adopted unless disableTakeOwnership is set
steps:
  - name: the objects are there first
    charts: [{version: 1.0.0}]
    apply:
      ConfigMap/adopting: {data: {own: kept}}
      ConfigMap/refusing: {data: {own: kept}}
      ConfigMap/adopting-late: {data: {key: theirs}}
      HelmRelease/adopting: {}
      HelmRelease/refusing: {spec: {install: {disableTakeOwnership: true}}}
    failing: &failing {HelmRelease/refusing: InstallFailed}
  - name: an upgrade adopts too, over a conflict
    patch: {HelmRelease/adopting: {spec: {values: {extra: [late]}}}}
    failing: *failing
---
name: helm-by-hand
about: what the helm program did to a release is overruled
steps:
  - name: a release with other values is there first
    charts: [{version: 1.0.0}]
    helm: ["install app __CHARTS__/app-1.0.0.tgz --set origin=hand,extra={stray}"]
    apply: {HelmRelease/app: {spec: {values: {origin: git}}}}
  - name: it is upgraded by hand
    helm: [upgrade app __CHARTS__/app-1.0.0.tgz --set origin=hand --force-conflicts]
  - name: it is rolled back by hand
    helm: [rollback app 1 --force-conflicts]
  - name: it is uninstalled by hand
    helm: [uninstall app]
---
name: helm-equal
about: a release with the same chart and values is there first
steps:
  - name: the controller makes one
    charts: [{version: 1.0.0}]
    apply: {HelmRelease/again: {spec: {values: {origin: git}}}}
  - name: it is suspended
    patch: {HelmRelease/again: {spec: {suspend: true}}}
  - name: it is deleted, which leaves the release, and another is made by hand
    delete: [HelmRelease/again]
    helm: [install by-hand __CHARTS__/app-1.0.0.tgz --set origin=git]
  - name: both are taken over
    apply:
      HelmRelease/again: {spec: {values: {origin: git}}}
      HelmRelease/by-hand: {spec: {values: {origin: git}}}
---
name: helm-pending
about: a release that a killed Helm left pending is unlocked
steps:
  - name: the install
    charts: [{version: 1.0.0}]
    apply: {HelmRelease/upgrading: {}}
  - name: it is suspended
    patch: {HelmRelease/upgrading: {spec: {suspend: true}}}
  - name: an install and an upgrade were cut short
    helm:
      - install installing __CHARTS__/app-1.0.0.tgz --set origin=hand
      - upgrade upgrading __CHARTS__/app-1.0.0.tgz --set origin=hand --force-conflicts
    stored:
      Secret/sh.helm.release.v1.installing.v1: pending-install
      Secret/sh.helm.release.v1.upgrading.v1: deployed
      Secret/sh.helm.release.v1.upgrading.v2: pending-upgrade
    apply: {HelmRelease/installing: {}}
    patch: {HelmRelease/upgrading: {spec: {suspend: false}}}
---
name: helm-drift
about: drift is corrected, reported or not looked for, and makes no revision
steps:
  - name: a release for each mode
    charts: [{version: 1.0.0}]
    apply:
      HelmRelease/enabled: {spec: {driftDetection: {mode: enabled}, values: {extra: [gone]}}}
      HelmRelease/warn: {spec: {driftDetection: {mode: warn}, values: {extra: [gone]}}}
      HelmRelease/default: {spec: {values: {extra: [gone]}}}
  - name: objects are edited and deleted
    manager: someone
    patch:
      ConfigMap/enabled: &edit {data: {chart: edited, added: theirs}}
      ConfigMap/warn: *edit
      ConfigMap/default: *edit
    delete: [ConfigMap/enabled-gone, ConfigMap/warn-gone, ConfigMap/default-gone]
  - name: warning turns into correcting
    patch: {HelmRelease/warn: {spec: {driftDetection: {mode: enabled}}}}
---
name: helm-drift-ignore
about: ignore rules and the annotation leave drift alone
steps:
  - name: the install
    charts:
      - version: 1.0.0
        files:
          templates/exempt.yaml: |
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: "{{ .Release.Name }}-exempt", annotations: {helm.toolkit.fluxcd.io/driftDetection: disabled}}
            data: {key: value}
    apply:
      HelmRelease/enabled:
        spec:
          values: {extra: [free, bound], web: {replicas: 0}}
          driftDetection:
            mode: enabled
            ignore:
              - {paths: [/spec/replicas], target: {kind: Deployment}}
              - {paths: [""], target: {name: .*-free}}
      HelmRelease/warn: {spec: {driftDetection: {mode: warn, ignore: [{paths: [/data/chart]}]}}}
  - name: ignored fields and one other are edited
    manager: someone
    patch:
      Deployment/enabled: {spec: {replicas: 1}}
      ConfigMap/enabled-free: &edit {data: {key: edited}}
      ConfigMap/enabled-exempt: *edit
      ConfigMap/enabled-bound: *edit
      ConfigMap/warn: {data: {chart: edited}}
