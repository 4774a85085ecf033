// Where a kernel calls the vendor's API, so that the report of a race can name the lines.
#pragma once

namespace ascgen_cpu {

class CallSite {
public:
    // As a default argument, this is the place of the call that leaves it out.
    static constexpr CallSite Here(const char *file = __builtin_FILE(), int line = __builtin_LINE())
    {
        return CallSite(file, line);
    }

    const char *file;
    int line;

private:
    constexpr CallSite(const char *path, int number) : file(path), line(number) {}
};

// The running core's accesses belong to this call, until it begins another.
void BeginCall(CallSite site);

} // namespace ascgen_cpu

// The last parameter of each function that touches memory. Callers leave it out, so they see the vendor's signature.
#define ASCGEN_SITE const ::ascgen_cpu::CallSite site = ::ascgen_cpu::CallSite::Here()
