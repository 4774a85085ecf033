"""A case can say on which ranks its requirement has to fail."""

import pytest
from support import write_kernel

from ascgen.cli.main import main

KERNEL = """
@asc.kernel(cores=1)
def picky():
    asc.require(asc.rank() == 1, "not this rank")

@picky.case()
def three(rng):
    return asc.Case([{{}}] * 3, {options})
"""


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("error='not this', error_ranks=np.array([2, 0])", ""),
        (
            "error='not this', error_ranks=[0]",
            "on ranks [0], but it came on ranks [0, 2]",
        ),
        (
            "error='requirement', error_ranks=range(3)",
            "on ranks [0, 1, 2], but it came on",
        ),
        ("error='not this', error_ranks=[3]", "error_ranks= takes a list"),
        ("error='not this', error_ranks=0", "error_ranks= takes a list"),
        ("error_ranks=[0]", "error_ranks= takes a list"),
    ],
)
def test_the_ranks_must_be_exactly_those(tmp_path, capsys, options, complaint):
    status = main(["test", str(write_kernel(tmp_path, KERNEL.format(options=options)))])
    assert status == bool(complaint) and complaint in capsys.readouterr().err
