# The namespace in which commands run. Keep it for that alone: whoever can make pods there can read its Secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hexward-sandboxes
resources:
  - namespace.yaml
  - roles.yaml
