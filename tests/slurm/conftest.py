import shlex
import shutil

import pytest

from support.site import Site
from support.slurm import NODES, running_slurm
from support.waiting import until


@pytest.fixture(scope="session")
def cluster():
    with running_slurm() as made:
        yield made


@pytest.fixture
def slurm(cluster):
    """Healthy and empty, whatever the test before did to it."""
    yield cluster
    if "slurmctld" not in cluster.daemons:
        cluster.start_controller()
    cluster.daemons["slurmctld"].resume()
    for node in NODES:
        cluster.network.connect(node)
        cluster.run("scontrol", "update", f"NodeName={node}", "State=RESUME", check=False)
    cluster.admit("UP")
    cluster.run("scancel", "--me")
    until(lambda: not cluster.open_jobs())


class ClusterSite(Site):
    def __init__(self, root, slurm, database_url=None):
        super().__init__(root, database_url)
        self.environment |= slurm.variables
        self.set(executor="slurm")

    def wrap(self, command, script):
        """Puts a shell script in a Slurm command's place. In it, `real "$@"` runs the command."""
        wrapper = self.root / "bin" / command
        wrapper.parent.mkdir(exist_ok=True)
        wrapper.write_text(f'#!/bin/sh\nreal() {{ {shlex.quote(shutil.which(command))} "$@"; }}\n{script}\n')
        wrapper.chmod(0o755)
        self.environment["PATH"] = f"{wrapper.parent}:{self.environment['PATH']}"
        return wrapper


@pytest.fixture
def site_at(slurm):
    return lambda root, database_url=None: ClusterSite(root, slurm, database_url)


@pytest.fixture
def site(tmp_path, site_at):
    with site_at(tmp_path) as made:
        yield made
