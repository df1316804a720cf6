apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: StatefulSet
      metadata:
        name: svp
      spec:
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: svp
                image: svp-stream:gpu
                resources:
                  requests: {nvidia.com/gpu: 1, memory: 8Gi}
                  limits: {nvidia.com/gpu: 1, memory: 12Gi}
                startupProbe:
                  failureThreshold: 720 # TensorRT's engines are built first.
