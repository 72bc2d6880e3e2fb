# One group of three replicas in controller mode. Pod N listens on 309N5, which is also its NodePort,
# and gives clients its node's address. For another group, copy this file with another name and
# other ports in place of 309.
apiVersion: v1
kind: Service
metadata:
  name: broker-a
spec:
  clusterIP: None
  # Nodes must find each other before they are ready.
  publishNotReadyAddresses: true
  selector: {app: broker-a}
  ports:
    - {name: ha, port: 10912}
---
apiVersion: v1
kind: Service
metadata:
  name: broker-a-0
spec:
  type: NodePort
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: broker-a-0}
  ports:
    - {name: main, port: 30905, nodePort: 30905}
    - {name: vip, port: 30903, nodePort: 30903}
---
apiVersion: v1
kind: Service
metadata:
  name: broker-a-1
spec:
  type: NodePort
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: broker-a-1}
  ports:
    - {name: main, port: 30915, nodePort: 30915}
    - {name: vip, port: 30913, nodePort: 30913}
---
apiVersion: v1
kind: Service
metadata:
  name: broker-a-2
spec:
  type: NodePort
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: broker-a-2}
  ports:
    - {name: main, port: 30925, nodePort: 30925}
    - {name: vip, port: 30923, nodePort: 30923}
---
# The one address for gRPC SDKs. Any replica takes any call.
apiVersion: v1
kind: Service
metadata:
  name: broker-a-grpc
spec:
  selector: {app: broker-a}
  ports:
    - {name: grpc, port: 8081}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: broker-a
spec:
  serviceName: broker-a
  replicas: 3
  podManagementPolicy: Parallel
  minReadySeconds: 30
  selector:
    matchLabels: {app: broker-a}
  template:
    metadata:
      labels: {app: broker-a}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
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
                  matchLabels: {app: broker-a}
      containers:
        - name: broker
          image: apogee
          command: [mqbroker]
          env:
            - name: INDEX
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - {name: APOGEE_brokerName, value: broker-a}
            - name: APOGEE_brokerIP1
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
            - {name: APOGEE_listenPort, value: "309$(INDEX)5"}
            - {name: APOGEE_brokerIP2, value: broker-a-$(INDEX).broker-a}
            - {name: APOGEE_haListenPort, value: "10912"}
            - {name: APOGEE_grpcServerPort, value: "8081"}
            - {name: APOGEE_namesrvAddr, value: "namesrv-0.namesrv:9876;namesrv-1.namesrv:9876"}
            - {name: APOGEE_enableControllerMode, value: "true"}
            - name: APOGEE_controllerAddr
              value: controller-0.controller:9878;controller-1.controller:9878;controller-2.controller:9878
            - {name: APOGEE_minInSyncReplicas, value: "2"}
            - {name: APOGEE_metricsExporterType, value: PROM}
            - {name: APOGEE_logFormat, value: json}
          ports:
            - {name: ha, containerPort: 10912}
            - {name: grpc, containerPort: 8081}
            - {name: metrics, containerPort: 5557}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 2Gi}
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
          requests: {storage: 100Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: broker-a
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: broker-a}
