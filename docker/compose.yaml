# docker compose -f docker/compose.yaml run --build --rm job
# No port is published, and inside the network every connection needs a certificate.
name: stacking

x-member: &member
  image: dask-stacking:1.0.0
  pull_policy: never
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    STACKING_CERTIFICATE: /tls/member.pem
    DASK_SCHEDULER_ADDRESS: tls://scheduler:8786
  # DATA may name a folder of the host that user 10001 can write.
  volumes: ["tls:/tls:ro", "${DATA:-data}:/data"]

services:
  certificates:
    image: dask-stacking:1.0.0
    build: { context: .., dockerfile: docker/Dockerfile }
    command: [sh, -c, "test -e /tls/member.pem || cluster/certificates.sh /tls member"]
    volumes: ["tls:/tls"]
    network_mode: none

  scheduler:
    <<: *member
    command: [cluster/scheduler.sh, 0.0.0.0]
    restart: unless-stopped
    depends_on: { certificates: { condition: service_completed_successfully } }

  worker:
    <<: *member
    command: [cluster/worker.sh, --nworkers=1]
    restart: unless-stopped
    deploy: { replicas: 2 }
    depends_on: [scheduler]

  job:
    <<: *member
    command: [cluster/with-tls.sh, stacking, demo, --out, /data/demo]
    depends_on: [worker]

volumes:
  data:
  tls:
