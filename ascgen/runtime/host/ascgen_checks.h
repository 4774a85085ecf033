// What the host file checks its arguments with.
#pragma once

#include <cstdint>
#include <cstring>
#include <sstream>
#include <string>
#include <vector>

namespace {
namespace ascgen_host {

template <typename... Parts>
std::string Join(const Parts &...parts)
{
    std::ostringstream text;
    (text << ... << parts);
    return text.str();
}

// A 64-bit integer that turns invalid, for good, on overflow or division by zero. Operators mean what they do in
// Python.
struct Size {
    int64_t value;
    bool valid;

    Size(int64_t number, bool ok = true) : value(ok ? number : 0), valid(ok) {}
};

inline Size From(__int128 exact, Size a, Size b, bool defined = true)
{
    return Size(static_cast<int64_t>(exact), a.valid && b.valid && defined && exact >= INT64_MIN && exact <= INT64_MAX);
}

inline Size operator+(Size a, Size b)
{
    return From(static_cast<__int128>(a.value) + b.value, a, b);
}
inline Size operator-(Size a, Size b)
{
    return From(static_cast<__int128>(a.value) - b.value, a, b);
}
inline Size operator*(Size a, Size b)
{
    return From(static_cast<__int128>(a.value) * b.value, a, b);
}
inline Size operator&(Size a, Size b)
{
    return From(static_cast<__int128>(a.value) & b.value, a, b);
}
inline Size operator|(Size a, Size b)
{
    return From(static_cast<__int128>(a.value) | b.value, a, b);
}
inline Size operator^(Size a, Size b)
{
    return From(static_cast<__int128>(a.value) ^ b.value, a, b);
}
inline Size operator<(Size a, Size b)
{
    return From(static_cast<__int128>(a.value) < b.value, a, b);
}
inline Size operator<=(Size a, Size b)
{
    return From(static_cast<__int128>(a.value) <= b.value, a, b);
}
inline Size operator>(Size a, Size b)
{
    return From(static_cast<__int128>(a.value) > b.value, a, b);
}
inline Size operator>=(Size a, Size b)
{
    return From(static_cast<__int128>(a.value) >= b.value, a, b);
}
inline Size operator==(Size a, Size b)
{
    return From(static_cast<__int128>(a.value) == b.value, a, b);
}
inline Size operator!=(Size a, Size b)
{
    return From(static_cast<__int128>(a.value) != b.value, a, b);
}
inline Size operator&&(Size a, Size b)
{
    return From(static_cast<__int128>(a.value) && b.value, a, b);
}
inline Size operator||(Size a, Size b)
{
    return From(static_cast<__int128>(a.value) || b.value, a, b);
}
inline Size operator!(Size a)
{
    return a == 0;
}
inline Size operator-(Size a)
{
    return 0 - a;
}
inline Size operator~(Size a)
{
    return a ^ -1;
}
inline Size operator>>(Size a, Size b)
{
    return From(a.value >> (b.value & 63), a, b, b.value >= 0 && b.value < 64);
}

inline Size ShiftLeft(Size a, Size b)
{
    return From(a.value * (static_cast<__int128>(1) << (b.value & 63)), a, b, b.value >= 0 && b.value < 64);
}

inline Size FloorDiv(Size a, Size b)
{
    const __int128 divisor = b.value != 0 ? b.value : 1;
    const bool down = a.value % divisor != 0 && (a.value < 0) != (b.value < 0);
    return From(a.value / divisor - (down ? 1 : 0), a, b, b.value != 0);
}

inline Size Choose(Size condition, Size a, Size b)
{
    return !condition.valid || condition.value == 0 ? From(b.value, condition, b) : a;
}
inline Size FloorMod(Size a, Size b)
{
    return a - FloorDiv(a, b) * b;
}
inline Size CeilDiv(Size a, Size b)
{
    return -FloorDiv(-a, b);
}
inline Size RoundUp(Size a, Size b)
{
    return CeilDiv(a, b) * b;
}
inline Size Min(Size a, Size b)
{
    return Choose(b < a, b, a);
}
inline Size Max(Size a, Size b)
{
    return Choose(b > a, b, a);
}
inline Size Abs(Size a)
{
    return Max(a, -a);
}
inline int64_t ValueOf(Size a)
{
    return a.valid ? a.value : -1;
}

inline uint8_t *Address(const void *pointer)
{
    return static_cast<uint8_t *>(const_cast<void *>(pointer));
}

// Keeps the first thing that is wrong.
struct Checks {
    struct Range {
        const char *name;
        uintptr_t start;
        uint64_t bytes;
        bool written;
    };

    std::string error;
    std::vector<Range> ranges; // what a launch touches

    template <typename... Parts>
    bool That(Size condition, const Parts &...message)
    {
        if (error.empty() && condition.value == 0) {
            error = Join(message...);
        }
        return error.empty();
    }

    void Dim(const char *name, int64_t value, int64_t least, int64_t most, int64_t multiple)
    {
        That(value >= least, name, " is ", value, ", but must be at least ", least);
        That(value <= most, name, " is ", value, ", but must be at most ", most);
        That(value % multiple == 0, name, " is ", value, ", but must be a multiple of ", multiple);
    }

    void OneCore(int64_t cores)
    {
        That(cores == 1, "cores is ", cores,
            ", but must be 1: the kernel never calls asc.core(), so all would do the same work");
    }

    // Two ranges may overlap only if both are only read. An empty one overlaps nothing.
    void Apart(const char *name, const void *pointer, int64_t bytes, bool written = true)
    {
        if (bytes <= 0) {
            return;
        }
        const Range own = {name, reinterpret_cast<uintptr_t>(pointer), static_cast<uint64_t>(bytes), written};
        for (const Range &other : ranges) {
            const bool overlap = own.start - other.start < other.bytes || other.start - own.start < own.bytes;
            That(!overlap || !(written || other.written), other.name, " and ", name, " overlap, and one is written");
        }
        ranges.push_back(own);
    }

    void Bytes(const char *name, Size bytes) { That(bytes >= 0, "the size of ", name, " is undefined or too large"); }

    void Tensor(const char *name, const void *pointer, Size bytes, uintptr_t element, bool written = true)
    {
        Bytes(name, bytes);
        That(bytes.value == 0 || pointer != nullptr, name, " is null");
        That(bytes.value == 0 || reinterpret_cast<uintptr_t>(pointer) % element == 0, name, " is misaligned");
        Apart(name, pointer, bytes.value, written);
    }

    // Appends an area to a block of `total` bytes, on 512 bytes, and gives its offset.
    int64_t Place(const char *name, Size bytes, int64_t &total)
    {
        const int64_t offset = total;
        const Size end = Size(total) + RoundUp(bytes, 512);
        Bytes(name, Min(bytes, end + 512));
        total = end.value;
        return offset;
    }
};

inline float AsFloat(int64_t bits)
{
    const uint32_t low = static_cast<uint32_t>(bits);
    float value = 0.0f;
    std::memcpy(&value, &low, sizeof(value));
    return value;
}

inline const char *AsBool(int64_t value)
{
    return value != 0 ? "True" : "False";
}

} // namespace ascgen_host
} // namespace
