name: inventory
about: ids, versions and order of the inventory; owner labels and field managers
steps:
  - name: objects of many kinds, in no order
    commit:
      app/a.yaml:
        Service/web: {}
        Deployment/web: {}
        RoleBinding/read:web: {roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "read:web"}}
        Role/read:web: {rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
        ConfigMap/z: {}
        ConfigMap/a.b: {metadata: {labels: {kustomize.toolkit.fluxcd.io/name: someone-else}}}
        ClusterRole/__NS__--system:reader: {}
        Secret/token: {stringData: {a: b, c: d}}
        ServiceAccount/web: {}
    apply: {Kustomization/app: {}}
  - name: objects with colons are pruned, and a Secret loses a key
    commit:
      app/a.yaml:
        Service/web: {}
        Deployment/web: {}
        Secret/token: {stringData: {a: b}}
        ServiceAccount/web: {}
---
name: normalising
about: built-in kinds pass through their Go types
steps:
  - name: quantities, empty values, ports without a protocol, and a status
    commit:
      app/a.yaml:
        Deployment/web:
          metadata: {creationTimestamp: null, annotations: {}}
          spec:
            paused: false
            template:
              spec:
                hostNetwork: false
                volumes: []
                containers:
                  - name: main
                    image: example.com/app:1
                    env: [{name: EMPTY, value: ""}]
                    ports: [{containerPort: 80}]
                    resources: {limits: {cpu: 0.5, memory: 1024Mi}}
          status: {replicas: 7}
        Service/web: {spec: {ports: [{name: a, port: 80}, {name: b, port: 80, protocol: UDP}]}}
        ConfigMap/empty: {data: {}}
    apply: {Kustomization/app: {}}
  - name: nothing changes
    commit: {README.md: text}
  - name: a field that the type does not have
    commit: {app/b.yaml: {ConfigMap/mistyped: {dta: {a: b}}}}
---
name: takeover
about: whose fields are taken over
steps:
  - name: kubectl has applied two objects client-side
    manager: kubectl-client-side-apply
    apply: {ConfigMap/client-side: {}, ConfigMap/merged: {}}
    patch:
      ConfigMap/client-side: &by-hand
        metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}}
        data: {shared: old, extra: by-hand}
      ConfigMap/merged: *by-hand
  - name: and one server-side
    manager: kubectl
    apply: {ConfigMap/server-side: &old {data: {shared: old, extra: by-hand}}}
  - name: a manager named by --override-manager has one
    manager: legacy-tool
    apply: {ConfigMap/overridden: *old}
  - name: an operator has one
    manager: operator
    apply: {ConfigMap/operated: *old}
  - name: a unit adopts them all
    commit:
      app/a.yaml:
        ConfigMap/client-side: &new {data: {shared: new}}
        ConfigMap/server-side: *new
        ConfigMap/overridden: *new
        ConfigMap/operated: *new
        ConfigMap/merged: {<<: *new, metadata: {annotations: {kustomize.toolkit.fluxcd.io/ssa: merge}}}
    apply: {Kustomization/app: {}}
---
name: drift
about: changes to live objects are undone
steps:
  - name: the first commit
    commit:
      app/a.yaml:
        ConfigMap/a: {data: {v: git}}
        ConfigMap/b: {data: {v: git}}
        Deployment/web: {spec: {replicas: 1}}
    apply: {Kustomization/app: {}}
  - name: kubectl changes one field and adds another
    manager: kubectl-edit
    patch:
      ConfigMap/a: {data: {v: edited, extra: edited}}
      Deployment/web: {spec: {replicas: 3}}
  - name: kubectl only adds a field
    manager: kubectl-edit
    patch: {ConfigMap/b: {data: {extra: edited}}}
  - name: an operator changes one field and adds another
    manager: operator
    patch: {ConfigMap/a: {data: {v: operated, kept: operated}}}
  - name: an object is deleted
    delete: [ConfigMap/b]
---
name: ignore
about: spec.ignore leaves fields to others
steps:
  - name: the fields are set at creation
    commit:
      app/a.yaml:
        Deployment/web: {spec: {replicas: 1}}
        Deployment/other: {spec: {replicas: 1}}
        ConfigMap/a: {data: {free: git, fixed: git}}
    apply:
      Kustomization/app:
        spec:
          ignore:
            - {paths: [/spec/replicas], target: {kind: Deployment, name: web}}
            - {paths: [/data/free]}
  - name: an autoscaler changes them
    manager: autoscaler
    patch:
      Deployment/web: {spec: {replicas: 2}}
      Deployment/other: {spec: {replicas: 2}}
      ConfigMap/a: {data: {free: live}}
  - name: a commit changes other fields
    commit:
      app/a.yaml:
        Deployment/web: {spec: {replicas: 1, revisionHistoryLimit: 3}}
        Deployment/other: {spec: {replicas: 1}}
        ConfigMap/a: {data: {free: git, fixed: changed}}
  - name: the rules go
    patch: {Kustomization/app: {spec: {ignore: null}}}
