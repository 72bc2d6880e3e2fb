# Two name servers. Clients outside the cluster reach them at port 30876 of any node.
apiVersion: v1
kind: Service
metadata:
  name: namesrv
spec:
  clusterIP: None
  # Nodes must find each other before they are ready.
  publishNotReadyAddresses: true
  selector: {app: namesrv}
  ports:
    - {name: main, port: 9876}
---
apiVersion: v1
kind: Service
metadata:
  name: namesrv-external
spec:
  type: NodePort
  selector: {app: namesrv}
  ports:
    - {name: main, port: 9876, nodePort: 30876}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: namesrv
spec:
  serviceName: namesrv
  replicas: 2
  podManagementPolicy: Parallel
  minReadySeconds: 30
  selector:
    matchLabels: {app: namesrv}
  template:
    metadata:
      labels: {app: namesrv}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 3000
        runAsGroup: 3000
        fsGroup: 3000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: namesrv}
      containers:
        - name: namesrv
          image: apogee
          command: [mqnamesrv]
          env:
            - {name: APOGEE_metricsExporterType, value: PROM}
            - {name: APOGEE_logFormat, value: json}
          ports:
            - {name: main, containerPort: 9876}
            - {name: metrics, containerPort: 5557}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/apogee}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: namesrv
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: namesrv}
