# One aggregator for each partition. They fold what the agents publish, and alert once for the whole fleet.
# First: kubectl create secret generic tailfold --from-literal=slack-url=...
apiVersion: v1
kind: ConfigMap
metadata:
  name: tailfold-aggregator
data:
  tailfold.toml: |
    state_dir = "/var/lib/tailfold/state"
    listen = "0.0.0.0:9464"

    [[source]]
    type = "nats"
    url = "nats://nats:4222"
    stream = "logs"
    take = ["${ORDINAL}"]

    [[sink]]
    type = "webhook"
    url = "${SLACK_URL}"
    preset = "slack"
    resolve_after = "15m"
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tailfold-aggregator
spec:
  # As many as the agents have partitions.
  replicas: 2
  serviceName: tailfold-aggregator
  selector:
    matchLabels: {app: tailfold-aggregator}
  template:
    metadata:
      labels: {app: tailfold-aggregator}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tailfold
          image: tailfold:0.1.0
          args: [run, /etc/tailfold/tailfold.toml]
          env:
            - name: ORDINAL
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - name: SLACK_URL
              valueFrom:
                secretKeyRef: {name: tailfold, key: slack-url}
          volumeMounts:
            - {name: config, mountPath: /etc/tailfold, readOnly: true}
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
          configMap: {name: tailfold-aggregator}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
