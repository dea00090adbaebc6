name: settings
about: argocd-cm's tracking, build options, ignore rules, exclusions, and health for a child Application
settings:
  application.resourceTrackingMethod: annotation+label
  application.instanceLabelKey: example.com/instance
  installationID: first-of-two
  kustomize.buildOptions: --load-restrictor LoadRestrictionsNone
  resource.customizations.ignoreDifferences.apps_Deployment: "jsonPointers: [/spec/replicas]"
  resource.exclusions: '[{apiGroups: [""], kinds: [ServiceAccount], clusters: ["*"]}]'
  resource.customizations.health.argoproj.io_Application: |
    local health = obj.status and obj.status.health
    return {status = health and health.status or "Progressing"}
steps:
  - name: the first commit
    commit:
      outside.yaml: {Deployment/web: {spec: {replicas: 1}}}
      app/kustomization.yaml: {resources: [../outside.yaml]}
      excluding/a.yaml: {ConfigMap/included: {}, ServiceAccount/excluded: {}}
      parent/a.yaml:
        Application/child: {spec: {syncPolicy: {retry: null}}}
        ConfigMap/after-child: {metadata: {annotations: {argocd.argoproj.io/sync-wave: "1"}}}
      child/a.yaml: {Deployment/slow: {spec: {template: {metadata: {annotations: {hawser.dev/simulate: hang}}}}}}
    apply: {Application/app: {}, Application/excluding: {}, Application/parent: {}}
    failing:
      Application/excluding: Synced Healthy Succeeded ExcludedResourceWarning
      Application/parent: OutOfSync Progressing Running
      Application/child: Synced Progressing Succeeded
  - name: the child gets well, and an ignored field changes
    patch:
      Deployment/web: {spec: {replicas: 2}}
      Deployment/slow: {spec: {template: {metadata: {annotations: {hawser.dev/simulate: null}}}}}
    failing:
      Application/excluding: Synced Healthy Succeeded ExcludedResourceWarning
      Application/child: OutOfSync Healthy Succeeded
