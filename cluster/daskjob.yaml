# One night's scoring on a cluster of its own, for the Dask Kubernetes operator. It needs:
#   the image of docker/Dockerfile, in a registry of yours
#   a ReadWriteMany claim named stacking-data, which user 10001 can read and write
#   cluster/certificates.sh tls pod
#   kubectl create secret generic stacking-tls \
#     --from-file=tls/ca.pem --from-file=tls/pod.pem --from-file=tls/pod.key
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: nightly
spec:
  job:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: &user
        runAsNonRoot: true
        runAsUser: 10001
        # No fsGroup: each mount would change the ctime of every file on the claim.
        runAsGroup: 10001
      volumes: &volumes
        - name: data
          persistentVolumeClaim: { claimName: stacking-data }
        - name: tls
          secret: { secretName: stacking-tls, defaultMode: 292 } # 0444, as root owns the files
      containers:
        - name: job
          image: &image dask-stacking:1.0.0
          args:
            - cluster/with-tls.sh
            - dask-submit
            - --timeout=600
            - jobs/nightly_scoring.py
            - /data/models/current
            - /data/in/{date}.parquet
            - /data/scores
          env: &env
            - { name: STACKING_CERTIFICATE, value: /tls/pod.pem }
            # The operator would give a tcp:// address.
            - { name: DASK_SCHEDULER_ADDRESS, value: "tls://nightly-scheduler:8786" }
          volumeMounts: &mounts
            - { name: data, mountPath: /data }
            - { name: tls, mountPath: /tls, readOnly: true }
  cluster:
    spec:
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          volumes: *volumes
          containers:
            - name: scheduler
              image: *image
              args: [cluster/scheduler.sh, 0.0.0.0]
              env: [{ name: STACKING_CERTIFICATE, value: /tls/pod.pem }]
              volumeMounts: [{ name: tls, mountPath: /tls, readOnly: true }]
              ports: [{ name: tcp-comm, containerPort: 8786, protocol: TCP }]
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: nightly
            dask.org/component: scheduler
          ports: [{ name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP }]
      worker:
        replicas: 4
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          volumes: *volumes
          containers:
            - name: worker
              image: *image
              args: [cluster/worker.sh, --nworkers=1]
              env: *env
              volumeMounts: *mounts
              resources:
                requests: { cpu: "1", memory: 4Gi }
                limits: { memory: 4Gi }
