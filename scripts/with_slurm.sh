#!/usr/bin/env bash
# Start a one-node Slurm of its own, with munge, run the given command against it, and stop it again.
set -euo pipefail
PATH="$PATH:/usr/sbin"
for program in munged slurmctld slurmd sbatch; do
    command -v "$program" >/dev/null || {
        echo "$program is missing. On Debian: apt-get install munge slurmctld slurmd slurm-client" >&2
        exit 1
    }
done

home=$(mktemp -d)
export SLURM_CONF="$home/slurm.conf"
daemons=()
stop() {
    if [ -e "$home/ready" ]; then
        scancel --user "$(id -un)" || true
        for _ in $(seq 30); do [ -z "$(squeue --noheader)" ] && break; sleep 1; done
    fi
    kill "${daemons[@]}" 2>/dev/null || true
    wait
    rm -rf "$home"
}
trap stop EXIT

read -r controller node < <(python3 -c "
import socket
pair = [socket.create_server(('127.0.0.1', 0)) for _ in range(2)]
print(*(each.getsockname()[1] for each in pair))")
chmod 755 "$home"
(umask 077 && head -c 128 /dev/urandom >"$home/munge.key")
mkdir "$home/state" "$home/spool"
cat >"$SLURM_CONF" <<CONF
ClusterName=tdlib
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$controller
SlurmdPort=$node
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$home/munge.socket
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
KillWait=2
NodeName=one NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=test Nodes=one Default=YES
CONF

munged --foreground --force --socket "$home/munge.socket" --key-file "$home/munge.key" \
    --pid-file "$home/munged.pid" --seed-file "$home/munged.seed" >"$home/munged.log" 2>&1 &
daemons+=($!)
for _ in $(seq 50); do [ -S "$home/munge.socket" ] && break; sleep 0.1; done
slurmctld -D >"$home/slurmctld.log" 2>&1 &
daemons+=($!)
slurmd -D -N one >"$home/slurmd.log" 2>&1 &
daemons+=($!)

for _ in $(seq 30); do
    if [ "$(timeout 2 sinfo --noheader --format %t 2>/dev/null)" = idle ]; then
        touch "$home/ready"
        "$@"
        exit
    fi
    sleep 1
done
echo "Slurm did not start." >&2
tail -n 20 "$home"/*.log >&2
exit 1
