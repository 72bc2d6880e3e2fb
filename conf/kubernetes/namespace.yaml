apiVersion: v1
kind: Namespace
metadata:
  name: apogee
  labels:
    pod-security.kubernetes.io/enforce: restricted