---
name: stages
about: what others need is applied first
steps:
  - name: each object comes before what it needs
    commit:
      app/a.yaml:
        ValidatingWebhookConfiguration/__NS__--hooks: {}
        Widget/gear: {metadata: {namespace: __NS__--new}, spec: {teeth: 3}}
        Pod/urgent: {spec: {priorityClassName: __NS__--high}}
        ConfigMap/inside: {metadata: {namespace: __NS__--new}}
        RoleBinding/reader: {roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}}
        Role/reader: {}
        PriorityClass/__NS__--high: {value: 10}
        ClusterRole/__NS__--reader: {}
        Namespace/__NS__--new: {}
        CustomResourceDefinition/widgets.__NS__.example.com: {}
    apply: {Kustomization/app: {}}
  - name: a later stage fails after an earlier one is applied
    commit:
      app/b.yaml:
        Namespace/__NS__--second: {}
        ConfigMap/fine: {}
        Deployment/refused: {spec: {replicas: -1}}
    failing: {Kustomization/app: ReconciliationFailed}
---
name: force
about: an immutable field changes
steps:
  - name: the first commit
    commit:
      app/a.yaml: {ConfigMap/frozen: {immutable: true, data: {v: "1"}}, Job/migrate: {}}
      marked/a.yaml:
        ConfigMap/annotated: &annotated
          metadata: {annotations: {kustomize.toolkit.fluxcd.io/force: Enabled}}
          immutable: true
          data: {v: "1"}
        Secret/labelled: &labelled
          metadata: {labels: {kustomize.toolkit.fluxcd.io/force: enabled}}
          immutable: true
          stringData: {v: "1"}
    apply: {Kustomization/app: {}, Kustomization/marked: {}}
  - name: only marked objects are made anew
    commit:
      app/a.yaml:
        ConfigMap/frozen: {immutable: true, data: {v: "2"}}
        Job/migrate: {spec: {template: {spec: {containers: [{name: main, image: "example.com/app:2"}]}}}}
      marked/a.yaml:
        ConfigMap/annotated: {<<: *annotated, data: {v: "2"}}
        Secret/labelled: {<<: *labelled, stringData: {v: "2"}}
    failing: {Kustomization/app: ReconciliationFailed}
  - name: spec.force covers all
    patch: {Kustomization/app: {spec: {force: true}}}
---
name: annotations
about: objects that opt out of being applied or pruned
steps:
  - name: the first commit
    commit:
      app/keep.yaml: {ConfigMap/keep: {}}
      app/a.yaml:
        ConfigMap/no-prune: {metadata: {annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}}}
        ConfigMap/no-prune-label: {metadata: {labels: {kustomize.toolkit.fluxcd.io/prune: Disabled}}}
        ConfigMap/no-reconcile: {metadata: {annotations: {kustomize.toolkit.fluxcd.io/reconcile: disabled}}}
        ConfigMap/ignored: {metadata: {labels: {kustomize.toolkit.fluxcd.io/ssa: ignore}}}
      app/b.yaml:
        ConfigMap/once: &once {metadata: {annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}}, data: {v: "1"}}
        ConfigMap/paused: {data: {v: "1"}}
        ConfigMap/ignored-live: {data: {v: "1"}}
    apply: {Kustomization/app: {}}
  - name: live objects opt out
    manager: kubectl-annotate
    patch:
      ConfigMap/paused: {metadata: {annotations: {kustomize.toolkit.fluxcd.io/reconcile: disabled}}}
      ConfigMap/ignored-live: {metadata: {annotations: {kustomize.toolkit.fluxcd.io/ssa: Ignore}}}
  - name: a commit changes them
    commit:
      app/b.yaml:
        ConfigMap/once: {<<: *once, data: {v: "2"}}
        ConfigMap/paused: {data: {v: "2"}}
        ConfigMap/ignored-live: {data: {v: "2"}}
  - name: a commit removes them all
    commit: {app/a.yaml: null, app/b.yaml: null}
---
name: service-account
about: a unit has only the rights of its ServiceAccount
steps:
  - name: it may write ConfigMaps
    commit:
      app/a.yaml: {ConfigMap/a: {}, ConfigMap/b: {}}
      nobody/a.yaml: {ConfigMap/nobody: {}}
    apply:
      ServiceAccount/tenant: {}
      Role/tenant: {rules: [{apiGroups: [""], resources: [configmaps], verbs: ["*"]}]}
      RoleBinding/tenant:
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}
        subjects: [{kind: ServiceAccount, name: tenant, namespace: __NS__}]
      Kustomization/app: {spec: {serviceAccountName: tenant}}
      Kustomization/nobody: {spec: {serviceAccountName: missing}}
    failing: {Kustomization/nobody: ReconciliationFailed}
  - name: it may not write a Service
    commit: {app/b.yaml: {Service/web: {}}}
    delete: [Kustomization/nobody]
    failing: {Kustomization/app: ReconciliationFailed}
  - name: the Service goes
    commit: {app/b.yaml: null}
  - name: it loses the right to delete
    patch:
      Role/tenant: {rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch]}]}
  - name: it may not prune
    commit: {app/a.yaml: {ConfigMap/a: {}}}
    failing: {Kustomization/app: PruneFailed}
