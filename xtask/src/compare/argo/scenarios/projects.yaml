name: project-limits
about: sources, destinations and kinds
steps:
  - name: one Application for each limit
    commit:
      app/a.yaml: {ConfigMap/a: {}}
      global/a.yaml: {ClusterRole/__NS__--role: {}, ConfigMap/beside-role: {}}
      denied-kind/a.yaml: {Secret/denied: {}, ConfigMap/beside-secret: {}}
      straying/a.yaml: {ConfigMap/__NS__--denied/straying: {}}
      source/a.yaml: {ConfigMap/source: {}}
    apply:
      Namespace/__NS__--denied: {}
      AppProject/team:
        spec:
          sourceRepos: [__GIT__/*]
          destinations: [{server: "*", namespace: __NS__*}, {server: "*", namespace: "!*--denied"}]
          namespaceResourceBlacklist: [{group: "", kind: Secret}]
      AppProject/closed: {spec: {sourceRepos: ["*", "!__URL__"]}}
      Application/app: {spec: {project: __NS__--team}}
      Application/global: {spec: {project: __NS__--team}}
      Application/denied-kind: {spec: {project: __NS__--team}}
      Application/straying: {spec: {project: __NS__--team}}
      Application/destination: {spec: {project: __NS__--team, source: {path: app}, destination: {namespace: __NS__--denied}}}
      # Argo CD may start a sync before it has cleared the error, and then fails it for good.
      Application/source: {spec: {project: __NS__--closed, syncPolicy: null}}
      Application/__NS__/stranger: {spec: {project: __NS__--team, source: {path: app}}}
    failing: &refused
      Application/global: OutOfSync Missing Failed SyncError
      Application/denied-kind: OutOfSync Missing Failed SyncError
      Application/straying: OutOfSync Missing Failed SyncError
      Application/destination: Unknown Unknown InvalidSpecError
      Application/source: Unknown Unknown InvalidSpecError
      Application/__NS__/stranger: Unknown Unknown UnknownError
  - name: a project opens
    patch: {AppProject/closed: {spec: {sourceRepos: ["*"]}}}
    failing: {<<: *refused, Application/source: OutOfSync Missing}
---
name: windows
about: sync windows, for automated syncs and those by hand
steps:
  - name: one Application for each sort of window
    commit:
      denied/a.yaml: {ConfigMap/denied: {}}
      by-hand/a.yaml: {ConfigMap/by-hand: {}}
      allowed/a.yaml: {ConfigMap/allowed: {}}
      outside/a.yaml: {ConfigMap/outside: {}}
    apply:
      AppProject/team:
        spec:
          syncWindows:
            - {kind: deny, schedule: "* * * * *", duration: 1h, applications: ["*--denied"]}
            - {kind: deny, schedule: "* * * * *", duration: 1h, applications: ["*--by-hand"], manualSync: true}
            - {kind: allow, schedule: "* * * * *", duration: 1h, applications: ["*--allowed"]}
            - {kind: allow, schedule: 0 0 29 2 *, duration: 1m, applications: ["*--outside"]}
      Application/denied: {spec: {project: __NS__--team}}
      Application/by-hand: {spec: {project: __NS__--team}}
      Application/allowed: {spec: {project: __NS__--team}}
      Application/outside: {spec: {project: __NS__--team}}
    failing:
      Application/denied: OutOfSync Missing
      Application/by-hand: OutOfSync Missing
      Application/outside: OutOfSync Missing
  - name: syncs by hand
    patch:
      Application/denied: {operation: {sync: {}}}
      Application/by-hand: {operation: {sync: {}}}
    failing: {Application/denied: OutOfSync Missing Running, Application/outside: OutOfSync Missing}
  - name: the windows are removed
    patch: {AppProject/team: {spec: {syncWindows: null}}}
