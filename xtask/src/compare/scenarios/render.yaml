name: no-kustomization
about: a directory with no kustomization file
steps:
  - name: files at any depth, and a directory that has its own file
    commit:
      app/a.yaml: {ConfigMap/a: {}}
      app/deep/er/b.yml: {ConfigMap/b: {}}
      app/c.json: '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "namespace": "__NS__"}}'
      app/notes.txt: not YAML
      app/comment.yaml: "# nothing here\n"
      app/sub/kustomization.yaml: {namePrefix: sub-, resources: [listed.yaml]}
      app/sub/listed.yaml: {ConfigMap/listed: {}}
      app/sub/unlisted.yaml: {ConfigMap/unlisted: {}}
      empty/notes.txt: nothing to build
    apply: {Kustomization/app: {}, Kustomization/empty: {}}
  - name: a file that is not Kubernetes YAML
    commit: {app/values.yaml: {replicas: 3}}
    failing: {Kustomization/app: BuildFailed}
  - name: .sourceignore hides it
    commit: {.sourceignore: "values.yaml\n"}
---
name: overlay
about: the spec edits the root kustomization file
steps:
  - name: every field at once
    commit:
      app/kustomization.yaml:
        namespace: elsewhere
        namePrefix: file-
        nameSuffix: -file
        resources: [web.yaml]
        components: [../parts/first]
        images: [{name: example.com/app, newName: example.com/renamed, newTag: "2"}]
        patches:
          - target: {kind: ConfigMap}
            patch: '[{"op": "add", "path": "/data/order", "value": "file"}]'
      app/web.yaml:
        Deployment/web: {}
        ConfigMap/web: {metadata: {labels: {team: own}}, data: {a: b}}
      parts/first/kustomization.yaml: {apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: [a.yaml]}
      parts/first/a.yaml: {ServiceAccount/first: {}}
      parts/second/kustomization.yaml: {apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: [a.yaml]}
      parts/second/a.yaml: {ServiceAccount/second: {}}
    apply:
      Kustomization/app:
        spec:
          targetNamespace: __NS__
          namePrefix: spec-
          nameSuffix: -spec
          components: [../parts/second]
          images: [{name: example.com/app, newTag: "3"}]
          commonMetadata: {labels: {team: shop}, annotations: {owner: shop}}
          patches:
            - target: {kind: ConfigMap}
              patch: '[{"op": "replace", "path": "/data/order", "value": "spec"}]'
            - target: {kind: Deployment}
              patch: |
                apiVersion: apps/v1
                kind: Deployment
                metadata: {name: any}
                spec: {replicas: 0}
  - name: a component is missing
    patch: {Kustomization/app: {spec: {components: [../parts/second, ../parts/third]}}}
    failing: {Kustomization/app: BuildFailed}
  - name: missing components are ignored, and the prefix goes
    patch: {Kustomization/app: {spec: {ignoreMissingComponents: true, namePrefix: null}}}
  - name: build metadata
    patch: {Kustomization/app: {spec: {buildMetadata: [originAnnotations]}}}
---
name: load-restrictions
about: any file in the repository can be read, and none outside it
steps:
  - name: a file above the root, a path above the repository, and a plugin
    commit:
      shared/a.yaml: {ConfigMap/shared: {}}
      shared/settings.env: "mode=a\n"
      above/kustomization.yaml:
        resources: [../shared/a.yaml]
        configMapGenerator: [{name: settings, namespace: __NS__, envs: [../shared/settings.env]}]
      outside/kustomization.yaml: {resources: [../../no-such-neighbour/a.yaml]}
      plugin/kustomization.yaml: {generators: [generator.yaml]}
      plugin/generator.yaml: {apiVersion: example.com/v1, kind: Generator, metadata: {name: any}}
      base/kustomization.yaml: {resources: [a.yaml]}
      base/a.yaml: {ConfigMap/remote: {}}
      remote/kustomization.yaml: {resources: ["__URL__//base?ref=main"]}
    apply:
      Kustomization/above: {}
      Kustomization/outside: {}
      Kustomization/plugin: {}
      Kustomization/remote: {}
      Kustomization/clamped: {spec: {path: ../../base, namePrefix: clamped-}}
    failing: {Kustomization/outside: BuildFailed, Kustomization/plugin: BuildFailed}
---
name: substitution
about: postBuild variables
steps:
  - name: each form, from each origin
    commit:
      app/a.yaml: |
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: forms, namespace: __NS__}
        data:
          inline-wins: ${both}
          later-wins: ${order}
          secret: ${hidden}
          newlines: ${lines}
          default: ${unset:=fallback} ${unset:-other}
          case: ${word^^} ${word^} ${loud,,}
          slice: ${word:1:3} ${word:2}
          trim: ${file#*.} ${file##*.} ${file%.*} ${file%%.*}
          replace: ${word/l/L} ${word//l/L}
          length: is ${#word}
          bare: $word
          escaped: $${word}
        ---
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: typed, namespace: __NS__}
        spec:
          replicas: ${replicas}
          selector: {matchLabels: {app: typed}}
          template:
            metadata: {labels: {app: typed}}
            spec: {containers: [{name: main, image: "example.com/app:${word}"}]}
      app/opted-out.yaml:
        ConfigMap/annotated:
          metadata: {annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}}
          data: {v: "${word}"}
        ConfigMap/labelled:
          metadata: {labels: {kustomize.toolkit.fluxcd.io/substitute: disabled}}
          data: {v: "${word}"}
        ConfigMap/wrong-case:
          metadata: {annotations: {kustomize.toolkit.fluxcd.io/substitute: Disabled}}
          data: {v: "${word}"}
    apply:
      ConfigMap/variables: {data: {both: map, order: first, lines: "a\nb\n", replicas: "2"}}
      Secret/variables: {stringData: {order: second, hidden: from-secret}}
      Kustomization/app:
        spec:
          postBuild:
            substitute: {both: inline, word: hello, loud: LOUD, file: a.b.c}
            substituteFrom:
              - {kind: ConfigMap, name: variables}
              - {kind: Secret, name: variables}
              - {kind: ConfigMap, name: absent, optional: true}
  - name: a variable changes
    patch: {ConfigMap/variables: {data: {replicas: "0"}}}
  - name: a variable is unset
    commit:
      app/unset.yaml: {ConfigMap/unset: {data: {v: "a${unset}"}}}
    failing: {Kustomization/app: BuildFailed}
  - name: a number lands in a string field
    commit:
      app/unset.yaml: {ConfigMap/unset: {data: {v: "${replicas}"}}}
    failing: {Kustomization/app: ReconciliationFailed}
---
name: no-variables
about: postBuild with no variables, or with bad ones
steps:
  - name: each unit has its own settings
    commit:
      app/a.yaml: {ConfigMap/a: {data: {v: "${unset:=fallback}"}}}
    apply:
      Kustomization/skipped: {spec: {path: app, namePrefix: skipped-, postBuild: {}}}
      Kustomization/always: {spec: {path: app, namePrefix: always-, postBuild: {substituteStrategy: Always}}}
      Kustomization/bad-name: {spec: {path: app, namePrefix: bad-, postBuild: {substitute: {a-b: c}}}}
      Kustomization/no-map:
        spec: {path: app, namePrefix: map-, postBuild: {substituteFrom: [{kind: ConfigMap, name: absent}]}}
    failing: {Kustomization/bad-name: BuildFailed, Kustomization/no-map: BuildFailed}
