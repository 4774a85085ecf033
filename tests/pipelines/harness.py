"""IR with pipelines, compiled as the command line does it."""

from ascgen.driver import compiler
from ascgen.pipelines.driver.stages import STAGES


def compile_ir(text, path):
    return compiler.compile_ir(text, path, pipeline_stages=lambda: STAGES)
