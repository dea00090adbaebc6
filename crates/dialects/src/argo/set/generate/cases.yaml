# A case has generators, and a text that `says` renders for each Application, or more of a `spec`
# and what each Application `has`. The order of the results does not count.
clusters:
  - {name: Edge_1, server: "https://edge.invalid", labels: {stage: prod, gpu: "yes"}, annotations: {zone: north}}
  - {name: lab, server: "https://lab.invalid", project: research, labels: {stage: dev}}
files:
  apps/web/app.yaml: "{replicas: 2, big: 1000000, db: {hosts: [a, b]}, none: null}"
  apps/web/deep/app.yaml: "[{replicas: 3}, {replicas: 4}]"
  apps/My_Shop/app.yaml: ""
  apps/.hidden/app.yaml: "replicas: 5"
  stages/prod.json: '{"stage": "prod", "tools": [{"tool": "x"}, {"tool": "y"}]}'
  top.yaml: "replicas: 6"
  broken/a.yaml: "a: [b"
  broken/b.txt: "words"
cases:
  - name: list
    generators: [{list: {elements: [{a: "1", values: {b: "2"}}], elementsYaml: "- {a: '3'}\n- {a: 4}"}}]
    says: "{{a}} {{values.b}}"
    want: ["1 2", "3 {{values.b}}", "{{a}} {{values.b}}"]
  - name: a list of more than strings
    generators: [{list: {elements: [{a: 1}]}}]
    error: "spec.generators[0]: list: elements[0].a: without goTemplate"
  - name: a post selector over nested parameters
    go: true
    generators:
      - list: {elements: [{a: {b: [1]}, u: "http://x"}, {a: {b: [2]}, u: "http://x"}]}
        selector: {matchLabels: {a.b.0: "2", u: "http://x"}}
    says: "{{.a.b}}"
    want: ["[2]"]
  - name: all clusters
    generators: [{clusters: {values: {at: "{{metadata.annotations.zone}}/{{values.other}}", other: x}}}]
    says: "{{name}} {{nameNormalized}} {{server}} {{project}} {{values.at}}"
    want:
      - "Edge_1 edge-1 https://edge.invalid  north/{{values.other}}"
      - "lab lab https://lab.invalid research {{metadata.annotations.zone}}/{{values.other}}"
      - "in-cluster in-cluster https://kubernetes.default.svc  {{metadata.annotations.zone}}/{{values.other}}"
  - name: a selector leaves out the local cluster
    go: true
    generators: [{clusters: {selector: {matchExpressions: [{key: gpu, operator: NotIn, values: ["yes"]}]}}}]
    says: '{{.metadata.labels.stage}} [{{index .metadata.labels "gpu"}}] {{.metadata.annotations}}'
    want: ["dev [] <no value>"]
  - name: flatList
    go: true
    generators: [{clusters: {flatList: true, values: {v: "{{.name}}!"}, selector: {matchExpressions: [{key: gpu, operator: Exists}]}}}]
    says: "{{range .clusters}}{{.values.v}}{{end}}"
    want: ["Edge_1!"]
  - name: a selector that was not filled in
    generators: [{clusters: {selector: {matchLabels: {stage: "{{stage}}"}}}}]
    error: no valid label value
  - name: a selector without values
    generators: [{clusters: {}, selector: {matchExpressions: [{key: a, operator: In}]}}]
    error: needs values
  - name: directories
    generators: [{git: {repoURL: u, revision: HEAD, directories: [{path: "stages", exclude: true}, {path: "apps/**"}, {path: "s*"}, {path: "./top"}]}}]
    says: "{{path}} {{path.basename}} {{path.basenameNormalized}} {{path[0]}} {{path.filename}}"
    want: ["apps/My_Shop My_Shop my-shop apps {{path.filename}}", "apps/web web web apps {{path.filename}}"]
  - name: directories with a prefix
    go: true
    generators: [{git: {repoURL: u, revision: HEAD, pathParamPrefix: p, values: {v: "{{.p.path.basename}}"}, directories: [{path: "*/*/*"}]}}]
    says: "{{.p.path.path}} {{index .p.path.segments 1}} {{.values.v}}"
    want: ["apps/web/deep web deep"]
  - name: files, where a star crosses directories
    generators: [{git: {repoURL: u, revision: HEAD, pathParamPrefix: p, files: [{path: "apps/*/app.yaml"}, {path: ./top.yaml}, {path: apps/My_Shop, exclude: true}]}}]
    says: "{{p.path}} {{p.path.filename}} {{p.path[0]}} {{replicas}}"
    want: ["apps/.hidden app.yaml apps 5", "apps/web app.yaml apps 2", "apps/web/deep app.yaml apps 3", "apps/web/deep app.yaml apps 4", ". top.yaml . 6"]
  - name: files, with the new globbing
    parameters: {applicationsetcontroller.enable.new.git.file.globbing: "true"}
    generators: [{git: {repoURL: u, revision: HEAD, files: [{path: "apps/{web,x}/*.yaml"}, {path: "**/top.yaml"}, {path: stages}]}}]
    says: "{{replicas}}"
    want: ["2", "6"]
  - name: classes and braces in directories
    generators: [{git: {repoURL: u, revision: HEAD, directories: [{path: "[^ab]*"}, {path: "[!b]*"}, {path: "{apps,x}"}]}}]
    says: "{{path}}"
    want: [broken, stages]
  - name: a file is flattened
    generators: [{git: {repoURL: u, revision: HEAD, files: [{path: apps/web/app.yaml}]}}]
    says: "{{big}} {{db.hosts.1}} {{none}} {{db}}"
    want: ["1e+06 b <nil> {{db}}"]
  - name: an empty file
    go: true
    generators: [{git: {repoURL: u, revision: HEAD, files: [{path: "**/My*"}]}}]
    says: "{{.path}}"
    want: ["map[basename:My_Shop basenameNormalized:my-shop filename:app.yaml filenameNormalized:app.yaml path:apps/My_Shop segments:[apps My_Shop]]"]
  - name: a file that does not parse
    generators: [{git: {repoURL: u, revision: HEAD, files: [{path: "broken/*.yaml"}]}}]
    error: broken/a.yaml
  - name: a file of words
    generators: [{git: {repoURL: u, revision: HEAD, files: [{path: "*.txt"}]}}]
    error: "broken/b.txt: it is no list of mappings"
  - name: a matrix fills in its second generator
    generators:
      - matrix:
          generators:
            - git: {repoURL: u, revision: HEAD, files: [{path: "stages/*"}]}
            - clusters: {selector: {matchLabels: {stage: "{{stage}}"}}, values: {v: "{{name}}-{{stage}}"}}
    says: "{{values.v}}"
    want: [Edge_1-prod]
  - name: values wait for their own generator, and the first generator wins
    go: true
    generators:
      - matrix:
          generators:
            - list: {elements: [{stage: dev, server: "", values: {w: "1"}}]}
            - clusters: {selector: {matchLabels: {stage: "{{.stage}}"}}, values: {u: "{{.stage}}", v: "{{.name}}"}}
    says: "{{.values.u}} {{.values.v}} {{.values.w}} [{{.server}}]"
    want: ["dev lab 1 []"]
  - name: elementsYaml from a file
    go: true
    generators:
      - matrix:
          generators:
            - git: {repoURL: u, revision: HEAD, files: [{path: stages}]}
            - list: {elements: [], elementsYaml: "{{.tools | toJson}}"}
    says: "{{.stage}}-{{.tool}}"
    want: [prod-x, prod-y]
  - name: a clash in a matrix
    generators: [{matrix: {generators: [{list: {elements: [{name: a}]}}, {clusters: {}}]}}]
    error: both generators give the parameter name
  - name: a matrix of three
    generators: [{matrix: {generators: [{clusters: {}}, {clusters: {}}, {clusters: {}}]}}]
    error: it needs 2 generators, not 3
  - name: a merge in a matrix, with a nested selector
    generators:
      - matrix:
          generators:
            - list: {elements: [{app: a}, {app: b}], template: {metadata: {name: unused}, spec: {project: "", destination: {}}}}
              selector: {matchLabels: {app: b}}
            - merge:
                mergeKeys: [name]
                generators:
                  - clusters: {values: {v: old}}
                  - list: {elements: [{name: lab, values: {v: "new-{{app}}"}}, {name: other}]}
    says: "{{name}} {{values.v}}"
    want: [Edge_1 old, in-cluster old, lab new-b]
  - name: a merge is deep with Go templates
    go: true
    generators:
      - merge:
          mergeKeys: [k]
          generators:
            - list: {elements: [{k: 1, m: {a: 1, b: 1, l: [1]}}, {k: 2}]}
            - list: {elements: [{k: 1, m: {b: "", l: []}}]}
    says: "{{.m}}"
    want: ["map[a:1 b: l:[]]", <no value>]
  - name: merge keys are not paths
    go: true
    generators: [{merge: {mergeKeys: [metadata.labels.stage], generators: [{clusters: {}}, {clusters: {}}]}}]
    error: the same mergeKeys
  - name: too deep
    generators: [{merge: {mergeKeys: [a], generators: [{clusters: {selector: {matchLabels: {gpu: "yes"}}}}, {matrix: {generators: [{clusters: {}}, {matrix: {}}]}}]}}]
    error: nest only once
  - name: one generator that fails stops all
    generators: [{clusters: {}}, {git: {repoURL: u, revision: HEAD}}]
    error: "spec.generators[1]: git: it needs directories or files"
  - name: a generator's template wins where it is not empty
    generators:
      - list:
          elements: [{a: x}]
          template:
            metadata: {labels: {own: "{{a}}"}, finalizers: [own]}
            spec: {project: "", destination: {namespace: own}, source: {repoURL: "", helm: {valuesObject: {own: 1}}}}
    spec:
      template:
        metadata: {labels: {own: base, "{{a}}": base}, finalizers: [base]}
        spec: {source: {repoURL: u, helm: {valueFiles: [f], valuesObject: {base: 1}}}}
    has:
      metadata: {name: app, labels: {own: x, x: base}, finalizers: [own]}
      spec: {project: default, destination: {name: lab, namespace: own}, source: {repoURL: u, helm: {valueFiles: [f], valuesObject: {own: 1}}}}
  - name: what says nothing is dropped
    generators: [{list: {elements: [{a: ""}]}}]
    spec:
      syncPolicy: {preserveResourcesOnDeletion: true}
      template:
        metadata: {namespace: elsewhere}
        spec: {syncPolicy: {}, source: {repoURL: u, path: "{{a}}", kustomize: {forceCommonLabels: true}, directory: {recurse: false}, helm: {valuesObject: {a: null, b: 1}}}}
    has:
      metadata: {name: app}
      spec: {project: default, destination: {name: lab}, source: {repoURL: u, helm: {valuesObject: {b: 1}}}}
  - name: templatePatch
    go: true
    generators: [{list: {elements: [{prune: false, files: [a, b]}]}}]
    spec:
      template:
        metadata: {labels: {gone: x, kept: x}}
        spec: {source: {repoURL: u, helm: {valueFiles: [f], releaseName: r}}}
      templatePatch: |
        metadata: {labels: {gone: null}, finalizers: [more]}
        spec:
          project: other
          destination: {$patch: replace, server: s}
          syncPolicy: {automated: {prune: {{.prune}} } }
          source: {helm: {valueFiles: {{toJson .files}} } }
    has:
      metadata: {name: app, labels: {kept: x}, finalizers: [more, resources-finalizer.argocd.argoproj.io]}
      spec: {project: default, destination: {server: s}, syncPolicy: {automated: {prune: false}}, source: {repoURL: u, helm: {valueFiles: [a, b], releaseName: r}}}
  - name: a patch of the wrong type
    generators: [{list: {elements: [{a: "1"}]}}]
    spec: {templatePatch: "metadata: {labels: {a: {{a}} } }"}
    error: "spec.templatePatch: invalid type"
  # Argo CD would run these.
  - name: a generator that we lack
    generators: [{matrix: {generators: [{list: {elements: []}}, {pullRequest: {}}]}}]
    error: does not support the generator pullRequest
  - name: a mistyped field
    generators: [{clusters: {selectors: {}}}]
    error: unknown field `selectors`
  - name: a patch with a field that we lack
    generators: [{clusters: {}}]
    spec: {templatePatch: "spec: {novelty: 1}"}
    error: does not support spec.novelty
  - name: a mistyped strategy
    generators: [{clusters: {}}]
    spec: {strategy: {type: Rolling}}
    error: must be AllAtOnce or RollingSync
  - name: a dry run of all sets
    parameters: {applicationsetcontroller.dryrun: "true"}
    generators: [{clusters: {}}]
    error: does not support applicationsetcontroller.dryrun
  - name: too many
    go: true
    generators:
      - matrix:
          generators:
            - list: {elements: [{a: 1}]}
            - list: {elementsYaml: "[{{range 10001}}{},{{end}}]"}
    error: more than 10000
