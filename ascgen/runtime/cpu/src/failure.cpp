#include "failure.h"

#include <unistd.h>

#include <atomic>
#include <cstdarg>
#include <cstdio>

#include "core.h"
#include "group.h"
#include "world.h"

namespace ascgen_cpu {
namespace {

std::string FormatList(const char *format, va_list args)
{
    char text[MESSAGE_BYTES];
    std::vsnprintf(text, sizeof(text), format, args);
    return text;
}

std::string Locate(const std::string &cause)
{
    const Core *core = Core::Running();
    const std::string place = core ? Format("%s of %s", core->Name().c_str(), core->grid.name) : "host";
    return Format("rank %d, %s: %s", CurrentRank(), place.c_str(), cause.c_str());
}

void Print(const std::string &line, const std::string &details = "")
{
    std::fprintf(stderr, "ascgen-cpu: %s\n%s", line.c_str(), details.c_str());
}

} // namespace

std::string Format(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    std::string text = FormatList(format, args);
    va_end(args);
    return text;
}

void Warn(const std::string &cause)
{
    Print(Locate(cause));
}

void Fail(Status status, const std::string &cause, const std::string &details)
{
    // Cores tend to meet the same fault together. The first speaks for them all.
    static std::atomic<bool> failing{false};
    if (failing.exchange(true)) {
        for (;;) {
            pause();
        }
    }
    const std::string line = Locate(cause);
    Print(line, details);
    world.Announce(status == Status::PEER ? cause : "stopped by " + line);
    std::fflush(stdout);
    // Other threads are still running, so no destructor may.
    _exit(static_cast<int>(status));
}

void Refuse(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const std::string cause = FormatList(format, args);
    va_end(args);
    Fail(Status::REFUSED, cause);
}

} // namespace ascgen_cpu
