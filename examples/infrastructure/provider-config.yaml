# A real one has the backend and the cloud's credentials. With no backend, the state is a Secret.
apiVersion: tf.upbound.io/v1beta1
kind: ProviderConfig
metadata:
  name: default
spec:
  configuration: |
    terraform {
      required_providers {
        local = { source = "hashicorp/local" }
      }
    }
