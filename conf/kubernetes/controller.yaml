# A controller of three nodes.
apiVersion: v1
kind: Service
metadata:
  name: controller
spec:
  clusterIP: None
  # Nodes must find each other before they are ready.
  publishNotReadyAddresses: true
  selector: {app: controller}
  ports:
    - {name: main, port: 9878}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: controller
spec:
  serviceName: controller
  replicas: 3
  podManagementPolicy: Parallel
  minReadySeconds: 30
  selector:
    matchLabels: {app: controller}
  template:
    metadata:
      labels: {app: controller}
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
                  matchLabels: {app: controller}
      containers:
        - name: controller
          image: apogee
          command: [mqcontroller]
          env:
            - name: INDEX
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - {name: APOGEE_controllerDLegerSelfId, value: n$(INDEX)}
            - name: APOGEE_controllerDLegerPeers
              value: n0-controller-0.controller:9878;n1-controller-1.controller:9878;n2-controller-2.controller:9878
            - {name: APOGEE_metricsExporterType, value: PROM}
            - {name: APOGEE_logFormat, value: json}
          ports:
            - {name: main, containerPort: 9878}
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
  name: controller
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: controller}
