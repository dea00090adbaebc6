# The only way to accept a difference from Flux. In `scenario` and `field`, `*` stands for any text.
- scenario: "*"
  field: Kustomization/* conditions.PrunePending
  reason: hawser says when a prune waits for the other units of the source.
- scenario: "*"
  field: Kustomization/* conditions.Held
  reason: hawser says when its guard holds a deletion.
- scenario: "*"
  field: Kustomization/* conditions.Conflict
  reason: hawser says when another unit claims the same object.
- scenario: "*"
  field: Kustomization/* conditions.Contested
  reason: hawser says when another writer keeps changing a field back.
- scenario: "*"
  field: Kustomization/* conditions.Skipped
  reason: hawser names the objects that it leaves out.
- scenario: "*"
  field: Kustomization/* conditions.Paused
  reason: hawser says when it has stopped acting on a unit.
- scenario: "*"
  field: "* conditions.Warning"
  reason: hawser reports what works but is likely a mistake.
