"""Which examples the Ascend 950 can run, as their kernels show, and what each must then pass."""

from cli.calling import ascgen
from support import EXAMPLES

from ascgen.driver.loader import load
from ascgen.driver.project.settings import options_for
from ascgen.emit.peers import rdma_writes

SOC = "Ascend950PR_9599"
# An example whose own chip this is has the tests of every example.
OTHERS = [p for p in sorted(EXAMPLES.glob("*.py")) if options_for(str(p)).soc != SOC]


def missing_feature(path):
    """What the example needs and the Ascend 950 lacks, or None."""
    with load(str(path), options_for(str(path)).chip.arch) as compiled:
        if any(kernel.has_cubes for kernel in compiled.module.kernels):
            return "cube cores"
        return "RDMA" if rdma_writes(compiled.module) else None


def assert_passes_or_is_refused(path, effort):
    words = "check", "--strict", "--effort", effort, "--soc", SOC, path
    status, out, err = ascgen(*words)
    if feature := missing_feature(path):
        assert status == 1 and f"does not support {feature} on Ascend 950" in err
        return
    assert (status, err) == (0, "") and " passed" in out, err
    status, out, err = ascgen("test", "--on", "cpu", "--soc", SOC, path)
    assert status == 0 and out.endswith(" passed\n"), err
