# The root lists the units. Each unit delivers one directory.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - units.yaml
