# Three nodes: 127.0.0.1:9092 from the host, node1:9092 on the network bailee_default.
name: bailee

x-cluster: &cluster
  BAILEE_PEERS: 1=node1:9093,2=node2:9093,3=node3:9093

services:
  node1:
    extends: { file: node.yaml, service: node }
    build: { context: .., dockerfile: cluster/Dockerfile }
    environment:
      <<: *cluster
      BAILEE_NODE_ID: 1
      BAILEE_ADVERTISE: 127.0.0.1:9092
      BAILEE_API_ADVERTISE: 127.0.0.1:9094
      BAILEE_INTERNAL_ADVERTISE: node1:9092
    ports: ["127.0.0.1:9092:9091", "127.0.0.1:9094:9094"]
    volumes: ["node1:/data"]

  node2:
    extends: { file: node.yaml, service: node }
    environment:
      <<: *cluster
      BAILEE_NODE_ID: 2
      BAILEE_ADVERTISE: 127.0.0.1:9192
      BAILEE_API_ADVERTISE: 127.0.0.1:9194
      BAILEE_INTERNAL_ADVERTISE: node2:9092
    ports: ["127.0.0.1:9192:9091", "127.0.0.1:9194:9094"]
    volumes: ["node2:/data"]

  node3:
    extends: { file: node.yaml, service: node }
    environment:
      <<: *cluster
      BAILEE_NODE_ID: 3
      BAILEE_ADVERTISE: 127.0.0.1:9292
      BAILEE_API_ADVERTISE: 127.0.0.1:9294
      BAILEE_INTERNAL_ADVERTISE: node3:9092
    ports: ["127.0.0.1:9292:9091", "127.0.0.1:9294:9094"]
    volumes: ["node3:/data"]

volumes:
  node1:
  node2:
  node3:
