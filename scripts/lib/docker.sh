# shellcheck shell=bash
# A throwaway Docker engine, and images for it that need no registry. Needs tools.sh, and root.
#
#   need_docker
#   with_engine BAILEE_BINARY COMMAND...

# Debian's docker-compose is version 1, which cannot read the files in cluster/.
need_docker() {
  ((EUID == 0)) || die "a Docker engine needs root"
  need_command dockerd docker.io
  need_haproxy
  need_packages dnsmasq-base iproute2 iptables nftables
  docker compose version &>/dev/null && return
  local conda=${cache:?}/docker-compose
  if [[ ! -d $conda/bin ]]; then
    have micromamba || die "install Docker Compose, or micromamba to fetch it"
    say "Installing Docker Compose"
    micromamba create --quiet --yes --prefix "$conda" --channel conda-forge docker-compose >&2
  fi
  export DOCKER_CONFIG=$conda/config
  mkdir -p "$DOCKER_CONFIG/cli-plugins"
  ln -sf "$(find "$conda" -type f -name docker-compose -print -quit)" "$DOCKER_CONFIG/cli-plugins"
}

# with_engine BAILEE_BINARY COMMAND...
#
# Runs COMMAND beside a new engine that has the images of build_local_images. The two have network,
# mount and process namespaces of their own, so the machine's firewall is not touched and nothing
# outlives COMMAND. It reaches the published ports but not the internet: install what it needs first.
with_engine() (
  # Lives on through an interrupt, to clean up.
  trap : INT TERM
  local folder status=0
  folder=$(mktemp -d -t bailee-engine-XXXXXX)
  # shellcheck disable=SC2016 # The inner shell expands these.
  unshare --net --mount-proc --pid --kill-child bash -euo pipefail -c '
    source "$0/tools.sh"
    source "$0/docker.sh"
    start_engine "$1"
    build_local_images "$2"
    "${@:3}"' "${root:?}/scripts/lib" "$folder" "$@" || status=$?
  find /sys/fs/cgroup -depth -type d -path "*/${folder##*/}*" -delete
  rm -rf "$folder"
  exit "$status"
)

# start_engine FOLDER; only for with_engine's namespaces.
start_engine() {
  # Or the engine would share the sockets of one that the machine already runs.
  mount -t tmpfs tmpfs /run
  ip link set lo up
  echo '{}' >"$1/daemon.json"
  unset DOCKER_CONTEXT
  export DOCKER_HOST=unix:///run/docker.sock RIG_THROWAWAY_ENGINE=1
  # The engine passes the name of a stopped container on to a DNS server, and with none in reach,
  # clients wait out their timeouts. This one knows no name, and says so.
  dnsmasq --conf-file=/dev/null --no-resolv --no-hosts --address=/#/
  dockerd --config-file "$1/daemon.json" --data-root "$1/data" --cgroup-parent "/${1##*/}" \
    --exec-opt native.cgroupdriver=cgroupfs --bip 172.17.0.1/16 --dns 172.17.0.1 &>"$1/log" &
  engine_pid=$!
  trap stop_engine EXIT
  trap 'exit 130' INT TERM
  until docker version &>/dev/null; do
    kill -0 "$engine_pid" 2>/dev/null || die "the engine did not start: $(tail "$1/log")"
    sleep 0.2
  done
}

# A paused container would not die with its namespace.
stop_engine() {
  docker ps --all --quiet | xargs --no-run-if-empty docker rm --force >/dev/null || true
  kill "$engine_pid" 2>/dev/null && wait "$engine_pid"
}

# build_local_images BAILEE_BINARY
#
# Builds bailee:local, which the compose files run, and a stand-in for HAProxy's own image.
build_local_images() {
  local folder
  folder=$(mktemp -d)
  "$root/cluster/make-root" bailee "$1" "$folder/bailee"
  docker build --quiet --file "$root/cluster/Dockerfile" --target prebuilt --tag bailee:local \
    "$folder/bailee" >/dev/null
  export HAPROXY_IMAGE=bailee-haproxy:local
  "$root/cluster/make-root" haproxy "$(command -v haproxy)" "$folder/haproxy"
  tar -C "$folder/haproxy" -c . | docker import - "$HAPROXY_IMAGE" >/dev/null
  rm -rf "$folder"
}
