# One agent on each node, which sends all container logs to an HTTP receiver.
# First: kubectl create secret generic tailfold --from-literal=receiver-url=...
apiVersion: v1
kind: ConfigMap
metadata:
  name: tailfold-node
data:
  tailfold.toml: |
    state_dir = "/var/lib/tailfold"
    listen = "0.0.0.0:9464"

    [[source]]
    type = "file"
    paths = ["/var/log/pods"]
    exclude = ["*_tailfold-*"]

    [enrich]
    set = { node = "${NODE_NAME}" }
    redact = true

    [[sink]]
    type = "webhook"
    url = "${LOG_RECEIVER_URL}"
    preset = "ndjson"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tailfold-node
spec:
  selector:
    matchLabels: {app: tailfold-node}
  template:
    metadata:
      labels: {app: tailfold-node}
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
            - name: LOG_RECEIVER_URL
              valueFrom:
                secretKeyRef: {name: tailfold, key: receiver-url}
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
          configMap: {name: tailfold-node}
        - name: logs
          hostPath: {path: /var/log/pods, type: Directory}
        - name: state
          hostPath: {path: /var/lib/tailfold-node, type: DirectoryOrCreate}
