// DataCopy, DataCopyPad and atomic stores.
#include "ascgen_cpu/copy.h"

#include <cstring>

#include "core.h"
#include "failure.h"
#include "gm_access.h"
#include "granules.h"
#include "hccl.h"
#include "instruction.h"
#include "memory.h"
#include "numbers.h"

namespace ascgen_cpu {
namespace {

using AscendC::DataCopyExtParams;

constexpr uint32_t MAX_BURSTS = 4095;
constexpr uint32_t MAX_BURST_BYTES = 2097151;

// A copy's shape, all in bytes.
struct Bursts {
    uint64_t count;
    uint64_t length;
    uint64_t ubLength; // with the padding
    uint64_t ubPitch;
    uint64_t gmPitch;
};

Bursts WholeBlocks(const char *role, const void *gm, uint32_t count, size_t size)
{
    const uint64_t length = count * size / BLOCK_BYTES * BLOCK_BYTES;
    if (length != 0 && reinterpret_cast<uintptr_t>(gm) % size != 0) {
        Refuse("DataCopy: %s is misaligned: %zu-byte elements at %s", role, size, DescribeGm(gm).c_str());
    }
    return {1, length, length, length, length};
}

Bursts PaddedBursts(const DataCopyExtParams &params, uint64_t ubGap, uint64_t gmGap, uint64_t padBytes, size_t size)
{
    if (params.blockCount > MAX_BURSTS) {
        Refuse("DataCopyPad: blockCount is %u, above %u", params.blockCount, MAX_BURSTS);
    }
    if (params.blockLen > MAX_BURST_BYTES) {
        Refuse("DataCopyPad: blockLen is %u, above %u", params.blockLen, MAX_BURST_BYTES);
    }
    if (params.blockLen % size != 0) {
        Refuse("DataCopyPad: blockLen is %u, no multiple of the element's %zu bytes", params.blockLen, size);
    }
    const uint64_t ubLength = RoundUp(params.blockLen + padBytes, BLOCK_BYTES);
    return {params.blockCount, params.blockLen, ubLength, ubLength + ubGap * BLOCK_BYTES, params.blockLen + gmGap};
}

// Checks both ends of a copy and gives its UB address, or null if it moves nothing.
uint8_t *CheckCopy(Core &core, const char *name, pipe_t pipe, LocalSpan ub, const void *gm, const Bursts &bursts)
{
    if (bursts.count == 0 || bursts.length == 0) {
        return nullptr;
    }
    const bool load = pipe == PIPE_MTE2;
    const char *role = load ? "dst" : "src";
    const uint64_t last = bursts.count - 1;
    // The next tensor starts on a block, so the last burst's padding harms nothing if it passes this one's end.
    const uint64_t padded = last * bursts.ubPitch + bursts.ubLength;
    uint8_t *address = core.Locate(name, role, {ub.begin, RoundUp(ub.end, BLOCK_BYTES), ub.space}, padded, BLOCK_BYTES);
    RequireGm(name, load ? "src" : "dst", gm, last * bursts.gmPitch + bursts.length);
    return address;
}

void Load(const char *name, LocalSpan dst, const void *src, const Bursts &bursts, const Padding &pad, size_t size)
{
    Core &core = Core::Current();
    uint8_t *ub = CheckCopy(core, name, PIPE_MTE2, dst, src, bursts);
    if (ub == nullptr) {
        return;
    }
    if (core.marksPolls) {
        core.markedPoll = core.pipes.Issued(PIPE_MTE2) + 1;
    }
    const Use use = core.marksPolls ? Use::POLL : Use::READ;
    TouchRows(core, name, PIPE_MTE2, use, src, bursts.count, bursts.length, bursts.gmPitch);
    TouchRows(core, name, PIPE_MTE2, Use::WRITE, ub, bursts.count, bursts.ubLength, bursts.ubPitch);
    core.dmaPolls.NoticeLoad(src, core.marksPolls);
    GranuleLocks &locks = LocksOf(src);
    core.Issue(PIPE_MTE2, [=, &core, &locks] {
        core.fabric.DeliverRange(src, (bursts.count - 1) * bursts.gmPitch + bursts.length);
        const uint64_t left = pad.leftPadding * size;
        for (uint64_t burst = 0; burst < bursts.count; ++burst) {
            uint8_t *row = ub + burst * bursts.ubPitch;
            const uint8_t *gm = static_cast<const uint8_t *>(src) + burst * bursts.gmPitch;
            locks.Copy(gm, row + left, gm, bursts.length);
            Scalar filler = pad.paddingValue;
            if (pad.leftPadding == 0 && pad.rightPadding == 0) {
                // Whatever isPad says, the hardware then repeats the burst's first element.
                std::memcpy(filler.bytes, row, size);
            } else if (!pad.isPad) {
                std::memset(filler.bytes, POISON, size);
            }
            for (uint64_t at = 0; at < left; at += size) {
                std::memcpy(row + at, filler.bytes, size);
            }
            for (uint64_t at = left + bursts.length; at < bursts.ubLength; at += size) {
                std::memcpy(row + at, filler.bytes, size);
            }
        }
    });
}

void Store(const char *name, void *dst, LocalSpan src, const Bursts &bursts)
{
    Core &core = Core::Current();
    const uint8_t *ub = CheckCopy(core, name, PIPE_MTE3, src, dst, bursts);
    if (ub == nullptr) {
        return;
    }
    const GmWrite write = WriterOf(core, name, dst, bursts.length | (bursts.count > 1 ? bursts.gmPitch : 0));
    const Use use = core.atomicAdd ? Use::ADD : Use::WRITE;
    // The hardware reads the rest of a row's last block too, but drops it.
    TouchRows(core, name, PIPE_MTE3, Use::READ, ub, bursts.count, bursts.length, bursts.ubPitch);
    TouchRows(core, name, PIPE_MTE3, use, dst, bursts.count, bursts.length, bursts.gmPitch);
    const bool onPeer = IsOnPeer(dst);
    const uint64_t number = core.pipes.Issued(PIPE_MTE3);
    core.Issue(PIPE_MTE3, [=, &core] {
        for (uint64_t burst = 0; burst < bursts.count; ++burst) {
            uint8_t *row = static_cast<uint8_t *>(dst) + burst * bursts.gmPitch;
            if (onPeer) {
                core.fabric.Send(number, write, row, ub + burst * bursts.ubPitch, bursts.length);
            } else {
                write(row, ub + burst * bursts.ubPitch, bursts.length);
                NoticeStore(row, bursts.length);
            }
        }
    });
}

} // namespace

void LoadBlocks(LocalSpan dst, const void *src, uint32_t count, size_t size)
{
    Load("DataCopy", dst, src, WholeBlocks("src", src, count, size), Padding(), size);
}

void StoreBlocks(void *dst, LocalSpan src, uint32_t count, size_t size)
{
    Store("DataCopy", dst, src, WholeBlocks("dst", dst, count, size));
}

void MoveBlocks(LocalSpan dst, LocalSpan src, uint32_t count, size_t size)
{
    const uint64_t bytes = count * size / BLOCK_BYTES * BLOCK_BYTES;
    if (Instruction instruction("DataCopy", ByCount(bytes), 1); instruction.HasWork()) {
        uint8_t *out = instruction.Write({DType::U8, dst, 1, REPEAT_BLOCKS}).start;
        const uint8_t *in = instruction.Read("src", {DType::U8, src, 1, REPEAT_BLOCKS}).start;
        instruction.Issue([=] { std::memmove(out, in, bytes); });
    }
}

void LoadBursts(LocalSpan dst, const void *src, const DataCopyExtParams &params, const Padding &pad, size_t size)
{
    const size_t left = pad.leftPadding * size;
    const size_t right = pad.rightPadding * size;
    if (left > BLOCK_BYTES || right > BLOCK_BYTES) {
        Refuse("DataCopyPad: the padding is %zu and %zu bytes, above 32", left, right);
    }
    if (size == sizeof(int64_t) && LoadWhole(DType::I64, pad.paddingValue.bytes) != 0) {
        Refuse("DataCopyPad: paddingValue must be 0 for a 64-bit type");
    }
    const Bursts bursts = PaddedBursts(params, params.dstStride, params.srcStride, left + right, size);
    Load("DataCopyPad", dst, src, bursts, pad, size);
}

void StoreBursts(void *dst, LocalSpan src, const DataCopyExtParams &params, size_t size)
{
    Store("DataCopyPad", dst, src, PaddedBursts(params, params.srcStride, params.dstStride, 0, size));
}

Polling::Polling()
{
    Core::Current().marksPolls = true;
}

Polling::~Polling()
{
    Core::Current().marksPolls = false;
}

void AddOnStore(DType type)
{
    Core::Current().atomicAdd = type;
}

} // namespace ascgen_cpu

void AscendC::SetAtomicNone()
{
    ascgen_cpu::Core::Current().atomicAdd.reset();
}
