# What every node of the compose files has in common.
services:
  node:
    image: bailee:local
    pull_policy: never
    environment:
      # Kafka clients are told where to connect next, and the host and the containers know the nodes
      # by different addresses. So each side has a listener of its own.
      BAILEE_LISTEN: 0.0.0.0:9091
      BAILEE_INTERNAL_LISTEN: 0.0.0.0:9092
      BAILEE_PEER_LISTEN: 0.0.0.0:9093
    healthcheck:
      test: [CMD, bailee, ready]
      interval: 2s
      timeout: 2s
      start_period: 60s
    # Above bailee.drain.timeout.ms (25 s) and the few seconds that handing over may add.
    stop_grace_period: 40s
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
