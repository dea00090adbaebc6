apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: platform
  namespace: flux-system
spec:
  sourceRef:
    kind: GitRepository
    name: flux-system
  path: ./platform
  interval: 10m
  prune: true
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shop
  namespace: flux-system
spec:
  dependsOn:
    - name: platform
  sourceRef:
    kind: GitRepository
    name: flux-system
  path: ./shop/production
  interval: 10m
  prune: true
  wait: true
  postBuild:
    substitute:
      region: eu-west
