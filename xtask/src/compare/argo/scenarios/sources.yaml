name: directory
about: which files count, and Jsonnet
steps:
  - name: one Application for each option
    commit:
      flat/a.yaml: {ConfigMap/flat-yaml: {}}
      flat/b.yml: {ConfigMap/flat-yml: {}}
      flat/c.json: '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "flat-json"}}'
      flat/d.txt: {ConfigMap/flat-txt: {}}
      flat/e.yaml: "# +argocd:skip-file-rendering\nnot: [a manifest\n"
      flat/list.yaml: {apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: flat-item}}]}
      flat/values.yaml: {replicas: 1}
      flat/deep/a.yaml: {ConfigMap/flat-deep: {}}
      deep/a.yaml: {ConfigMap/deep-top: {}}
      deep/x/y/a.yaml: {ConfigMap/deep-nested: {}}
      deep/x/a.yml: {ConfigMap/deep-not-included: {}}
      deep/tests/a.yaml: {ConfigMap/deep-excluded: {}}
      vendor/map.libsonnet: "function(name, data) {apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: name}, data: data}"
      jsonnet/main.jsonnet: |
        local map = import 'map.libsonnet';
        function(count) [map('jsonnet-%d' % i, {app: std.extVar('app')}) for i in std.range(1, count)]
    apply:
      Application/flat: {}
      Application/deep: {spec: {source: {directory: {recurse: true, include: "*.yaml", exclude: "{tests/*,other/*}"}}}}
      Application/jsonnet:
        spec:
          source:
            directory:
              jsonnet:
                libs: [vendor]
                extVars: [{name: app, value: $ARGOCD_APP_NAME}]
                tlas: [{name: count, value: 1 + 1, code: true}]
---
name: kustomize
about: the options, the override files and the root-only restriction
steps:
  - name: one Application for each
    commit:
      base/kustomization.yaml: {resources: [a.yaml], configMapGenerator: [{name: generated, literals: [a=1]}]}
      base/a.yaml: {Deployment/web: {metadata: {namespace: null}}, Service/web: {metadata: {namespace: null}}}
      component/kustomization.yaml: {apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: [a.yaml]}
      component/a.yaml: {ConfigMap/component: {}}
      overridden/kustomization.yaml: {resources: [../base]}
      overridden/.argocd-source.yaml: {kustomize: {namePrefix: general-, nameSuffix: -general}}
      overridden/.argocd-source-__NS__--overridden.yaml: {kustomize: {namePrefix: own-}}
      restricted/kustomization.yaml: {resources: [../component/a.yaml]}
    apply:
      Application/options:
        spec:
          source:
            path: base
            kustomize:
              namePrefix: pre-
              nameSuffix: -post
              namespace: __NS__
              images: [example.com/app=example.com/other:2]
              replicas: [{name: web, count: 2}]
              commonLabels: {team: a}
              commonAnnotations: {app: "${ARGOCD_APP_NAME}"}
              commonAnnotationsEnvsubst: true
              components: [../component, ../missing]
              ignoreMissingComponents: true
              patches: [{target: {kind: Service}, patch: '[{"op": "replace", "path": "/spec/ports/0/port", "value": 81}]'}]
      Application/labels:
        spec: {source: {path: base, kustomize: {commonLabels: {team: b}, labelWithoutSelector: true, labelIncludeTemplates: true}}}
      Application/overridden: {}
      Application/restricted: {}
    failing: {Application/restricted: Unknown Healthy ComparisonError}
---
name: revisions
about: each kind of targetRevision
steps:
  - name: a first release
    commit: {app/kustomization.yaml: {resources: [a.yaml]}, app/a.yaml: {ConfigMap/a: {data: {v: "1.0"}}}}
    git: [tag v1.0.0, branch stable]
  - name: a second release, and an Application for each
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: "1.1"}}}}
    git: [tag --message annotated v1.1.0]
    apply:
      Application/none: {spec: {source: {path: app, targetRevision: null, kustomize: {namePrefix: none-}}}}
      Application/branch: {spec: {source: {path: app, targetRevision: stable, kustomize: {namePrefix: branch-}}}}
      Application/annotated: {spec: {source: {path: app, targetRevision: v1.1.0, kustomize: {namePrefix: annotated-}}}}
      Application/range: {spec: {source: {path: app, targetRevision: 1.*, kustomize: {namePrefix: range-}}}}
      Application/commit: {spec: {source: {path: app, targetRevision: __COMMIT_1__, kustomize: {namePrefix: commit-}}}}
  - name: a third release
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: "1.10"}}}}
    git: [tag v1.10.0]
