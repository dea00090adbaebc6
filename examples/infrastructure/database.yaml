# A file stands in for a database, so that the example needs no account.
apiVersion: tf.upbound.io/v1beta1
kind: Workspace
metadata:
  name: database
spec:
  deletionPolicy: Orphan
  writeConnectionSecretToRef:
    namespace: default
    name: database
  forProvider:
    source: Inline
    vars:
      - key: directory
        value: /tmp/hawser-example
      - key: zone
        value: north
    module: |
      variable "directory" {}
      variable "zone" {}

      resource "local_file" "database" {
        filename = "${var.directory}/${var.zone}.db"
        content  = "orders"
      }

      resource "terraform_data" "address" {
        input = "file://${local_file.database.filename}"
      }

      output "url" {
        value = terraform_data.address.output
      }
