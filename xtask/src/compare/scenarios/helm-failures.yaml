name: helm-failed-install
about: a failed install is left, uninstalled or tried again
steps:
  - name: each fails in its own way
    charts: [{version: 1.0.0}]
    apply:
      HelmRelease/left: {spec: {values: {invalid: true}}}
      HelmRelease/retried: {spec: {values: {invalid: true}, install: {remediation: {retries: 2}}}}
      HelmRelease/removed: {spec: {values: {invalid: true}, install: {remediation: {remediateLastFailure: true}}}}
      HelmRelease/hook: {spec: {values: {hook: fail}}}
      HelmRelease/unready: {spec: {timeout: 10s, values: {web: {replicas: 1, simulate: hang}}}}
      HelmRelease/not-waiting: {spec: {install: {disableWait: true}, values: {web: {replicas: 1, simulate: hang}}}}
      HelmRelease/unrenderable: {spec: {values: {unrenderable: true}}}
    failing:
      HelmRelease/left: InstallFailed
      HelmRelease/retried: InstallFailed
      HelmRelease/removed: InstallFailed
      HelmRelease/hook: InstallFailed
      HelmRelease/unready: InstallFailed
      HelmRelease/unrenderable: InstallFailed
  - name: new values start afresh
    patch:
      HelmRelease/left: {spec: {values: {invalid: false}}}
      HelmRelease/retried: {spec: {values: {invalid: false}}}
      HelmRelease/removed: {spec: {values: {invalid: false}}}
      HelmRelease/hook: {spec: {values: {hook: ok}}}
      HelmRelease/unrenderable: {spec: {values: {unrenderable: false}}}
    delete: [HelmRelease/unready]
---
name: helm-failed-upgrade
about: a failed upgrade is left, rolled back, uninstalled or tried again
steps:
  - name: the install
    charts: [{version: 1.0.0}]
    apply:
      HelmRelease/left: {}
      HelmRelease/rolled-back: {spec: {upgrade: {remediation: {retries: 1}}}}
      HelmRelease/last-stays: {spec: {upgrade: {remediation: {retries: 1, remediateLastFailure: false}}}}
      HelmRelease/reinstalled: {spec: {upgrade: {remediation: {retries: 1, strategy: uninstall}}}}
      HelmRelease/patient: {spec: {upgrade: {strategy: {name: RetryOnFailure, retryInterval: 1h}}}}
      HelmRelease/cleaned: {spec: {upgrade: {cleanupOnFail: true}}}
  - name: the upgrades fail
    patch:
      HelmRelease/left: &break {spec: {values: {invalid: true, extra: [new]}}}
      HelmRelease/rolled-back: *break
      HelmRelease/last-stays: *break
      HelmRelease/reinstalled: *break
      HelmRelease/patient: *break
      HelmRelease/cleaned: *break
    failing:
      HelmRelease/left: UpgradeFailed
      HelmRelease/rolled-back: RollbackSucceeded
      HelmRelease/last-stays: UpgradeFailed
      HelmRelease/reinstalled: InstallFailed
      HelmRelease/patient: UpgradeFailed
      HelmRelease/cleaned: UpgradeFailed
  - name: the old values return
    patch:
      HelmRelease/left: &revert {spec: {values: null}}
      HelmRelease/rolled-back: *revert
      HelmRelease/last-stays: *revert
      HelmRelease/reinstalled: *revert
      HelmRelease/patient: *revert
      HelmRelease/cleaned: *revert
---
name: helm-force-reset
about: a release that is out of retries moves only when it is forced or reset
steps:
  - name: the install
    charts: [{version: 1.0.0}]
    apply: {HelmRelease/forced: {}, HelmRelease/reset: {}}
  - name: the upgrades fail
    patch:
      HelmRelease/forced: {spec: {values: {invalid: true}}}
      HelmRelease/reset: {spec: {values: {invalid: true}}}
    failing: &failing {HelmRelease/forced: UpgradeFailed, HelmRelease/reset: UpgradeFailed}
  - name: a plain request changes nothing
    patch:
      HelmRelease/forced: {metadata: {annotations: {reconcile.fluxcd.io/requestedAt: plain}}}
    failing: *failing
  - name: a force counts on, and a reset counts anew
    patch:
      HelmRelease/forced:
        metadata: {annotations: {reconcile.fluxcd.io/requestedAt: now, reconcile.fluxcd.io/forceAt: now}}
      HelmRelease/reset:
        metadata: {annotations: {reconcile.fluxcd.io/requestedAt: now, reconcile.fluxcd.io/resetAt: now}}
    failing: *failing
---
name: helm-tests
about: tests run once for each revision, and a failed one fails the release
steps:
  - name: the install
    charts: [{version: 1.0.0}]
    apply:
      HelmRelease/passing: {spec: {test: {enable: true}, values: {test: ok}, upgrade: {remediation: {remediateLastFailure: true}}}}
      HelmRelease/failing: {spec: {test: {enable: true}, values: {test: fail}}}
      HelmRelease/forgiven: {spec: {test: {enable: true, ignoreFailures: true}, values: {test: fail}}}
      HelmRelease/filtered:
        spec: {test: {enable: true, filters: [{name: filtered-check, exclude: true}]}, values: {test: fail}}
      HelmRelease/without: {spec: {test: {enable: true}}}
      HelmRelease/late: {spec: {values: {test: ok}}}
    failing: {HelmRelease/failing: TestFailed}
  - name: tests are turned on and off, and an upgrade fails its test
    patch:
      HelmRelease/late: {spec: {test: {enable: true}}}
      HelmRelease/without: {spec: {test: {enable: false}}}
      HelmRelease/passing: {spec: {values: {test: fail}}}
    failing: {HelmRelease/failing: TestFailed, HelmRelease/passing: RollbackSucceeded}
