# Replicas of brisk behind an inference gateway; see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: brisk
resources: [replicas.yaml, picker.yaml, gateway.yaml]
configMapGenerator:
  - name: brisk-picker
    files: [picker-config.yaml]
images:
  - name: brisk
    newName: registry.example.com/brisk # where you pushed the image
    newTag: latest
