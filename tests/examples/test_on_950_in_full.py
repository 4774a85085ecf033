"""Optional: the examples on the Ascend 950 as they are, with all cases and the search."""

import pytest
from examples.on_950 import OTHERS, assert_passes_or_is_refused

pytestmark = pytest.mark.optional


@pytest.mark.native
@pytest.mark.parametrize("path", OTHERS, ids=lambda path: path.stem)
def test_it_passes_or_is_refused(path):
    assert_passes_or_is_refused(path, effort=1)
