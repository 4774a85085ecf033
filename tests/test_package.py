"""What importing ascgen gives, and what it costs."""

import pkgutil
import subprocess
import sys

import pytest
from support import EXAMPLES

import ascgen as asc


def test_no_submodule_would_replace_a_public_name():
    submodules = {module.name for module in pkgutil.iter_modules(asc.__path__)}
    assert "frontend" in submodules and not submodules & set(dir(asc))


@pytest.mark.slow
def test_a_static_build_of_a_proved_kernel_imports_nothing_slow(tmp_path):
    script = f"""
import sys
from ascgen.cli.main import main
assert main(["build", "--static", "-o", {str(tmp_path)!r}, {str(EXAMPLES / "add.py")!r}]) == 0
print(sorted({{"ml_dtypes", "black", "ascgen.sim", "ascgen.pipelines"}} & set(sys.modules)))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    )
    assert done.stdout.endswith("\n[]\n"), done.stdout + done.stderr
