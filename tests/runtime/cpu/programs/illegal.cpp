// Must not compile: each line of the function uses a type or a pipe that the device does not take there.
#include "kernel_operator.h"

using namespace AscendC;

void Illegal(LocalTensor<int32_t> whole, LocalTensor<int8_t> bytes, LocalTensor<bfloat16_t> brain, half h, bfloat16_t b)
{
    Abs(whole, whole, 8);
    Div(whole, whole, whole, 8);
    Add(brain, brain, brain, 8);
    Duplicate(bytes, int8_t{0}, 8);
    Cast(whole, bytes, RoundMode::CAST_NONE, 8);
    ReduceSum(whole, whole, whole, 8);
    And(whole, whole, whole, 8);
    ShiftLeft(whole, whole, 1, 8);
    Adds(whole, whole, int64_t{1}, 8);
    SetAtomicAdd<int64_t>();
    PipeBarrier<PIPE_S>();
    static_cast<void>(h + h);
    static_cast<void>(static_cast<half>(1.0));
    static_cast<void>(static_cast<float>(b));
}
