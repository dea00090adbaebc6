# The chart of all scenarios. Its ConfigMap shows the values that it was given.
origin: chart
# Names of further ConfigMaps.
extra: []
# The other keys are unset:
#   web: {replicas, simulate}   a Deployment, whose pods can misbehave
#   hook: ok or fail            a Pod that runs after each install and upgrade
#   test: ok or fail            the test `check`, and the test `smoke`, which always passes
#   invalid: true               a Service that the API server refuses
#   unrenderable: true          a template that fails
