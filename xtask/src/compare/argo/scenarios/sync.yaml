name: automated
about: selfHeal, allowEmpty and enabled
steps:
  - name: the first commit
    commit:
      plain/a.yaml: {ConfigMap/plain: {data: {v: git}}}
      healing/a.yaml: {ConfigMap/healing: {data: {v: git}}, ConfigMap/deleted: {}}
      disabled/a.yaml: {ConfigMap/disabled: {}}
      plain/README.md: text
      healing/README.md: text
    apply:
      Application/plain: {}
      Application/healing: {spec: {syncPolicy: {automated: {selfHeal: true, allowEmpty: true}}}}
      Application/disabled: {spec: {syncPolicy: {automated: {enabled: false}}}}
    failing: {Application/disabled: OutOfSync Missing}
  - name: objects drift
    patch: {ConfigMap/plain: {data: {v: live}}, ConfigMap/healing: {data: {v: live}}}
    failing: {Application/plain: OutOfSync Healthy Succeeded, Application/disabled: OutOfSync Missing}
  - name: an object is deleted, and one Application is enabled
    delete: [ConfigMap/deleted]
    patch: {Application/disabled: {spec: {syncPolicy: {automated: {enabled: true}}}}}
    failing: {Application/plain: OutOfSync Healthy Succeeded}
  - name: any commit undoes the drift
    commit: {README.md: text}
  - name: the directories are emptied
    commit: {plain/a.yaml: null, healing/a.yaml: null}
    failing: {Application/plain: OutOfSync Healthy Succeeded SyncError}
---
name: operation
about: each field of a sync by hand
steps:
  - name: nothing syncs by itself
    commit:
      app/a.yaml: {ConfigMap/a: {data: {v: "1"}}, ConfigMap/b: {}}
      app/old.yaml: {ConfigMap/old: {}}
    apply: {Application/app: {spec: {syncPolicy: null}}}
    failing: {Application/app: OutOfSync Missing}
  - name: a dry run
    patch: {Application/app: {operation: {sync: {dryRun: true}}}}
    failing: {Application/app: OutOfSync Missing Succeeded}
  - name: one resource
    patch: {Application/app: {operation: {sync: {resources: [{kind: ConfigMap, name: b}]}}}}
    failing: {Application/app: OutOfSync Healthy Succeeded}
  - name: all, with a name and a reason
    patch: {Application/app: {operation: {sync: {}, initiatedBy: {username: tess}, info: [{name: reason, value: release}]}}}
  - name: a commit, and a sync without prune
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: "2"}}, ConfigMap/b: {}}, app/old.yaml: null}
    patch: {Application/app: {operation: {sync: {}}}}
    failing: {Application/app: OutOfSync Healthy Succeeded}
  - name: with prune
    patch: {Application/app: {operation: {sync: {prune: true}}}}
  - name: an earlier revision
    patch: {Application/app: {operation: {sync: {revision: __COMMIT_1__}}}}
    failing: {Application/app: OutOfSync Healthy Succeeded}
---
name: operation-inputs
about: a sync by hand with its own source, options or manifests
steps:
  - name: another source, and an option
    commit: {app/a.yaml: {ConfigMap/a: {}}, other/a.yaml: {ConfigMap/other: {metadata: {namespace: null}}}}
    apply:
      Application/source:
        spec: {syncPolicy: null, source: {path: app}, destination: {namespace: __NS__--new}}
        operation:
          sync: {revision: main, source: {repoURL: __URL__, path: other, targetRevision: main}, syncOptions: [CreateNamespace=true]}
      Application/manifests:
        spec: {syncPolicy: null, source: {path: other}}
        operation: {sync: {manifests: ['{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "local"}}']}}
    failing: {Application/source: OutOfSync Healthy Succeeded}
---
name: history
about: the history's limit, and changes of the spec
steps:
  - name: the first commit
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: "1"}}}, other/a.yaml: {ConfigMap/other: {metadata: {namespace: null}}}}
    apply: {Application/app: {spec: {revisionHistoryLimit: 2}}}
  - name: a second commit
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: "2"}}}}
  - name: the path changes
    patch: {Application/app: {spec: {source: {path: other}}}}
  - name: the destination changes
    apply: {Namespace/__NS__--new: {}}
    patch: {Application/app: {spec: {destination: {namespace: __NS__--new}}}}
    failing: {Application/app: OutOfSync Healthy Succeeded}
