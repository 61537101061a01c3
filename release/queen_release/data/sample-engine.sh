#!/bin/sh
# A sample that stands in for Queen's engine. It runs no workers: it only starts and stops alike.
if [ "$1" = --version ]; then
    echo "queen-supervisor @VERSION@"
    exit 0
fi
stopping=
trap 'stopping=yes' TERM INT HUP
echo "sample engine: running as PID $$"
while [ -z "$stopping" ]; do
    sleep 0.1
done
echo "sample engine: draining"
sleep 0.2
echo "sample engine: drained"
