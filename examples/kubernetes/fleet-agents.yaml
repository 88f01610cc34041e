# One agent on each node, which publishes counts of warnings and errors to NATS JetStream.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tailfold-agent
data:
  tailfold.toml: |
    state_dir = "/var/lib/tailfold"
    listen = "0.0.0.0:9464"

    [[source]]
    type = "file"
    paths = ["/var/log/pods"]
    exclude = ["*_tailfold-*"]

    [enrich]
    set = { host = "${NODE_NAME}" }
    redact = true

    [[sink]]
    type = "nats"
    url = "nats://nats:4222"
    stream = "logs"
    partitions = 2
    replicas = 3
    where = "level >= warn"
    # A node that joins must not page anyone with its past.
    max_age = "15m"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tailfold-agent
spec:
  selector:
    matchLabels: {app: tailfold-agent}
  template:
    metadata:
      labels: {app: tailfold-agent}
    spec:
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
      securityContext:
        # The kubelet's logs and a host path belong to root. No capability is needed.
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tailfold
          image: tailfold:0.1.0
          args: [run, /etc/tailfold/tailfold.toml]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          volumeMounts:
            - {name: config, mountPath: /etc/tailfold, readOnly: true}
            - {name: logs, mountPath: /var/log/pods, readOnly: true}
            - {name: state, mountPath: /var/lib/tailfold}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {cpu: 500m, memory: 128Mi}
          livenessProbe:
            httpGet: {path: /healthz, port: 9464}
      volumes:
        - name: config
          configMap: {name: tailfold-agent}
        - name: logs
          hostPath: {path: /var/log/pods, type: Directory}
        - name: state
          hostPath: {path: /var/lib/tailfold-agent, type: DirectoryOrCreate}
