name: health-of-operators
about: the verdicts of Argo CD's bundled scripts, on statuses that the scenario writes
steps:
  - name: the kinds are defined
    apply:
      CustomResourceDefinition/canaries.flagger.app: {spec: {group: flagger.app, names: {kind: Canary, plural: canaries}}}
      CustomResourceDefinition/certificates.cert-manager.io:
        spec: {group: cert-manager.io, names: {kind: Certificate, plural: certificates}}
      CustomResourceDefinition/clusters.cluster.x-k8s.io: {spec: {group: cluster.x-k8s.io, names: {kind: Cluster, plural: clusters}}}
      CustomResourceDefinition/externalsecrets.external-secrets.io:
        spec: {group: external-secrets.io, names: {kind: ExternalSecret, plural: externalsecrets}}
      CustomResourceDefinition/rollouts.argoproj.io: {spec: {group: argoproj.io, names: {kind: Rollout, plural: rollouts}}}
      CustomResourceDefinition/workflows.argoproj.io: {spec: {group: argoproj.io, names: {kind: Workflow, plural: workflows}}}
  - name: no object has a status
    commit:
      app/a.yaml:
        Canary/a: {spec: {}}
        Certificate/a: {spec: {}}
        Cluster/a: {spec: {}}
        ExternalSecret/a: {spec: {}}
        Rollout/a: {spec: {replicas: 1, strategy: {canary: {}}}}
        Workflow/a: {spec: {}}
    apply: {Application/app: {}}
    failing: {Application/app: Synced Unknown Succeeded}
  - name: all are well
    patch:
      Canary/a: {status: {phase: Succeeded, canaryWeight: 0, conditions: []}}
      Certificate/a: &ready {status: {conditions: [{type: Ready, status: "True", message: text}]}}
      Cluster/a: {status: {phase: Provisioned, conditions: [{type: Ready, status: "True"}]}}
      ExternalSecret/a: *ready
      # Without a status subresource, each patch moves the generation.
      Rollout/a: {status: {observedGeneration: "2", phase: Healthy}}
      Workflow/a: {status: {phase: Succeeded}}
  - name: all fail
    patch:
      Canary/a: {status: {phase: Failed}}
      Certificate/a: &unready {status: {conditions: [{type: Ready, status: "False", message: text}]}}
      Cluster/a: {status: {phase: Failed, failureMessage: text}}
      ExternalSecret/a: *unready
      Rollout/a: {status: {observedGeneration: "3", phase: Degraded, message: text}}
      Workflow/a: {status: {phase: Failed}}
    failing: {Application/app: Synced Degraded Succeeded}
  - name: they are at work or paused
    patch:
      Canary/a: {status: {phase: Progressing, canaryWeight: 10}}
      Certificate/a: {status: {conditions: [{type: Issuing, status: "True", message: text}]}}
      Cluster/a: {spec: {paused: true}}
      ExternalSecret/a: {status: null}
      Rollout/a: {status: {observedGeneration: "4", phase: Paused}}
      Workflow/a: {status: {phase: Running}}
    failing: {Application/app: Synced Progressing Succeeded}