---
name: helm-values
about: the release's name, and the precedence of values
steps:
  - name: a chart in Git, and an Application for each rule
    charts:
      - version: 1.0.0
        path: chart
        files:
          first.yaml: {origin: first, map: {a: first, b: first}}
          text.txt: "from a file\n"
    commit: {values/second.yaml: {origin: second, map: {b: second}}}
    apply:
      Application/plain: {spec: {source: {path: chart}}}
      Application/layered:
        spec:
          source:
            path: chart
            helm:
              releaseName: layered
              valueFiles: [first.yaml, ../values/second.yaml, missing.yaml]
              ignoreMissingValueFiles: true
              values: "replaced: outright"
              valuesObject: {map: {c: object}, number: 1}
              parameters:
                - {name: number, value: "2"}
                - {name: text, value: "3", forceString: true}
                - {name: commas, value: "a,b"}
                - {name: app, value: $ARGOCD_APP_NAME}
              fileParameters: [{name: file, path: text.txt}]
      Application/inline: {spec: {source: {path: chart, helm: {releaseName: inline, values: "origin: inline", valueFiles: [/values/second.yaml]}}}}
      Application/no-file: {spec: {source: {path: chart, helm: {valueFiles: [missing.yaml]}}}}
      Application/unrenderable: {spec: {source: {path: chart, helm: {valuesObject: {unrenderable: true}}}}}
    failing:
      Application/no-file: Unknown Healthy ComparisonError
      Application/unrenderable: Unknown Healthy ComparisonError
---
name: helm-template
about: no release and no lookup, the cluster's capabilities, crds/ and Helm's hooks
steps:
  - name: the first version
    charts:
      - version: 1.0.0
        files: &files
          crds/widgets.yaml: {CustomResourceDefinition/widgets.__NS__.example.com: {}}
          templates/facts.yaml: |
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: {{ .Release.Name }}-facts}
            data:
              release: {{ .Release.Namespace }} {{ .Release.IsInstall }} {{ .Release.Revision }}
              kube: {{ .Capabilities.KubeVersion.Version }}
              kind: "{{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }}"
              given: "{{ .Capabilities.APIVersions.Has "example.com/v1" }}"
              lookup: "{{ len (lookup "v1" "ConfigMap" .Release.Namespace "kube-root-ca.crt") }}"
          templates/more-hooks.yaml: |
            {{- range $event := .Values.events }}
            ---
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: {{ $event }}, annotations: {helm.sh/hook: {{ $event }}}}
            {{- end }}
    apply:
      Application/app:
        spec:
          source:
            repoURL: __CHARTS__
            path: null
            chart: app
            targetRevision: 1.*
            helm: {valuesObject: {hook: ok, test: ok, events: [pre-install, pre-upgrade, pre-rollback]}}
      Application/pinned:
        spec:
          source:
            repoURL: __CHARTS__
            path: null
            chart: app
            targetRevision: 1.0.0
            helm: {skipCrds: true, kubeVersion: 1.30.0, apiVersions: [example.com/v1], namespace: elsewhere}
  - name: a second version
    charts: [{version: 1.1.0, files: *files}]
---
name: several-sources
about: a chart, its values from Git, and more objects
steps:
  - name: the first commit
    charts: [{version: 1.0.0}]
    commit: {values/app.yaml: {origin: git}, extra/a.yaml: {ConfigMap/extra: {}}}
    apply:
      Application/app:
        spec:
          source: null
          sources:
            - {repoURL: __CHARTS__, chart: app, targetRevision: 1.0.0, helm: {valueFiles: [$values/values/app.yaml]}}
            - {repoURL: __URL__, targetRevision: main, ref: values}
            - {repoURL: __URL__, targetRevision: main, path: extra}
  - name: the values change
    commit: {values/app.yaml: {origin: changed}}
