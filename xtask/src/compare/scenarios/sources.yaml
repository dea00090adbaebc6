name: git-refs
about: each kind of ref, their precedence, and the revision that they give
steps:
  - name: a first release
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: "1.0"}}}}
    git: [tag v1.0.0, branch master, branch stable]
  - name: a second release, and a source for each ref
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: "1.1"}}}}
    git: [tag --message annotated v1.1.0, tag v2.0.0-rc.1]
    apply:
      GitRepository/default: {spec: {ref: null}}
      GitRepository/branch: {spec: {ref: {branch: stable}}}
      GitRepository/tag: {spec: {ref: {tag: v1.0.0}}}
      GitRepository/annotated: {spec: {ref: {tag: v1.1.0}}}
      GitRepository/semver: {spec: {ref: {tag: v1.0.0, semver: ">=1.0.0"}}}
      GitRepository/prerelease: {spec: {ref: {semver: ">=1.0.0-0"}}}
      GitRepository/name: {spec: {ref: {semver: 1.x, name: refs/heads/stable}}}
      GitRepository/name-of-tag: {spec: {ref: {name: refs/tags/v1.1.0}}}
      GitRepository/commit: {spec: {ref: {branch: null, commit: __FIRST__}}}
      GitRepository/commit-on-branch: {spec: {ref: {commit: __FIRST__}}}
      Kustomization/app: {spec: {sourceRef: {name: semver}}}
  - name: a third release, and a tag moves
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: "1.10"}}}}
    git: [tag v1.10.0, tag --force v1.0.0]
  - name: the unit changes its source
    patch: {Kustomization/app: {spec: {sourceRef: {name: branch}}}}
---
name: git-failures
about: sources that cannot be fetched
steps:
  - name: each has its own fault
    commit: {app/a.yaml: {ConfigMap/a: {}}}
    apply:
      GitRepository/no-branch: {spec: {ref: {branch: missing}}}
      GitRepository/no-tag: {spec: {ref: {tag: missing}}}
      GitRepository/no-version: {spec: {ref: {semver: 9.x}}}
      GitRepository/bad-range: {spec: {ref: {semver: not a range}}}
      GitRepository/no-commit: {spec: {ref: {commit: abababababababababababababababababababab}}}
      GitRepository/no-repository: {spec: {url: __URL__-missing}}
      GitRepository/no-secret: {spec: {secretRef: {name: missing}}}
      GitRepository/no-include: {spec: {include: [{repository: {name: missing}}]}}
      Kustomization/app: {spec: {sourceRef: {name: no-branch}}}
    failing:
      GitRepository/no-branch: GitOperationFailed
      GitRepository/no-tag: GitOperationFailed
      GitRepository/no-version: GitOperationFailed
      GitRepository/bad-range: GitOperationFailed
      GitRepository/no-commit: GitOperationFailed
      GitRepository/no-repository: GitOperationFailed
      GitRepository/no-secret: AuthenticationFailed
      GitRepository/no-include: NotFound
      Kustomization/app: ArtifactFailed
---
name: git-history
about: a branch is rewritten, deleted and made again
steps:
  - name: the first commit
    before: [switch --create work]
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: "1"}}}}
    apply: {GitRepository/repo: {spec: {ref: {branch: work}}}, Kustomization/app: {}}
  - name: a force-push
    before: [reset --hard main]
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: "2"}}}}
  - name: the branch is deleted, and the unit keeps its artifact
    git: [branch --move work renamed]
    failing: {GitRepository/repo: GitOperationFailed}
  - name: the branch is back
    before: [switch --create work]
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: "3"}}}}
  - name: the source is suspended
    patch: {GitRepository/repo: {spec: {suspend: true}}}
  - name: a commit goes unseen
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: "4"}}}}
---
name: git-contents
about: ignore, sparseCheckout and include decide what a unit sees
steps:
  - name: a source for each
    commit:
      app/a.yaml: {ConfigMap/a: {}}
      app/hidden.yaml: {ConfigMap/hidden: {}}
      other/b.yaml: {ConfigMap/b: {}}
    apply:
      GitRepository/ignoring: {spec: {ignore: "hidden.yaml\n"}}
      GitRepository/sparse: {spec: {sparseCheckout: [other]}}
      Kustomization/ignoring: {spec: {path: ., namePrefix: ignoring-, sourceRef: {name: ignoring}}}
      Kustomization/sparse: {spec: {path: ., namePrefix: sparse-, sourceRef: {name: sparse}}}
  - name: one includes another
    apply:
      GitRepository/including:
        spec: {include: [{repository: {name: sparse}, fromPath: other, toPath: app/included}]}
      Kustomization/including: {spec: {path: app, namePrefix: including-, sourceRef: {name: including}}}
