apiVersion: apps/v1
kind: Deployment
metadata:
  name: brisk
spec:
  replicas: 2
  selector:
    matchLabels: {app: brisk}
  template:
    metadata:
      labels: {app: brisk}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 80 # more than the pause and the drain below
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: brisk
          image: brisk
          args:
            - serve
            - HuggingFaceTB/SmolLM2-1.7B-Instruct
            - --quant=Q8_0
            - --api-key-file=/etc/brisk/key
            - --public-metrics # the picker cannot send a key
            - --drain-timeout=60
          ports:
            - {name: http, containerPort: 8080}
          resources: # brisk fits its threads and its cache to the limits
            limits: {cpu: 4, memory: 8Gi}
          startupProbe: # half an hour to download and load
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            failureThreshold: 360
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe: # a failed GPU needs a restart
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop: # the picker must learn that the pod is going before brisk refuses requests
              sleep: {seconds: 10}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: key, mountPath: /etc/brisk, readOnly: true}
      volumes:
        - name: models
          emptyDir: {}
        - name: key
          secret: {secretName: brisk-key, defaultMode: 0440}
---
apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata:
  name: brisk
spec:
  selector:
    matchLabels: {app: brisk}
  targetPorts:
    - number: 8080
  endpointPickerRef:
    name: brisk-picker
    port: {number: 9002}
    failureMode: FailOpen # without the picker, requests miss their caches and still get answers
