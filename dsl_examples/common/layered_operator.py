"""The layered kernels as operators, with the prototypes of the vendor's MoeDistribute operators.

docs/drop-in.md says what they take, and where they differ from the vendor's.
"""

import ascgen as asc

ONLY_ROUTED = "the layered kernels have only routed experts"
RESERVED = "the vendor has only reserved it"
# With these, the vendor takes an empty comm_alg for "hierarchy". Without them it means "fullmesh".
HIERARCHY = {"HCCL_INTRA_PCIE_ENABLE": "1", "HCCL_INTRA_ROCE_ENABLE": "0"}
UNDEFINED_DTYPE = 28

GROUPS = [
    asc.Attr("group_ep", "group"),
    asc.Attr("ep_world_size", "ranks"),
    asc.Attr("ep_rank_id", "rank"),
    asc.Attr("moe_expert_num", "experts_per_rank * ranks"),
    asc.Attr("group_tp", default="", ignored=True),
    asc.Attr(
        "tp_world_size", default=0, choices=[0, 1], why="there is no tensor parallelism"
    ),
    asc.Attr("tp_rank_id", default=0, ignored=True),
    # These two say something only if some ranks hold shared experts.
    asc.Attr("expert_shard_type", default=0, ignored=True),
    asc.Attr("shared_expert_num", default=1, ignored=True),
    asc.Attr("shared_expert_rank_num", default=0, choices=[0], why=ONLY_ROUTED),
]
GLOBAL_BS = asc.Attr("global_bs", "largest_bs * ranks", default=0, unset="bs * ranks")
COMM_ALG = asc.Attr(
    "comm_alg",
    default="",
    choices=["hierarchy", "", "0"],
    needs_env={"": HIERARCHY, "0": HIERARCHY},
    why="the layered kernels are the algorithm 'hierarchy'",
)
SPECIAL_EXPERTS = ["zero_expert_num", "copy_expert_num", "const_expert_num"]
NO_SPECIAL_EXPERTS = [
    asc.Attr(name, default=0, choices=[0], why=ONLY_ROUTED) for name in SPECIAL_EXPERTS
]
CONSTANTS = ["const_expert_alpha_1", "const_expert_alpha_2", "const_expert_v"]
MASK = asc.Operand("x_active_mask", ["x_active_mask", "route_mask"])
ELASTIC_INFO = asc.Operand(
    "elastic_info", dtype=asc.i32, refused="no rank can leave the group"
)


def entries(since_v3, in_none=()):
    """V4 has added performance_info to V3."""
    before_v4 = ["performance_info", *in_none]
    return [
        asc.Entry("V2", without=[*since_v3, *SPECIAL_EXPERTS, *before_v4]),
        asc.Entry("V3", without=before_v4),
        asc.Entry("V4", without=in_none),
    ]


def add_dispatch(kernel, quant_mode):
    kernel.operator(
        "LayeredDispatch",
        replaces="MoeDistributeDispatchV2",
        inputs=[
            "x",
            "expert_ids",
            asc.Operand("scales", dtype=asc.f32, refused="rows are not smoothed"),
            MASK,
            asc.Operand("expert_scales", optional=True),
            ELASTIC_INFO,
            "performance_info",
        ],
        attrs=[
            *GROUPS,
            asc.Attr("quant_mode", quant_mode, default=0, choices=[0, 2]),
            GLOBAL_BS,
            asc.Attr("expert_token_nums_type", default=1, choices=[0, 1]),
            COMM_ALG,
            *NO_SPECIAL_EXPERTS,
            asc.Attr("y_dtype", default=UNDEFINED_DTYPE, ignored=True),
        ],
        outputs=[
            "expand_x",
            asc.Operand("dynamic_scales", dtype=asc.f32, shape=["rows"]),
            asc.Operand("assist_info_for_combine", dtype=asc.i32, shape=["128 * rows"]),
            "expert_token_nums",
            asc.Operand("ep_recv_count", "ep_recv_counts"),
            asc.Operand("tp_recv_count", dtype=asc.i32, shape=["tp_world_size"]),
            "expand_scales",
        ],
        entries=entries(since_v3=["elastic_info"], in_none=["y_dtype"]),
        capacity="max_bs",
        all_cores=True,
    )


def add_combine(kernel, comm_quant_mode):
    kernel.operator(
        "LayeredCombine",
        replaces="MoeDistributeCombineV2",
        inputs=[
            "expand_x",
            asc.Operand("expert_ids", dtype=asc.i32, shape=["bs", "topk"]),
            asc.Operand("assist_info_for_combine", dtype=asc.i32),
            "ep_send_counts",
            # The weights have come with the rows, as expand_scales.
            asc.Operand("expert_scales", dtype=asc.f32, shape=["bs", "topk"]),
            asc.Operand("tp_send_counts", dtype=asc.i32, optional=True),
            MASK,
            asc.Operand("activation_scale", dtype=asc.f32, refused=RESERVED),
            asc.Operand("weight_scale", dtype=asc.f32, refused=RESERVED),
            asc.Operand("group_list", dtype=asc.i64, refused=RESERVED),
            asc.Operand("expand_scales", optional=True),
            asc.Operand("shared_expert_x", dtype="T", refused=ONLY_ROUTED),
            ELASTIC_INFO,
            asc.Operand("ori_x", dtype="T", optional=True),
            *(asc.Operand(name, dtype="T", refused=ONLY_ROUTED) for name in CONSTANTS),
            "performance_info",
        ],
        attrs=[
            *GROUPS,
            GLOBAL_BS,
            asc.Attr("out_dtype", default=0, choices=[0], why=RESERVED),
            asc.Attr("comm_quant_mode", comm_quant_mode, default=0, choices=[0, 2]),
            asc.Attr("group_list_type", default=0, ignored=True),
            COMM_ALG,
            *NO_SPECIAL_EXPERTS,
        ],
        outputs=["x"],
        entries=entries(since_v3=["elastic_info", "ori_x", *CONSTANTS]),
        capacity="max_bs",
        all_cores=True,
    )


def add_operators(dispatch, dispatch_int8, combine, combine_int8):
    add_dispatch(dispatch, quant_mode=0)
    add_dispatch(dispatch_int8, quant_mode=2)
    add_combine(combine, comm_quant_mode=0)
    add_combine(combine_int8, comm_quant_mode=2)
