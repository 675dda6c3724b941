# shellcheck shell=bash
# A Slurm cluster on one machine: a login node and the compute nodes n1 to n4. Each has network,
# mount, host-name and process namespaces of its own, on a bridge with no route out. All see one
# /shared, and each compute node has a private /local, which the login node sees as /disks/NODE.
#
# Source this in new namespaces, which become the login node. All of it ends with that shell.
nodes=(n1 n2 n3 n4)
export SLURM_CONF=/run/slurm/slurm.conf

skip() {
    echo "skipped: $1"
    exit 77
}

# await SECONDS WHAT COMMAND...: wait until the command succeeds.
await() {
    local deadline=$((SECONDS + $1))
    until "${@:3}"; do
        [ $SECONDS -lt $deadline ] || { echo "FAILED: timed out waiting for $2" >&2 && exit 1; }
        sleep 0.2
    done
}

# enter_new_root FOLDER: switch to a copy of the root in which the cluster's own folders can be
# made, so that the machine itself gets no /shared or /local.
enter_new_root() {
    mount -t tmpfs root "$1" || skip "cannot mount a file system"
    cd "$1" || exit
    mkdir -p old run/slurm shared local disks
    for entry in /*; do
        if [ -L "$entry" ]; then
            cp -P "$entry" .
        elif [ -d "$entry" ] && [ ! -e ".$entry" ]; then
            mkdir ".$entry"
            mount --rbind "$entry" ".$entry"
        fi
    done
    chmod 755 .
    pivot_root . old || skip "cannot change the root"
    cd /shared || exit
}

make_network() {
    hostname login
    ip link set lo up
    ip link add cluster type bridge || skip "no bridge devices"
    ip address add 192.0.2.100/24 dev cluster
    ip link set cluster up
    printf '127.0.0.1 localhost\n192.0.2.100 login\n' >/run/hosts
    for node in "${nodes[@]}"; do
        ip netns add "$node" || skip "cannot add a network namespace"
        ip link add "$node" type veth peer name eth0 netns "$node" || skip "no veth devices"
        ip link set "$node" master cluster up
        ip -n "$node" address add "192.0.2.${node#n}/24" dev eth0
        ip -n "$node" link set eth0 up
        ip -n "$node" link set lo up
        echo "192.0.2.${node#n} $node" >>/run/hosts
    done
    mount --bind /run/hosts /etc/hosts
}

write_configuration() {
    cat >$SLURM_CONF <<END
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket=/run/slurm/munge.socket,cred_expire=10
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool-%n
SlurmctldPidFile=/run/slurm/login.pid
SlurmdPidFile=/run/slurm/%n.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/linear
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=n[1-4] CPUs=2
PartitionName=all Nodes=ALL Default=YES
END
    echo CgroupPlugin=cgroup/v1 >/run/slurm/cgroup.conf
}

# boot NODE: start a compute node. `$!` is then the process whose end powers it off.
boot() {
    mkdir -p "/disks/$1"
    # shellcheck disable=SC2016 # The node's shell expands these.
    ip netns exec "$1" unshare --uts --ipc --pid --mount-proc --kill-child bash -c '
        hostname "$0" && mount --bind "/disks/$0" /local && mount -t tmpfs none /disks &&
            mount -t tmpfs none /dev/shm && { slurmd -D & wait; }' "$1" >"/run/slurm/$1.log" 2>&1 &
}

all_nodes_are_idle() {
    [ "$(sinfo --noheader --states=idle --responding --format=%D)" = ${#nodes[@]} ]
}

# start_cluster EMPTY_FOLDER
start_cluster() {
    enter_new_root "$1"
    make_network
    write_configuration
    mungekey --create --keyfile=/run/slurm/munge.key
    munged --force --socket=/run/slurm/munge.socket --key-file=/run/slurm/munge.key \
        --pid-file=/run/slurm/munge.pid --log-file=/run/slurm/munge.log \
        --seed-file=/run/slurm/munge.seed
    slurmctld -D >/run/slurm/login.log 2>&1 &
    for node in "${nodes[@]}"; do boot "$node"; done
    await 60 "the nodes to start" all_nodes_are_idle
}
