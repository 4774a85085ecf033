import socket
from pathlib import Path

import pytest
from runtime.communicator.comm_jobs import Job

from ascgen.driver.native.toolchain import build_runner
from ascgen.emit.files import communicator_files
from ascgen.emit.transports.table import TRANSPORTS

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def sources():
    return communicator_files(TRANSPORTS["ipc"])


@pytest.fixture(scope="session")
def programs(sources):
    folder = HERE / "programs"
    paths = filter(Path.is_file, sorted(folder.rglob("*")))
    files = {str(path.relative_to(folder)): path.read_text() for path in paths}
    files["harness.h"] = (HERE.parent / "cpu/programs/harness.h").read_text()
    return build_runner(files | sources, "cpu", comm=sources).parent


@pytest.fixture
def job(programs):
    # Bound but not listening, this keeps the port for a rank 0 and from everyone else.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        job = Job(programs, reserved.getsockname()[1])
        yield job
        job.stop()
