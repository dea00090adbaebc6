name: set-list
about: a list, and what goes with an element or with the set
steps:
  - name: two sets
    commit:
      one/a.yaml: {ConfigMap/one: {}}
      two/a.yaml: {ConfigMap/two: {}}
      kept/a.yaml: {ConfigMap/kept: {}}
    apply:
      ApplicationSet/plain:
        spec:
          generators: [{list: {elements: [{name: one}, {name: two}]}}]
          template:
            metadata: {name: "__NS__--{{name}}", annotations: {spaced: "{{ name }}", unknown: "{{missing}}"}}
            spec: {source: {path: "{{name}}"}}
      ApplicationSet/kept:
        spec:
          syncPolicy: {preserveResourcesOnDeletion: true}
          generators: [{list: {elements: [{name: kept}]}}]
          template: {metadata: {name: "__NS__--{{name}}"}}
  - name: an Application is edited
    patch: {Application/one: {metadata: {labels: {by: hand}}, spec: {revisionHistoryLimit: 1}}}
  - name: an element leaves
    patch: {ApplicationSet/plain: {spec: {generators: [{list: {elements: [{name: one}]}}]}}}
  - name: the sets are deleted
    delete: [ApplicationSet/plain, ApplicationSet/kept]
---
name: set-git
about: directories and files, in both template syntaxes
steps:
  - name: the first commit
    commit:
      apps/Shop_Front/README.md: text
      apps/billing/README.md: text
      apps/skipped/README.md: text
      teams/a/config.json: '{"team": {"name": "a", "size": 3}}'
      teams/deep/b/config.json: '{"team": {"name": "b", "size": 4}}'
    apply:
      ApplicationSet/directories:
        spec:
          generators: [{git: {repoURL: __URL__, revision: main, directories: [{path: apps/*}, {path: apps/skipped, exclude: true}]}}]
          template:
            metadata: {name: "__NS__--{{path.basenameNormalized}}", annotations: {parts: "{{path[0]}} {{path.basename}}"}}
            spec: {source: {path: "{{path}}"}, syncPolicy: null}
      ApplicationSet/files:
        spec:
          goTemplate: true
          goTemplateOptions: [missingkey=error]
          generators: [{git: {repoURL: __URL__, revision: main, files: [{path: teams/*/config.json}]}}]
          template:
            metadata:
              name: "__NS__--team-{{.team.name}}"
              annotations: {parts: "{{.path.filename}} {{index .path.segments 1 | upper}} {{.team.size}}"}
            spec: {source: {path: apps/billing}, syncPolicy: null}
          templatePatch: '{{if eq .team.name "a"}}{"spec": {"revisionHistoryLimit": 3}}{{else}}{}{{end}}'
    failing: &idle
      Application/shop-front: Synced Healthy
      Application/billing: Synced Healthy
      Application/team-a: Synced Healthy
      Application/team-b: Synced Healthy
  - name: a directory comes, and a file goes
    commit: {apps/search/README.md: text, teams/deep/b/config.json: null}
    failing: {<<: *idle, Application/search: Synced Healthy, Application/team-b: absent}
---
name: set-combined
about: matrix, merge, selectors and policies
steps:
  - name: one set for each
    commit: {empty/README.md: text}
    apply:
      ApplicationSet/matrix:
        spec:
          generators:
            - matrix:
                generators:
                  - list: {elements: [{app: web}, {app: db}]}
                  - list: {elements: [{stage: dev, host: "{{app}}.dev"}, {stage: test, host: none}]}
              selector: {matchExpressions: [{key: stage, operator: In, values: [dev]}]}
          template:
            metadata: {name: "__NS__--{{app}}-{{stage}}", annotations: {host: "{{host}}"}}
            spec: &idle {source: {path: empty}, syncPolicy: null}
      ApplicationSet/merge:
        spec:
          syncPolicy: {applicationsSync: create-update}
          generators:
            - merge:
                mergeKeys: [name]
                generators:
                  - list: {elements: [{name: x, size: small}, {name: z, size: small}]}
                  - list: {elements: [{name: z, size: large}, {name: unmatched, size: large}]}
          template:
            metadata: {name: "__NS__--{{name}}", annotations: {size: "{{size}}"}}
            spec: *idle
      ApplicationSet/broken:
        spec:
          goTemplate: true
          goTemplateOptions: [missingkey=error]
          generators: [{list: {elements: [{name: a}]}}]
          template: {metadata: {name: "__NS__--{{.missing}}"}, spec: *idle}
    failing: &all
      Application/web-dev: Synced Healthy
      Application/db-dev: Synced Healthy
      Application/x: Synced Healthy
      Application/z: Synced Healthy
  - name: a set that may not delete loses an element
    patch: {ApplicationSet/merge: {spec: {generators: [{list: {elements: [{name: x, size: medium}]}}]}}}
    failing: *all
---
name: set-rolling
about: RollingSync holds a step until the one before is healthy
steps:
  - name: the first stage hangs
    commit:
      dev/a.yaml: {Deployment/dev: {spec: {template: {metadata: {annotations: {hawser.dev/simulate: hang}}}}}}
      prod/a.yaml: {Deployment/prod: {}}
    apply:
      ApplicationSet/stages:
        spec:
          generators: [{list: {elements: [{stage: dev}, {stage: prod}]}}]
          strategy:
            type: RollingSync
            rollingSync:
              steps:
                - matchExpressions: [{key: stage, operator: In, values: [dev]}]
                - matchExpressions: [{key: stage, operator: In, values: [prod]}]
          template:
            metadata: {name: "__NS__--{{stage}}", labels: {stage: "{{stage}}"}}
            spec: {source: {path: "{{stage}}"}}
    failing: {Application/dev: Synced Progressing Succeeded, Application/prod: OutOfSync Missing}
  - name: the fix
    commit: {dev/a.yaml: {Deployment/dev: {}}}