---
name: errors
about: the conditions of an Application that cannot be compared
steps:
  - name: each has its own fault
    commit:
      app/a.yaml: {ConfigMap/a: {}}
      malformed/a.yaml: "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: [\n"
      repeated/a.yaml: {ConfigMap/repeated: {data: {from: a}}}
      repeated/b.yaml: {ConfigMap/repeated: {data: {from: b}}}
    apply:
      Application/app: {}
      Application/no-path: {}
      Application/malformed: {}
      Application/repeated: {}
      Application/no-branch: {spec: {source: {targetRevision: missing}}}
      Application/no-plugin: {spec: {source: {path: repeated, plugin: {name: missing}}}}
      Application/no-project: {spec: {project: missing}}
      Application/no-cluster: {spec: {destination: {server: null, name: missing}}}
    failing: &faults
      Application/no-path: Unknown Healthy ComparisonError
      Application/malformed: Unknown Healthy ComparisonError
      Application/repeated: Synced Healthy Succeeded RepeatedResourceWarning
      Application/no-branch: Unknown Healthy ComparisonError
      Application/no-plugin: Unknown Healthy ComparisonError
      Application/no-project: Unknown Unknown InvalidSpecError
      Application/no-cluster: Unknown Unknown InvalidSpecError
  - name: one is mended, and one loses its directory
    commit: {app/a.yaml: null, malformed/a.yaml: {ConfigMap/mended: {}}}
    failing:
      <<: *faults
      Application/malformed: Synced Healthy Succeeded
      Application/app: Unknown Healthy Succeeded ComparisonError
---
name: health
about: the verdict on each core kind, and the worst of them
steps:
  - name: one Application for each verdict
    commit:
      healthy/a.yaml:
        Deployment/web: {}
        StatefulSet/store: {}
        DaemonSet/agent: {}
        Job/done: {}
        Pod/running: {}
        Service/web: {}
        PersistentVolumeClaim/data: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
        CronJob/yearly:
          spec:
            schedule: 0 0 29 2 *
            jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "example.com/app:1"}]}}}}
      progressing/a.yaml:
        Deployment/hanging: {spec: {template: {metadata: {annotations: {hawser.dev/simulate: hang}}}}}
        StatefulSet/hanging: {spec: {template: {metadata: {annotations: {hawser.dev/simulate: hang}}}}}
        Job/also-suspended: {spec: {suspend: true}}
      suspended/a.yaml: {Deployment/paused: {spec: {paused: true}}, Job/suspended: {spec: {suspend: true}}}
      degraded/a.yaml:
        Job/failed: {spec: {template: {metadata: {annotations: {hawser.dev/simulate: fail}}}}}
        Pod/crashing: {metadata: {annotations: {hawser.dev/simulate: fail}}}
        Pod/no-image: {metadata: {annotations: {hawser.dev/simulate: missing-image}}}
        Deployment/late: {spec: {progressDeadlineSeconds: 1, template: {metadata: {annotations: {hawser.dev/simulate: hang}}}}}
      unchecked/a.yaml:
        Job/unchecked:
          metadata: {annotations: {argocd.argoproj.io/ignore-healthcheck: "true"}}
          spec: {template: {metadata: {annotations: {hawser.dev/simulate: fail}}}}
    apply:
      Application/healthy: {}
      Application/progressing: {}
      Application/suspended: {}
      Application/degraded: {}
      Application/unchecked: {}
    failing: &verdicts
      Application/progressing: Synced Progressing Succeeded
      Application/suspended: Synced Suspended Succeeded
      Application/degraded: Synced Degraded Succeeded
  - name: a Deployment is deleted
    delete: [Deployment/web]
    failing: {<<: *verdicts, Application/healthy: OutOfSync Healthy Succeeded}
---
name: summary
about: the images of pods, and the addresses of an Ingress
steps:
  - name: the first commit
    commit:
      app/a.yaml:
        Deployment/web: {}
        Deployment/idle: {spec: {replicas: 0, template: {spec: {containers: [{name: main, image: "example.com/idle:1"}]}}}}
        Service/web: {}
        Ingress/web:
          spec:
            tls: [{hosts: [shop.example.com]}]
            rules:
              - host: shop.example.com
                http: {paths: [{path: /cart, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
    apply: {Application/app: {}}
    failing: {Application/app: Synced Progressing Succeeded}
