#!/bin/bash
# usage: slurm.sh COMMAND...
# Runs the command beside a Slurm cluster of two nodes on loopback. Call it in network, process and
# mount namespaces of its own: the cluster has no authentication, and ends only with them.
set -euo pipefail
mount -t tmpfs tmpfs /run
state=/run/slurm
mkdir -p $state/{controller,node1,node2}
printf '%s\n' "127.0.0.1 localhost $(hostname -s)" "127.0.0.11 node1" "127.0.0.12 node2" >$state/hosts
mount --bind $state/hosts /etc/hosts
# Slurm resolves names only if some interface has an address other than 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
StateSaveLocation=$state/controller
SlurmctldPidFile=$state/controller/pid
SlurmdSpoolDir=$state/%n
SlurmdPidFile=$state/%n/pid
TmpFS=$state/%n
ReturnToService=2
NodeName=node1 NodeHostname=$(hostname -s) NodeAddr=127.0.0.11 Port=7001
NodeName=node2 NodeHostname=$(hostname -s) NodeAddr=127.0.0.12 Port=7002
PartitionName=all Nodes=node[1-2] Default=YES
END

/usr/sbin/slurmctld -D >$state/log 2>&1 &
until scontrol ping >/dev/null 2>&1; do sleep 0.1; done
for node in node1 node2; do /usr/sbin/slurmd -D -N $node >>$state/log 2>&1 & done
until [[ $(sinfo --noheader --states=idle --format=%D) == 2 ]]; do sleep 0.1; done
"$@" || { cat $state/log && false; }
