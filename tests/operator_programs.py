"""One CPU build of the layered operators under the vendor's names, with programs that call them."""

import functools

from support import EXAMPLES, ROOT

from ascgen.driver.loader import load
from ascgen.driver.options import Options
from ascgen.driver.running.native_run import Native
from ascgen.hw.chips import DEFAULT_CHIP

LAYERED = str(EXAMPLES / "layered_moe.py")
F32, F16, I8, I32, I64, BOOL, BF16 = 0, 1, 2, 3, 9, 12, 27  # as CANN numbers them


class WithPrograms(Native):
    """Builds the programs of operator_api/ beside the runner, so the operators compile once."""

    def sources(self):
        files = super().sources()
        for source in sorted((ROOT / "tests/emit/hosts/operator_api").glob("*.cpp")):
            files[source.name] = source.read_text()
            files["CMakeLists.txt"] += (
                f"add_executable({source.stem} {source.name})\n"
                f"target_link_libraries({source.stem} PRIVATE ascgen::kernels)\n"
            )
        return files


@functools.cache
def programs_folder():
    options = Options(transport="hccl", drop_in=True).emit_options
    with load(LAYERED) as compiled:
        return WithPrograms(compiled, "cpu", DEFAULT_CHIP, options)._runner.parent
