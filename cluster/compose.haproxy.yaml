# Three nodes behind one address: 127.0.0.1:9092 from the host, haproxy:9092 on the network
# bailee-haproxy_default.
name: bailee-haproxy

x-cluster: &cluster
  BAILEE_PEERS: 1=node1:9093,2=node2:9093,3=node3:9093
  BAILEE_ADVERTISE: 127.0.0.1:9092
  BAILEE_INTERNAL_ADVERTISE: haproxy:9092

services:
  haproxy:
    image: ${HAPROXY_IMAGE:-haproxy:2.6}
    entrypoint: [haproxy, -db, -W, -f, /haproxy.cfg]
    user: "65532:65532"
    ports: ["127.0.0.1:9092:9091", "127.0.0.1:8404:8404"]
    volumes: ["./haproxy.cfg:/haproxy.cfg:ro"]
    depends_on:
      node1: { condition: service_healthy }
      node2: { condition: service_healthy }
      node3: { condition: service_healthy }
    # The image's own signal waits for the clients to leave, which they never do.
    stop_signal: SIGTERM
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

  node1:
    extends: { file: node.yaml, service: node }
    build: { context: .., dockerfile: cluster/Dockerfile }
    environment:
      <<: *cluster
      BAILEE_NODE_ID: 1
      BAILEE_API_ADVERTISE: 127.0.0.1:9094
      BAILEE_INTERNAL_API_ADVERTISE: node1:9094
    ports: ["127.0.0.1:9094:9094"]
    volumes: ["node1:/data"]

  node2:
    extends: { file: node.yaml, service: node }
    environment:
      <<: *cluster
      BAILEE_NODE_ID: 2
      BAILEE_API_ADVERTISE: 127.0.0.1:9194
      BAILEE_INTERNAL_API_ADVERTISE: node2:9094
    ports: ["127.0.0.1:9194:9094"]
    volumes: ["node2:/data"]

  node3:
    extends: { file: node.yaml, service: node }
    environment:
      <<: *cluster
      BAILEE_NODE_ID: 3
      BAILEE_API_ADVERTISE: 127.0.0.1:9294
      BAILEE_INTERNAL_API_ADVERTISE: node3:9094
    ports: ["127.0.0.1:9294:9094"]
    volumes: ["node3:/data"]

volumes:
  node1:
  node2:
  node3:
