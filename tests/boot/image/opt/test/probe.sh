#!/bin/sh
# Prints those of the given addresses that take a connection.
for address; do
  (busybox nc -w 3 "$address" 80 -e /bin/busybox true 2> /dev/null && echo "$address") &
done
wait
