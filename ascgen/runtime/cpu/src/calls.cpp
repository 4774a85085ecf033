#include "calls.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "devices.h"
#include "failure.h"

namespace ascgen_cpu {
namespace {

// NAME[:N][@DEVICE]: the Nth call of that name, among those by threads on that device.
struct ChosenCall {
    char name[64] = {};
    int count = 1;
    int device = -1;
};

ChosenCall ReadChosenCall()
{
    ChosenCall chosen;
    const char *text = std::getenv("ASCGEN_CPU_FAIL");
    if (text == nullptr || *text == '\0') {
        return chosen;
    }
    const char *rest = text;
    const auto take = [&](const char *format, auto *place) {
        int used = 0;
        const bool found = std::sscanf(rest, format, place, &used) == 1;
        rest += used;
        return found;
    };
    const bool named = take("%63[A-Za-z0-9]%n", chosen.name);
    take(":%9d%n", &chosen.count);
    const bool placed = take("@%9d%n", &chosen.device);
    if (!named || *rest != '\0' || chosen.count < 1 || (placed && chosen.device < 0)) {
        Fail(Status::SETUP, Format("ASCGEN_CPU_FAIL is %s, not NAME[:N][@DEVICE] such as aclrtMalloc:2", text));
    }
    return chosen;
}

} // namespace

bool IsChosenToFail(const char *name, const std::string &detail)
{
    static const ChosenCall chosen = ReadChosenCall();
    static const char *const trace = std::getenv("ASCGEN_CPU_TRACE");
    static std::atomic<int> seen{0};
    if (trace != nullptr && std::strcmp(trace, "1") == 0) {
        std::fprintf(stderr, "ascgen-cpu: device %d calls %s(%s)\n", CurrentDevice(), name, detail.c_str());
    }
    const bool counts = std::strcmp(name, chosen.name) == 0 && (chosen.device < 0 || chosen.device == CurrentDevice());
    if (!counts || ++seen != chosen.count) {
        return false;
    }
    Warn(Format("%s: fails as ASCGEN_CPU_FAIL asks", name));
    return true;
}

aclError Reject(const char *name, const std::string &cause, aclError code)
{
    Warn(Format("%s: %s", name, cause.c_str()));
    return code;
}

} // namespace ascgen_cpu
