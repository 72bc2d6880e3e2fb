# kubectl apply -k conf/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: apogee
resources: [namespace.yaml, namesrv.yaml, controller.yaml, broker-a.yaml]
images:
  # Build the Dockerfile, push it to your registry, and name it here.
  - {name: apogee, newName: registry.example.com/apogee, newTag: 0.1.0}
