#!/bin/bash
# Notes the cluster that it would join, and serves task credentials where the real one does.
set -euo pipefail
sysctl -q net.ipv4.conf.all.route_localnet=1
iptables -t nat -A PREROUTING -d 169.254.170.2 -p tcp --dport 80 \
  -j DNAT --to-destination 127.0.0.1:51679
echo "${ECS_CLUSTER:-default}" >> /var/log/joined
exec busybox httpd -f -p 51679
