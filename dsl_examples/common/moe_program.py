"""The command line, files and CSV of the SHMEM project's dispatch and combine examples."""

import ascgen as asc

SHAPE = "shape_{bs}_{h}_{topk}_{ranks * experts_per_rank}_{ranks}"
GOLDEN = "golden/" + SHAPE + "/rank_{rank}/"
DTYPES = {
    "int": asc.i32,
    "int32_t": asc.i32,
    "float16_t": asc.f16,
    "bfloat16_t": asc.bf16,
}

ARGS = [
    "ranks",
    "rank",
    "address",
    asc.Arg("g_npus", min=1),
    "first_pe",
    asc.Arg("first_npu", min=0),
    asc.Arg("T", choices=DTYPES),
    asc.Arg("bs", min=1),
    "h",
    "topk",
    "experts_per_rank",
    asc.Arg("perf_mode", default=0),
    asc.Arg("warmup", default=0),
    asc.Arg("loops", default=1),
    asc.Arg("csv_path", default="", text=True),
    asc.Arg("case_id", default=SHAPE, text=True),
    asc.Arg("prof_pe", default=0, env="SHMEM_CYCLE_PROF_PE"),
]

BYTES = "bs * topk * h * T.itemsize"
PER_SECOND = "/ slowest_us * 1e6 / (1 << 30) if slowest_us else 0.0"
PERF = asc.Perf(
    when="perf_mode",
    warmup="max(warmup, 0)",
    loops="max(loops, 1)",
    csv="{csv_path}",
    rank="prof_pe",
    regions=["full_op", "comm_only"],
    columns={
        "DataSize/B": "{" + BYTES + "}",
        "Npus": "{ranks}",
        "Blocks": "{cores}",
        "UBsize/KB": "{cdiv(ub_bytes, 1024)}",
        "Bandwidth/GB/s": "{" + BYTES + " * ranks " + PER_SECOND + "}",
        "CoreMaxTime/us": "{slowest_us}",
        "Metric": "{region}",
        "GlobalDataSize/B": "{" + BYTES + " * ranks}",
        "PerPeBandwidth/GB/s": "{" + BYTES + PER_SECOND + "}",
        "BS": "{bs}",
        "H": "{h}",
        "TopK": "{topk}",
        "ExpertPerPe": "{experts_per_rank}",
        "Dtype": "{T}",
        "Warmup": "{max(warmup, 0)}",
        "Loops": "{max(loops, 1)}",
        "ProfPe": "{prof_pe}",
        "CaseId": "{case_id}",
        "SingleCoreTime/us": "{core_us}",
    },
)


def declare_program(kernel, inputs, outputs):
    kernel.program(
        ARGS,
        device="rank % g_npus + first_npu",
        read={name: GOLDEN + name + ".bin" for name in inputs},
        write={name: "output/" + name + "_{rank}.bin" for name in outputs},
        compare={name: GOLDEN + "golden_" + name + ".bin" for name in outputs},
        atol=1e-2,
        perf=PERF,
        success=[
            "[" + kernel.name.capitalize() + "] pe {rank} result correct.",
            "[SUCCESS] " + kernel.name + " demo run success in pe {rank}",
        ],
    )
