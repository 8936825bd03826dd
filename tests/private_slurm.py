"""A SLURM with accounting, for a test to mistreat. It needs root, and lives in its own networks.

The cluster `home` has the nodes n1 and n2, and `away` has n3. All but n2 share a network namespace
with the controllers and the drivers. A virtual cable joins n2's to that.
"""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from support import wait_for

PROGRAMS = ("ip", "munged", "mariadbd", "slurmdbd", "slurmctld", "slurmd")
HEAD, FAR = "10.77.0.1", "10.77.0.2"
NODES = {"home": {"n1": HEAD, "n2": FAR}, "away": {"n3": HEAD}}
COMMON = """
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock,cred_expire=10
"""
DATABASE = """
DbdHost=localhost
StorageType=accounting_storage/mysql
StorageUser=root
PidFile={folder}/slurmdbd.pid
"""
CLUSTER = """
ClusterName={name}
SlurmctldHost=localhost({head})
SlurmctldPort={port}
StateSaveLocation={folder}/state-{name}
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/{name}.pid
SlurmdPidFile={folder}/%n.pid
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=localhost
AccountingStoragePass={folder}/munge.sock
AccountingStorageEnforce=limits
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=2
MessageTimeout=5
ReturnToService=2
KillWait=5
MailProg=/bin/true
PartitionName=work Nodes=ALL Default=YES State=UP
PartitionName=drivers Nodes={first} State=UP
"""


def can_run():
    return os.geteuid() == 0 and all(map(shutil.which, PROGRAMS))


class PrivateSlurm:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="slurm-"))
        self.folder.chmod(0o755)  # munge insists
        self.spaces = {HEAD: f"{self.folder.name}-head", FAR: f"{self.folder.name}-far"}
        self.env = os.environ | {"SLURM_CONF": str(self.folder / "home.conf")}
        self.daemons = {}

    def inside(self, *command, at=HEAD):
        return ["nsenter", f"--net=/run/netns/{self.spaces[at]}", *map(str, command)]

    def __call__(self, *command, check=True, **options):
        options.setdefault("env", self.env)
        done = subprocess.run(self.inside(*command), capture_output=True, text=True, **options)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def _daemon(self, name, *command, at=HEAD, cluster="home"):
        env = os.environ | {
            "SLURM_CONF": str(self.folder / f"{cluster}.conf"),
            "MYSQL_UNIX_PORT": str(self.folder / "db.sock"),
        }
        with (self.folder / f"{name}.log").open("a") as log:
            self.daemons[name] = subprocess.Popen(
                self.inside(*command, at=at), env=env, stdout=log, stderr=log
            )

    def _network(self):
        for space in self.spaces.values():
            subprocess.check_call(["ip", "netns", "add", space])
        self(
            "ip", "link", "add", "cable", "type", "veth", "peer", "cable", "netns", self.spaces[FAR]
        )
        for address in self.spaces:
            for words in (
                f"addr add {address}/24 dev cable",
                "link set cable up",
                "link set lo up",
            ):
                subprocess.check_call(self.inside("ip", *words.split(), at=address))

    def _accounting(self):
        folder = self.folder
        self("mungekey", "-c", "-k", folder / "munge.key")
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self._daemon("munge", "munged", "-F", f"--socket={folder}/munge.sock", *files)
        database = "--no-defaults", "--user=root", f"--datadir={folder}/db"
        quick = "--innodb-flush-log-at-trx-commit=0", "--innodb-log-file-size=8M", "--debug-no-sync"
        self("mariadb-install-db", *database, *quick, "--skip-test-db")
        socket = f"--socket={folder}/db.sock"
        self._daemon("db", "mariadbd", *database, *quick, socket, "--skip-networking")
        wait_for((folder / "db.sock").exists, 60)
        (conf := folder / "slurmdbd.conf").write_text((COMMON + DATABASE).format(folder=folder))
        conf.chmod(0o600)
        self._daemon("slurmdbd", "slurmdbd", "-D")
        wait_for(lambda: self("sacctmgr", "-n", "show", "account", check=False), 60)

    def start(self):
        self._network()
        for port, (name, nodes) in enumerate(NODES.items(), 6830):
            places = {"folder": self.folder, "head": HEAD, "first": next(iter(nodes))}
            text = (COMMON + CLUSTER).format(name=name, port=port, **places)
            for node, address in nodes.items():
                text += (
                    f"NodeName={node} NodeHostname=localhost NodeAddr={address} Port=684{node[1]} "
                    f"CPUs=4 RealMemory=16000 Weight={node[1]}\n"
                )
            (self.folder / f"{name}.conf").write_text(text)
        self._accounting()
        for name, nodes in NODES.items():
            self("sacctmgr", "-i", "add", "cluster", name)
            (self.folder / f"state-{name}").mkdir()
            self._daemon(name, "slurmctld", "-D", cluster=name)
            for node, address in nodes.items():
                (self.folder / f"spool-{node}").mkdir()
                self._daemon(node, "slurmd", "-D", "-N", node, at=address, cluster=name)
        nodes = "sinfo", "--clusters=home,away", "-hN", "-p", "work", "-o", "%T"
        wait_for(lambda: self(*nodes, check=False).split().count("idle") == 3, 60)

    def jobs(self, cluster="home"):
        """The state of each live job, by its number and name."""
        lines = self("squeue", "-ah", "-M", cluster, "-o", "%i %j %T").splitlines()
        return {(row[0], row[1]): row[2] for line in lines if len(row := line.split()) == 3}

    def workers(self, cluster="home"):
        jobs = self.jobs(cluster).items()
        return {number: state for (number, name), state in jobs if name.startswith("plantbench-")}

    def reset(self):
        self.daemons["home"].send_signal(signal.SIGCONT)
        for cluster in NODES:
            self("scancel", "-M", cluster, "--user=root", check=False)
        self("sacctmgr", "-i", "modify", "user", "root", "set", "MaxSubmitJobs=-1", check=False)
        self("scontrol", "update", "PartitionName=work", "State=UP")
        self("scontrol", "update", "NodeName=n1,n2", "State=RESUME", check=False)
        wait_for(lambda: not any(map(self.jobs, NODES)), 60)

    def stop(self):
        for daemon in self.daemons.values():
            daemon.kill()
            daemon.wait()
        for space in self.spaces.values():
            subprocess.run(["ip", "netns", "delete", space])
        shutil.rmtree(self.folder, ignore_errors=True)
