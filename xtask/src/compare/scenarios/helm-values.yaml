name: helm-values
about: valuesFrom in order, then inline values
steps:
  - name: a release for each rule
    charts: [{version: 1.0.0}]
    apply:
      ConfigMap/first:
        data:
          values.yaml: "{origin: first, only: first, map: {a: first, b: first, c: first}, list: [1, 2]}"
          other.yaml: "{origin: other}"
          number: "3"
          quoted: "'3'"
          list: "{a,b}"
          pairs: "a,second=b"
          text: "a,b=c {d} [e]\n"
      Secret/second:
        stringData: {values.yaml: "{origin: second, map: {b: second, c: second}, list: [3]}"}
      HelmRelease/ordered:
        spec:
          valuesFrom: [{kind: ConfigMap, name: first}, {kind: Secret, name: second}]
          values: {map: {c: inline}}
      HelmRelease/keyed:
        spec:
          valuesFrom: [{kind: ConfigMap, name: first, valuesKey: other.yaml}]
      HelmRelease/paths:
        spec:
          valuesFrom:
            - {kind: ConfigMap, name: first, valuesKey: number, targetPath: deep.number}
            - {kind: ConfigMap, name: first, valuesKey: quoted, targetPath: 'dotted\.key'}
            - {kind: ConfigMap, name: first, valuesKey: list, targetPath: list}
            - {kind: ConfigMap, name: first, valuesKey: number, targetPath: "items[1].size"}
            - {kind: ConfigMap, name: first, valuesKey: pairs, targetPath: first}
            - {kind: ConfigMap, name: first, valuesKey: text, targetPath: literal.text, literal: true}
            - {kind: ConfigMap, name: first, valuesKey: number, targetPath: literal.number, literal: true}
      # Against the docs, the inline scalar wins at the top level and loses inside a map.
      HelmRelease/contested:
        spec:
          valuesFrom:
            - {kind: ConfigMap, name: first, valuesKey: number, targetPath: top}
            - {kind: ConfigMap, name: first, valuesKey: number, targetPath: nested.key}
          values: {top: inline, nested: {key: inline}}
      HelmRelease/optional:
        spec:
          valuesFrom:
            - {kind: ConfigMap, name: late, optional: true}
            - {kind: Secret, name: second, valuesKey: missing, optional: true}
      HelmRelease/no-object: {spec: {valuesFrom: [{kind: ConfigMap, name: late}]}}
      HelmRelease/no-key: {spec: {valuesFrom: [{kind: Secret, name: second, valuesKey: late.yaml}]}}
    failing: {HelmRelease/no-object: ValuesError, HelmRelease/no-key: ValuesError}
  - name: what was missing arrives
    apply: {ConfigMap/late: {data: {values.yaml: "origin: late"}}}
    patch: {Secret/second: {stringData: {late.yaml: "origin: late"}}}
  - name: a Secret changes
    patch: {Secret/second: {stringData: {values.yaml: "origin: changed"}}}
---
name: helm-config-digest
about: the digest of values is that of Go's sorted YAML
steps:
  - name: values that YAML can spell in several ways
    charts: [{version: 1.0.0}]
    apply:
      ConfigMap/values:
        data:
          values.yaml: |
            origin: null
            switches: [yes, off, ~]
            octal: 0644
      HelmRelease/none: {}
      HelmRelease/parsed: {spec: {valuesFrom: [{kind: ConfigMap, name: values}]}}
      HelmRelease/numbers: {spec: {values: {small: 3, million: 1000000, large: 12345678901, half: 0.5, negative: -1}}}
      HelmRelease/keys: {spec: {values: {b: 1, B: 1, a10: 1, a2: 1, "1": 1, _x: 1, empty: {}, list: [{z: 1, a: []}]}}}
      HelmRelease/texts:
        spec:
          values:
            ambiguous: ["", "true", "no", "1", "1e3", "null", "2001-01-01", "a: b", "# c", " d", "*", "é", "1:30"]
            lines: "one\ntwo\n"
            long: a line of more than eighty characters, which one emitter folds and another one leaves whole
---
name: helm-git
about: a chart in Git follows its version or the commit, and takes values files
steps:
  - name: the install
    charts:
      - version: 1.0.0
        path: charts/app
        files: {values-prod.yaml: {origin: prod, size: large}}
    commit: {shared.yaml: {size: small}}
    apply:
      HelmRelease/by-version:
        spec: {chart: {spec: &git {chart: charts/app, sourceRef: {kind: GitRepository, name: repo}}}}
      HelmRelease/by-commit: {spec: {chart: {spec: {<<: *git, reconcileStrategy: Revision}}}}
      HelmRelease/files:
        spec:
          chart: {spec: {<<: *git, valuesFiles: [charts/app/values.yaml, charts/app/values-prod.yaml, shared.yaml]}}
  - name: a template changes under the same version
    commit:
      charts/app/templates/more.yaml: '{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}-more"}}'
  - name: the version changes
    charts: [{version: 1.1.0, path: charts/app}]
---
name: helm-values-files
about: values files replace the chart's own values
steps:
  - name: one list is whole, one forgiven and one not
    charts: [{version: 1.0.0, files: {values-prod.yaml: {size: large}}}]
    apply:
      HelmRelease/merged: {spec: {chart: {spec: {valuesFiles: [values.yaml, values-prod.yaml]}}}}
      HelmRelease/forgiven:
        spec: {chart: {spec: {valuesFiles: [values-prod.yaml, missing.yaml], ignoreMissingValuesFiles: true}}}
      HelmRelease/missing: {spec: {chart: {spec: {valuesFiles: [missing.yaml]}}}}
    failing: {HelmRelease/missing: SourceNotReady, HelmChart/__NS__-missing: ValuesFilesError}
  - name: the lists change
    patch:
      HelmRelease/merged: {spec: {chart: {spec: {valuesFiles: [values.yaml]}}}}
      HelmRelease/missing: {spec: {chart: {spec: {valuesFiles: null}}}}
---
name: helm-no-chart
about: a release whose chart is not there yet
steps:
  - name: no version is in the range
    charts: [{version: 1.0.0}]
    apply: {HelmRelease/app: {spec: {chart: {spec: {version: 2.x}}}}}
    failing: {HelmRelease/app: SourceNotReady, HelmChart/__NS__-app: InvalidChartReference}
  - name: one is published
    charts: [{version: 2.0.0}]
