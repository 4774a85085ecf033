"""The operators that `--layout aclnn` makes of the layered kernels, with the vendor's attributes."""

import ascgen as asc

GROUP = [
    asc.Attr("group_ep", "group"),
    asc.Attr("ep_world_size", "ranks"),
    asc.Attr("ep_rank_id", "rank"),
    asc.Attr("moe_expert_num", "experts_per_rank * ranks"),
]
GLOBAL_BS = asc.Attr("global_bs", "max_bs * ranks", default=0, unset="bs * ranks")
COMM_ALG = asc.Attr("comm_alg", choices=["hierarchy", ""], default="")


def add_operators(dispatch, dispatch_int8, combine, combine_int8):
    for kernel, mode in (dispatch, 0), (dispatch_int8, 2):
        quant_mode = asc.Attr("quant_mode", mode, default=0)
        nums_type = asc.Attr("expert_token_nums_type", default=1)
        kernel.operator(
            "LayeredDispatch", [*GROUP, quant_mode, GLOBAL_BS, nums_type, COMM_ALG]
        )
    for kernel, mode in (combine, 0), (combine_int8, 2):
        comm_quant_mode = asc.Attr("comm_quant_mode", mode, default=0)
        kernel.operator(
            "LayeredCombine", [*GROUP, GLOBAL_BS, comm_quant_mode, COMM_ALG]
        )
