#!/bin/sh
# Takes the timer away with the package, but not for an upgrade. dpkg says "remove", and rpm counts the versions left.
case $1 in
remove | 0) /usr/bin/nodetrust timer disable --quiet || echo "nodetrust: the timer could not be removed" >&2 ;;
esac
