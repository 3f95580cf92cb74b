#!/bin/bash
# The guest has no network device. Its eth0 leads to a namespace that holds the metadata server.
set -euo pipefail
[ "$(ls /sys/class/net)" = lo ] || { echo "this is only for the test guest" >&2; exit 2; }

ip netns add vpc
ip link add eth0 type veth peer name eth0 netns vpc
ip -batch - <<'HOST'
address add 10.0.1.2/24 dev eth0
address add fd01:1::2/64 dev eth0 nodad
link set eth0 up
route add default via 10.0.1.1
route add ::/0 via fd01:1::1
HOST
ip -n vpc -batch - <<'VPC'
address add 10.0.1.1/24 dev eth0
address add fd01:1::1/64 dev eth0 nodad
link set eth0 up
link set lo up
address add 169.254.169.254 dev lo
address add fd00:ec2::254 dev lo
address add 198.51.100.1 dev lo
route add fd01::/16 via fd01:1::2
VPC
exec ip netns exec vpc python3 /opt/test/metadata.py
