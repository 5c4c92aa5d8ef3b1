# The endpoint picker, which the gateway asks where each request should go.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: brisk-picker
spec:
  replicas: 1 # pickers do not share what they know of the caches
  selector:
    matchLabels: {app: brisk-picker}
  template:
    metadata:
      labels: {app: brisk-picker}
    spec:
      serviceAccountName: brisk-picker
      terminationGracePeriodSeconds: 90 # replies stream through it, and it drains for 30 s first
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: picker
          image: ghcr.io/llm-d/llm-d-router-endpoint-picker:v0.10.0
          args:
            - --pool-name=brisk
            - --pool-namespace=$(NAMESPACE)
            - --config-file=/etc/picker/picker-config.yaml
            - --metrics-endpoint-auth=false # that would need rights across the cluster
            - --enable-pprof=false
            - --tracing=false
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: grpc, containerPort: 9002}
            - {name: health, containerPort: 9003}
            - {name: metrics, containerPort: 9090}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          readinessProbe:
            grpc: {port: 9003, service: readiness}
            periodSeconds: 5
          livenessProbe:
            grpc: {port: 9003, service: liveness}
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/picker, readOnly: true}
      volumes:
        - name: config
          configMap: {name: brisk-picker}
---
apiVersion: v1
kind: Service
metadata:
  name: brisk-picker
spec:
  selector: {app: brisk-picker}
  ports:
    - {name: grpc, port: 9002, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: brisk-picker
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: brisk-picker
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [inference.networking.k8s.io]
    resources: [inferencepools]
    verbs: [get, list, watch]
  - apiGroups: [llm-d.ai, inference.networking.x-k8s.io] # watched if the cluster has them
    resources: [inferenceobjectives, inferencemodelrewrites]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: brisk-picker
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: brisk-picker}
subjects:
  - {kind: ServiceAccount, name: brisk-picker}
