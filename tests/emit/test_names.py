"""A name changes only if C++ or the vendor owns it."""

import pytest

from ascgen.emit.names import Names, safe


@pytest.mark.parametrize(
    "name", ["slot", "TILE", "head_dim", "T", "x2", "MAX_BS", "EXPERTS"]
)
def test_an_ordinary_name_is_kept(name):
    assert safe(name) == name


@pytest.mark.parametrize(
    "name",
    [
        "new",
        "half",
        "NULL",
        "block_idx",
        "Add",
        "PIPE_V",
        "INT_MAX",
        "size_t",
        "__x",
        "int8_t",
    ],
)
def test_a_name_that_cpp_or_the_vendor_owns_is_changed(name):
    assert safe(name).startswith("my_") and "__" not in safe(name)


def test_a_changed_name_never_takes_another():
    names = Names(["new", "my_new", "步", "u6b65"])
    assert [names.of(n) for n in ("my_new", "new", "u6b65", "步")] == [
        "my_new",
        "my_new_2",
        "u6b65",
        "u6b65_2",
    ]
