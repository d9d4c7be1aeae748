# Installs a package, and can reach nothing but the package index. The node's policy must list
# these names as "grantable", as policy.json does.
apiVersion: v1
kind: Pod
metadata:
  name: sandboxed
  annotations:
    io.picket.allow: api.example.org, files.example.org
    io.picket.timeout: 10m
spec:
  runtimeClassName: picket
  restartPolicy: Never
  containers:
    - name: job
      image: python:3-slim
      command: [pip, install, requests]
      resources:
        limits:
          memory: 512Mi
