name: health-checks
about: wait and healthChecks
steps:
  - name: all is healthy
    commit:
      all/a.yaml: {Deployment/web: {}, Job/first: {}}
      chosen/a.yaml:
        Deployment/checked: {}
        Deployment/unchecked: {spec: {template: {metadata: {annotations: {hawser.dev/simulate: hang}}}}}
    apply:
      Kustomization/all: {spec: {wait: true}}
      Kustomization/chosen:
        spec: {healthChecks: [{apiVersion: apps/v1, kind: Deployment, name: checked, namespace: __NS__}]}
  - name: a Job fails
    commit:
      all/b.yaml: {Job/second: {spec: {template: {metadata: {annotations: {hawser.dev/simulate: fail}}}}}}
    failing: {Kustomization/all: HealthCheckFailed}
  - name: the Job is removed
    commit: {all/b.yaml: null}
  - name: the checks are removed
    patch: {Kustomization/all: {spec: {wait: false}}, Kustomization/chosen: {spec: {healthChecks: null}}}
---
name: health-timeout
about: a check that never passes
steps:
  - name: a rollout hangs, and a checked object is missing
    commit:
      hanging/a.yaml: {Deployment/web: {spec: {template: {metadata: {annotations: {hawser.dev/simulate: hang}}}}}}
      missing/a.yaml: {ConfigMap/a: {}}
    apply:
      Kustomization/hanging: {spec: {wait: true, timeout: 30s}}
      Kustomization/missing:
        spec:
          timeout: 30s
          healthChecks: [{apiVersion: apps/v1, kind: Deployment, name: absent, namespace: __NS__}]
    failing: {Kustomization/hanging: HealthCheckFailed, Kustomization/missing: HealthCheckFailed}
---
name: health-exprs
about: healthCheckExprs judge a custom kind
steps:
  - name: it is current, and another unit's expression does not compile
    commit:
      app/crd.yaml: {CustomResourceDefinition/widgets.__NS__.example.com: {}}
      app/a.yaml: {Widget/gear: {spec: {state: ready}}}
      invalid/a.yaml: {ConfigMap/invalid: {}}
    apply:
      Kustomization/app:
        spec:
          wait: true
          healthCheckExprs:
            - apiVersion: __NS__.example.com/v1
              kind: Widget
              inProgress: spec.state == 'starting'
              failed: spec.state == 'broken'
              current: spec.state == 'ready'
      Kustomization/invalid:
        spec: {wait: true, healthCheckExprs: [{apiVersion: v1, kind: ConfigMap, current: "data.("}]}
    failing: {Kustomization/invalid: InvalidCELExpression}
  - name: it fails
    commit: {app/a.yaml: {Widget/gear: {spec: {state: broken}}}}
    delete: [Kustomization/invalid]
    failing: {Kustomization/app: HealthCheckFailed}
  - name: it recovers
    commit: {app/a.yaml: {Widget/gear: {spec: {state: ready}}}}
