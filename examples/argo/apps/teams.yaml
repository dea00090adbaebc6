apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: teams
  namespace: argocd
  annotations:
    argocd.argoproj.io/sync-wave: "3"
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - git:
        repoURL: https://git.example.com/team/fleet.git
        revision: HEAD
        directories:
          - path: teams/*
  template:
    metadata:
      name: team-{{.path.basename}}
    spec:
      project: default
      source:
        repoURL: https://git.example.com/team/fleet.git
        path: "{{.path.path}}"
      destination:
        name: in-cluster
        namespace: "{{.path.basename}}"
      syncPolicy:
        automated:
          prune: true
          selfHeal: true
        syncOptions:
          - CreateNamespace=true
