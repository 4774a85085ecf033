// Prints a line for each step: its name, and what came of it.
#include <chrono>
#include <iostream>

#include "acl/acl.h"
#include "limits_host.h"
#include "older_host.h"

template <typename Step> void Timed(const char *name, Step step)
{
    const auto start = std::chrono::steady_clock::now();
    const std::string message = step().message;
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    std::cout << name << ": " << message << "\n" << name << " seconds: " << took.count() << "\n";
}

int main()
{
    aclrtStream stream = nullptr;
    void *word = nullptr;
    if (aclInit(nullptr) != 0 || aclrtSetDevice(0) != 0 || aclrtCreateStream(&stream) != 0 ||
        aclrtMalloc(&word, 8, ACL_MEM_MALLOC_HUGE_FIRST) != 0 || aclrtMemset(word, 8, 0, 8) != 0) {
        return 1;
    }
    std::cout << "chip: " << aclrtGetSocName() << "\n";
    std::cout << "older: " << ascgen::older::Context().Create().message << "\n";

    ascgen::limits::Context context;
    const auto created = context.Create();
    std::cout << "create: " << created.message << "\n";
    if (!created.ok()) {
        return 0;
    }
    const auto wait = [&](ascgen::limits::Status launched) {
        return launched.ok() ? context.Synchronize(stream) : launched;
    };
    std::vector<double> times;
    std::cout << "profiling: " << context.SetProfiling(stream, true).message << "\n";
    Timed("spin", [&] { return wait(context.spin(stream, 100000)); });
    if (context.ReadProfile(stream, "spin", &times).ok()) {
        std::cout << "spin profile: " << times.at(0) / 1e6 << "\n";
    }
    Timed("all cores", [&] { return wait(context.last_waits(stream, word, 0)); });
    if (context.ReadProfile(stream, "all", &times).ok()) {
        std::cout << "timed cores: " << times.size() << "\n";
    }
    Timed("overdue", [&] { return wait(context.last_waits(stream, word, 1)); });
    Timed("no arguments", [&] { return wait(context.no_arguments(stream)); });
    Timed("73 cores", [&] { return wait(context.pass_on(stream, word, word, 73)); });
    return context.Destroy(stream).ok() ? 0 : 1;
}
