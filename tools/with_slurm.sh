#!/usr/bin/env bash
# Runs a command beside a private one-node Slurm on loopback, which ends with it:  tools/with_slurm.sh COMMAND...
# It needs slurmctld, slurmd, Slurm's clients and munge. The node claims two cores, 16 GB and a GPU, whatever the machine has.
set -euo pipefail
PATH=$PATH:/usr/sbin
state=$(mktemp -d /tmp/slurm.XXXXXX)
trap 'scancel --me 2> /dev/null || true; jobs -p | xargs -r kill; wait; rm -rf "$state"' EXIT
chmod 755 "$state"
export SLURM_CONF=$state/slurm.conf

read -r control node < <(python3 -c '
import socket
print(*(server.getsockname()[1] for server in [socket.create_server(("127.0.0.1", 0)) for _ in "ab"]))')
cat > "$SLURM_CONF" << END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmctldPort=$control
SlurmdPort=$node
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state
SlurmdSpoolDir=$state
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000 Gres=gpu:1
PartitionName=all Nodes=node Default=YES State=UP
END
echo "Name=gpu File=/dev/null" > "$state/gres.conf"

mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" 2>> "$state/log" &
ready() {
    for _ in {1..300}; do
        if "$@" &> /dev/null; then return; fi
        sleep 0.1
    done
    cat "$state/log" >&2
    echo "with_slurm.sh: error: Slurm did not start" >&2
    exit 1
}
ready test -S "$state/munge.socket"
slurmctld -D 2>> "$state/log" &
slurmd -D -N node 2>> "$state/log" &
ready sh -c 'sinfo --noheader --format %t | grep -qx idle'
"$@"
