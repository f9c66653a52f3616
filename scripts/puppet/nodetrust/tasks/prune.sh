#!/bin/sh
# Bolt keeps a module's layout on the target for a task that names files.
exec /bin/sh "$(dirname "$0")/../files/task.sh" 'pki prune'
