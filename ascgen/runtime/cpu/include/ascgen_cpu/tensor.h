// Views of a core's memories and of GM, and the TPipe that hands out those memories and event ids.
#pragma once

#include "call_site.h"
#include "types.h"

namespace AscendC {
class TPipe;
}

namespace ascgen_cpu {

// A vector core has UB. A cube core has the next four.
enum class Space : uint8_t { UB, L1, L0A, L0B, L0C, GM, REGISTERS };

constexpr Space SpaceOf(AscendC::TPosition position)
{
    constexpr Space SPACES[] = {
        Space::UB, Space::UB, Space::UB, Space::L1, Space::L1, Space::L1, Space::L0A, Space::L0B, Space::L0C};
    return SPACES[static_cast<int>(position)];
}

// Byte offsets into a memory. `begin` may lie past `end`: a view is checked when it is used, not when it is made.
struct LocalSpan {
    uint64_t begin = 0;
    uint64_t end = 0;
    Space space = Space::UB;
};

void OpenPipe(AscendC::TPipe *pipe);
void ClosePipe();
LocalSpan Reserve(Space space, uint32_t bytes);
LocalSpan Carve(LocalSpan buffer, uint64_t offset, uint64_t bytes);
uint64_t UbAddress(LocalSpan span);
void ReadUb(LocalSpan span, void *value, size_t bytes);
void WriteUb(LocalSpan span, const void *value, size_t bytes);
void ReadGm(const void *address, void *value, size_t bytes);
void WriteGm(void *address, const void *value, size_t bytes);
void NoticeRawWrite(const void *address, size_t bytes);
void NoticeRawPoll(const void *address, size_t bytes);

// These declare an access to GM that S is about to make through a pointer. An NPU has no counterpart.
inline void DeclareWrite(const void *address, size_t bytes, ASCGEN_SITE)
{
    BeginCall(site);
    NoticeRawWrite(address, bytes);
}

inline void DeclarePoll(const void *address, size_t bytes, ASCGEN_SITE)
{
    BeginCall(site);
    NoticeRawPoll(address, bytes);
}

AscendC::TEventID FetchEvent(AscendC::HardEvent event);
AscendC::TEventID HoldEvent(AscendC::HardEvent event);
void ReleaseEvent(AscendC::HardEvent event, int32_t id);

// Reaches the private span of a tensor, so that the public members are the vendor's alone.
struct Access {
    template <typename Tensor> static LocalSpan Span(const Tensor &tensor) { return tensor.span_; }

    template <typename Tensor> static Tensor Make(LocalSpan span)
    {
        Tensor tensor;
        tensor.span_ = span;
        return tensor;
    }
};

} // namespace ascgen_cpu

AscendC::TPipe *GetTPipePtr();

