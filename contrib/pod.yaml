# Fetches a page, and can reach no other site. The node's policy must list the name as "grantable",
# as policy.json does.
apiVersion: v1
kind: Pod
metadata:
  name: sandboxed
  annotations:
    io.picket.allow: example.org
    io.picket.timeout: 10m
spec:
  runtimeClassName: picket
  restartPolicy: Never
  containers:
    - name: job
      image: buildpack-deps:curl
      command: [curl, -sS, "https://example.org"]
      resources:
        limits:
          memory: 512Mi
