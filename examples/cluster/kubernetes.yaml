# Three hosts of pipeline.toml. README.md says how to make the image, the ConfigMap and the Secret.
apiVersion: v1
kind: Service
metadata:
  name: flight-delays
spec:
  clusterIP: None
  selector:
    app: flight-delays
  ports:
    - name: http
      port: 9800
---
# The hosts need no fixed names. A StatefulSet gives each a disk that outlasts its pod, so that a
# restarted host fetches only what has changed.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: flight-delays
spec:
  serviceName: flight-delays
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: flight-delays
  template:
    metadata:
      labels:
        app: flight-delays
    spec:
      # On SIGTERM a host commits its partitions and leaves the group, within 30 s.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        # The job refuses a copy of its state that others can open, so the volume's modes must stay.
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: wasmill
          image: wasmill:0.1.0
          args:
            - run
            - /job/pipeline.toml
            - --log-format=json
            - --set=operators.aircraft.component=operator.wasm
            - --set=state.dir=/var/lib/wasmill/state
            - --set=http.listen=0.0.0.0:9800
            - --set=http.token=${HTTP_TOKEN}
          envFrom:
            - secretRef:
                name: flight-delays
          ports:
            - name: http
              containerPort: 9800
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            initialDelaySeconds: 30
          readinessProbe:
            httpGet: { path: /readyz, port: http }
          resources:
            requests: { cpu: "1", memory: 1Gi }
          volumeMounts:
            - { name: job, mountPath: /job, readOnly: true }
            - { name: disk, mountPath: /var/lib/wasmill }
      volumes:
        - name: job
          configMap:
            name: flight-delays
  volumeClaimTemplates:
    - metadata:
        name: disk
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
