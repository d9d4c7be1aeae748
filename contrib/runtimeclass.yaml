apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: picket
handler: picket
# Room for the warden, the sentry and the audit writer, which a pod has one of.
overhead:
  podFixed:
    memory: 32Mi
    cpu: 50m
