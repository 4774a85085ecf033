// The two tasks around the executor: one makes its request, and the other applies its response.
#include "aicpu.h"

namespace ascgen_cpu::aicpu {
namespace {

void CopyGm(uint64_t dst, uint64_t src, uint64_t bytes)
{
    if (bytes != 0) {
        RequireGm("the AICPU", "the source of a copy", reinterpret_cast<const void *>(src), bytes);
        RequireGm("the AICPU", "the destination of a copy", reinterpret_cast<const void *>(dst), bytes);
        std::memcpy(reinterpret_cast<void *>(dst), reinterpret_cast<const void *>(src), bytes);
    }
}

// The address of the descriptor after `skipped` tensors, or 0 if that runs off the mbuf.
uint64_t FindTensor(const Mbuf &mbuf, int32_t skipped)
{
    for (uint64_t at = 0; mbuf.length - at >= DESCRIPTOR_BYTES; --skipped) {
        if (skipped <= 0) {
            return mbuf.data + at;
        }
        const uint64_t bytes = ReadGm<uint64_t>(mbuf.data + at + DATA_SIZE_AT);
        at += DESCRIPTOR_BYTES;
        if (bytes > mbuf.length - at) {
            break;
        }
        at += bytes;
    }
    return 0;
}

// What it allocates is added to `made`.
Result MakeRequest(const Attempt &task, std::vector<Handle> &made)
{
    const uint32_t inputs = task.U32(0);
    const uint32_t outputs = task.U32(4);
    const uint64_t flags = task.U64(8);
    const uint64_t sizes = task.U64(16);
    const uint64_t inputSlots = task.U64(24);
    const uint64_t outputSlots = task.U64(32);
    const uint64_t fusionOffsets = task.U64(40);
    if ((inputs != 0 && (flags == 0 || inputSlots == 0)) || task.U64(48) == 0 ||
        (outputs != 0 && (inputs == 0 || sizes == 0 || outputSlots == 0))) {
        return BAD_PARAMETER;
    }
    const auto allocate = [&](uint64_t bytes) -> Mbuf * {
        const Handle handle = task.Allocate(bytes);
        if (handle == 0) {
            return nullptr;
        }
        made.push_back(handle);
        if (inputs != 0) {
            task.Owned(handle).head = task.Owned(InSlot(inputSlots, 0)).head;
        }
        return &task.Owned(handle);
    };

    std::vector<uint64_t> buffers;
    for (uint32_t i = 0; i < outputs; ++i) {
        const int64_t size = ReadGm<int64_t>(sizes, i);
        if (size < 0) {
            return BAD_PARAMETER;
        }
        const bool later = size == 0 && task.job.kernel.back() == '2';
        const Mbuf *output = later ? nullptr : allocate(DESCRIPTOR_BYTES + static_cast<uint64_t>(size));
        if (!later && output == nullptr) {
            return DRIVER_ERROR;
        }
        task.Fill(ReadGm<uint64_t>(outputSlots, i), later ? 0 : made.back());
        buffers.push_back(later ? 0 : output->data + DESCRIPTOR_BYTES);
    }

    // A descriptor starts with data_addr, so a static input is the first 8 bytes of a dynamic one.
    const auto entryBytes = [&](uint32_t i) { return ReadGm<uint32_t>(flags, i) > 0 ? DESCRIPTOR_BYTES : 8; };
    uint64_t bytes = 8 * static_cast<uint64_t>(outputs);
    for (uint32_t i = 0; i < inputs; ++i) {
        bytes += entryBytes(i);
    }
    Mbuf *request = allocate(bytes);
    if (request == nullptr) {
        return DRIVER_ERROR;
    }
    Marks marks;
    uint64_t at = request->data;
    for (uint32_t i = 0; i < inputs; at += entryBytes(i++)) {
        const Mbuf &input = task.Owned(InSlot(inputSlots, i));
        const uint64_t descriptor = FindTensor(input, fusionOffsets == 0 ? 0 : ReadGm<int32_t>(fusionOffsets, i));
        if (descriptor == 0) {
            return BAD_PARAMETER;
        }
        marks.Absorb(input);
        CopyGm(at, descriptor, entryBytes(i));
        WriteGm(at, descriptor + DESCRIPTOR_BYTES);
    }
    for (size_t i = 0; i < buffers.size(); ++i) {
        WriteGm(at + 8 * i, buffers[i]);
    }
    marks.Stamp(*request);
    task.Fill(task.U64(48), made.back());
    return DONE;
}

} // namespace

Result Prepare(const Attempt &task)
{
    std::vector<Handle> made;
    const Result result = MakeRequest(task, made);
    if (result == DONE) {
        task.model.marks = {};
        return DONE;
    }
    for (const Handle handle : made) {
        task.Free(handle);
    }
    return result;
}

Result Postprocess(const Attempt &task)
{
    enum Flag : uint32_t { STATIC, WITH_MAXIMUM, WITHOUT_MAXIMUM };
    const uint32_t outputs = task.U32(4);
    const uint64_t outputSlots = task.U64(24);
    const Handle response = task.U64(8) == 0 ? 0 : ReadGm<Handle>(task.U64(8));
    if ((outputs != 0 && (outputSlots == 0 || task.U64(32) == 0)) || (task.U32(0) != 0 && task.U64(16) == 0)) {
        return BAD_PARAMETER;
    }
    uint64_t statics = 0;
    uint64_t dynamics = 0;
    for (uint32_t i = 0; i < outputs; ++i) {
        const uint32_t flag = ReadGm<uint32_t>(task.U64(32), i);
        if ((flag != STATIC && response == 0) || (flag != WITHOUT_MAXIMUM && InSlot(outputSlots, i) == 0)) {
            return BAD_PARAMETER;
        }
        const uint64_t descriptor = flag == STATIC ? task.U64(40) + DESCRIPTOR_BYTES * statics++
                                                   : task.Owned(response).data + DESCRIPTOR_BYTES * dynamics++;
        const uint64_t bytes = ReadGm<uint64_t>(descriptor + DATA_SIZE_AT);
        if (flag == WITHOUT_MAXIMUM) {
            const Handle handle = bytes > INT64_MAX ? 0 : task.Allocate(DESCRIPTOR_BYTES + bytes);
            if (handle == 0) {
                return DRIVER_ERROR;
            }
            task.Owned(handle).head = task.Owned(response).head;
            CopyGm(task.Owned(handle).data + DESCRIPTOR_BYTES, ReadGm<uint64_t>(descriptor), bytes);
            task.Fill(ReadGm<uint64_t>(outputSlots, i), handle);
        }
        Mbuf &output = task.Owned(InSlot(outputSlots, i));
        if (flag == WITH_MAXIMUM) {
            if (bytes > INT64_MAX || DESCRIPTOR_BYTES + bytes > output.room) {
                return DRIVER_ERROR;
            }
            output.length = DESCRIPTOR_BYTES + bytes;
        }
        CopyGm(output.data, descriptor, DESCRIPTOR_BYTES);
    }
    if (response != 0) {
        task.Free(response);
    }
    std::set<Handle> inputs;
    for (uint32_t i = 0; i < task.U32(0); ++i) {
        inputs.insert(InSlot(task.U64(16), i));
    }
    for (const Handle handle : inputs) {
        task.Free(handle);
    }
    return DONE;
}

} // namespace ascgen_cpu::aicpu
