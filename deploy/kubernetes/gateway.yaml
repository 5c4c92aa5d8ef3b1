apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: brisk
spec:
  gatewayClassName: agentgateway # or any other class that supports InferencePool
  listeners:
    - {name: http, protocol: HTTP, port: 80}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: brisk
spec:
  parentRefs:
    - name: brisk
  rules:
    - matches:
        - path: {type: PathPrefix, value: /v1} # which keeps /metrics inside the cluster
      backendRefs:
        - {group: inference.networking.k8s.io, kind: InferencePool, name: brisk}
      timeouts:
        request: 0s # none, since a reply can stream for minutes