---
name: logins
about: repository and repo-creds Secrets
steps:
  - name: there is no Secret
    login: true
    charts: [{version: 1.0.0}]
    commit: {app/a.yaml: {ConfigMap/a: {}}}
    apply:
      Application/app: {}
      Application/chart: {spec: {source: {repoURL: __CHARTS__, path: null, chart: app, targetRevision: 1.0.0}}}
    failing:
      Application/app: Unknown Healthy ComparisonError
      Application/chart: Unknown Healthy ComparisonError
  - name: the Secrets arrive
    apply:
      Secret/argocd/__NS__--prefix:
        metadata: {labels: {argocd.argoproj.io/secret-type: repo-creds}}
        stringData: {url: __GIT__, username: robot, password: test-password}
      Secret/argocd/__NS__--charts:
        metadata: {labels: {argocd.argoproj.io/secret-type: repository}}
        stringData: {url: __CHARTS__, type: helm, name: charts, username: robot, password: test-password}
  - name: a repository's own Secret wins, though it is wrong
    apply:
      Secret/argocd/__NS__--wrong:
        metadata: {labels: {argocd.argoproj.io/secret-type: repository}}
        stringData: {url: __URL__, username: robot, password: wrong}
    failing: {Application/app: Unknown Healthy Succeeded ComparisonError}
---
name: project-login
about: a repository Secret that belongs to one project
steps:
  - name: the Secret is there
    login: true
    commit: {inside/a.yaml: {ConfigMap/inside: {}}, outside/a.yaml: {ConfigMap/outside: {}}}
    apply:
      AppProject/team: {spec: {sourceRepos: []}}
      Secret/argocd/__NS__--team:
        metadata: {labels: {argocd.argoproj.io/secret-type: repository}}
        stringData: {url: __URL__, project: __NS__--team, username: robot, password: test-password}
  - name: an Application in the project, and one outside
    apply: {Application/inside: {spec: {project: __NS__--team}}, Application/outside: {}}
    failing: {Application/outside: Unknown Healthy ComparisonError}
---
name: clusters
about: a cluster Secret, by name, by server and in a generator
steps:
  - name: the cluster is registered
    commit:
      by-name/a.yaml: {ConfigMap/by-name: {}, Deployment/web: {}}
      by-server/a.yaml: {ConfigMap/by-server: {}}
      here/a.yaml: {ConfigMap/here: {}}
      fleet/a.yaml: {ConfigMap/fleet: {}}
    apply:
      Secret/argocd/__NS__--edge:
        metadata: {labels: {argocd.argoproj.io/secret-type: cluster, fleet: __NS__}, annotations: {region: north}}
        stringData:
          name: edge
          server: __REMOTE__
          config: '{"bearerToken": "__REMOTE_TOKEN__", "tlsClientConfig": {"caData": "__REMOTE_CA__"}}'
  - name: Applications deliver to it
    apply:
      Application/by-name:
        metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}
        spec: {destination: {server: null, name: edge}}
      Application/by-server: {spec: {destination: {server: __REMOTE__}, syncPolicy: {automated: {selfHeal: true}}}}
      Application/here: {spec: {destination: {server: null, name: in-cluster}}}
      ApplicationSet/fleet:
        spec:
          generators: [{clusters: {selector: {matchLabels: {fleet: __NS__}}, values: {where: "{{metadata.annotations.region}}"}}}]
          template:
            metadata: {name: "__NS__--fleet-{{nameNormalized}}", annotations: {where: "{{values.where}}"}}
            spec: {destination: {server: "{{server}}"}}
  - name: one is deleted, and one prunes
    delete: [Application/by-name]
    commit: {by-server/a.yaml: {ConfigMap/renamed: {}}}
  - name: the cluster is limited to another namespace
    patch: {Secret/argocd/__NS__--edge: {stringData: {namespaces: default, clusterResources: "false"}}}
    failing:
      Application/by-server: Unknown Missing Succeeded ComparisonError
      Application/fleet-edge: Unknown Missing Succeeded ComparisonError
