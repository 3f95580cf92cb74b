#!/bin/bash
# Adds the files in image/ to the Debian in $1/root, and makes $1/disk of it.
set -euo pipefail
root=$1/root
cp -r "$(dirname "$0")/image/." "$root"
# cloud-init would wait for a lease, and for answers from DNS.
rm -f "$root/sbin/dhclient" "$root/etc/resolv.conf"
mkdir -p "$root/etc/ecs"
systemctl --quiet --root "$root" add-wants sysinit.target vpc.service remote.service
systemctl --quiet --root "$root" add-wants multi-user.target ecs.service

container=$(mktemp -d)
mkdir "$container/bin"
cp "$root/bin/busybox" "$root/opt/test/probe.sh" "$container/bin"
ln -s busybox "$container/bin/sh"
tar -C "$container" -cf "$root/opt/test/container.tar" .
rm -r "$container"

rm -f "$1/disk.part"
mke2fs -q -t ext4 -d "$root" "$1/disk.part" 3G
mv "$1/disk.part" "$1/disk"
