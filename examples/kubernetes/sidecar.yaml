# A native sidecar (Kubernetes 1.29 and later) that alerts on the log files of the application beside it.
# First: kubectl create secret generic tailfold --from-literal=slack-url=...
apiVersion: v1
kind: Pod
metadata:
  name: app-with-tailfold
spec:
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: tailfold
      image: tailfold:0.1.0
      restartPolicy: Always
      args: [-f, /var/log/app, --webhook, $(SLACK_URL), --state, /var/lib/tailfold/state, --listen, "0.0.0.0:9464"]
      env:
        - name: SLACK_URL
          valueFrom:
            secretKeyRef: {name: tailfold, key: slack-url}
      volumeMounts:
        - {name: logs, mountPath: /var/log/app, readOnly: true}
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
  containers:
    - name: app
      image: busybox:1.37
      command: [sh, -c, 'while sleep 5; do echo "ERROR order $RANDOM failed" >> /var/log/app/app.log; done']
      volumeMounts:
        - {name: logs, mountPath: /var/log/app}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      resources:
        limits: {cpu: 100m, memory: 16Mi}
  volumes:
    - {name: logs, emptyDir: {}}
    - {name: state, emptyDir: {}}