namespace AscendC {

template <typename T> class LocalTensor {
public:
    LocalTensor() {}

    LocalTensor operator[](const uint32_t offset) const { return ascgen_cpu::Access::Make<LocalTensor>(From(offset)); }

    template <typename U> LocalTensor<U> ReinterpretCast() const
    {
        return ascgen_cpu::Access::Make<LocalTensor<U>>(span_);
    }

    T GetValue(const uint32_t index, ASCGEN_SITE) const
    {
        T value;
        ascgen_cpu::BeginCall(site);
        ascgen_cpu::ReadUb(From(index), &value, sizeof(T));
        return value;
    }

    template <typename U> void SetValue(const uint32_t index, const U value, ASCGEN_SITE) const
    {
        const T element = static_cast<T>(value);
        ascgen_cpu::BeginCall(site);
        ascgen_cpu::WriteUb(From(index), &element, sizeof(T));
    }

    // An integer, as on the device. Cast it to a __ubuf__ pointer.
    uint64_t GetPhyAddr() const { return ascgen_cpu::UbAddress(span_); }
    uint64_t GetPhyAddr(const uint32_t offset) const { return ascgen_cpu::UbAddress(From(offset)); }

    uint32_t GetSize() const
    {
        return span_.begin < span_.end ? static_cast<uint32_t>((span_.end - span_.begin) / sizeof(T)) : 0;
    }

private:
    friend ascgen_cpu::Access;
    ascgen_cpu::LocalSpan From(uint64_t offset) const
    {
        return {span_.begin + offset * sizeof(T), span_.end, span_.space};
    }
    ascgen_cpu::LocalSpan span_;
};

// Accesses are checked against the allocation. As on the device, the size given here limits nothing.
template <typename T> class GlobalTensor {
public:
    GlobalTensor() {}

    void SetGlobalBuffer(__gm__ T *buffer) { address_ = buffer; }
    void SetGlobalBuffer(__gm__ T *buffer, uint64_t /* bufferSize */) { address_ = buffer; }

    GlobalTensor operator[](const uint64_t offset) const
    {
        GlobalTensor view;
        view.address_ = GetPhyAddr(offset);
        return view;
    }

    T GetValue(const uint64_t offset, ASCGEN_SITE) const
    {
        T value;
        ascgen_cpu::BeginCall(site);
        ascgen_cpu::ReadGm(GetPhyAddr(offset), &value, sizeof(T));
        return value;
    }

    void SetValue(const uint64_t offset, T value, ASCGEN_SITE)
    {
        ascgen_cpu::BeginCall(site);
        ascgen_cpu::WriteGm(GetPhyAddr(offset), &value, sizeof(T));
    }

    const __gm__ T *GetPhyAddr() const { return address_; }

    // Integer arithmetic, so that a wild offset reaches the range check and is not undefined behaviour.
    __gm__ T *GetPhyAddr(const uint64_t offset) const
    {
        return reinterpret_cast<T *>(reinterpret_cast<uintptr_t>(address_) + offset * sizeof(T));
    }

private:
    T *address_ = nullptr;
};

template <TPosition pos = TPosition::VECCALC> class TBuf {
public:
    TBuf() {}

    template <typename T> LocalTensor<T> Get()
    {
        return GetWithOffset<T>(static_cast<uint32_t>((span_.end - span_.begin) / sizeof(T)), 0);
    }

    template <typename T> LocalTensor<T> Get(uint32_t len) { return GetWithOffset<T>(len, 0); }

    // `size` counts elements and `bufOffset` bytes.
    template <typename T> LocalTensor<T> GetWithOffset(uint32_t size, uint32_t bufOffset)
    {
        return ascgen_cpu::Access::Make<LocalTensor<T>>(ascgen_cpu::Carve(span_, bufOffset, size * sizeof(T)));
    }

private:
    friend TPipe;
    ascgen_cpu::LocalSpan span_;
};

class TPipe {
public:
    TPipe() { ascgen_cpu::OpenPipe(this); }
    ~TPipe()
    {
        if (!destroyed_) {
            Destroy();
        }
    }
    TPipe(const TPipe &) = delete;
    TPipe &operator=(const TPipe &) = delete;

    // Its buffers can still be used.
    void Destroy()
    {
        destroyed_ = true;
        ascgen_cpu::ClosePipe();
    }

    template <TPosition pos> bool InitBuffer(TBuf<pos> &buf, uint32_t len)
    {
        buf.span_ = ascgen_cpu::Reserve(ascgen_cpu::SpaceOf(pos), len);
        return true;
    }

    template <HardEvent event> TEventID AllocEventID() { return ascgen_cpu::HoldEvent(event); }
    template <HardEvent event> void ReleaseEventID(TEventID id) { ascgen_cpu::ReleaseEvent(event, id); }
    template <HardEvent event> TEventID FetchEventID() { return ascgen_cpu::FetchEvent(event); }
    TEventID FetchEventID(HardEvent event) { return ascgen_cpu::FetchEvent(event); }

private:
    bool destroyed_ = false;
};

} // namespace AscendC
