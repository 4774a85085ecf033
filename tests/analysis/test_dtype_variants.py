"""Which dtype variants of a kernel the analysis takes for alike."""

import pytest
from support import write_kernel

from ascgen.analysis.dtype_variants import alike_variants
from ascgen.driver.loader import load
from ascgen.driver.static import check_kernels
from ascgen.hw.chips import DEFAULT_CHIP


@pytest.mark.parametrize("skipped", ["asc.f32", "asc.bf16"])
def test_a_variant_stands_only_for_one_that_does_the_same(tmp_path, skipped):
    source = f"""
        T = asc.dtype_var("T", asc.f16, asc.bf16)
        BOX = asc.window(T, 16)

        @asc.kernel(cores=1)
        def k(x: asc.In[T, 16]):
            a = asc.buffer(T, 16)
            asc.copy(a, x)
            if x.dtype != {skipped}:
                asc.sync(asc.MTE2, asc.MTE3)
            asc.copy(BOX, a)
        """
    with load(str(write_kernel(tmp_path, source))) as compiled:
        found = check_kernels(compiled, DEFAULT_CHIP)[1]
        sizes = list(map(len, alike_variants(compiled.module)))
    same = skipped == "asc.f32"
    assert sizes == ([2] if same else [1, 1])
    assert [each.code for each in found] == ["pipe-race"] * (not same)
