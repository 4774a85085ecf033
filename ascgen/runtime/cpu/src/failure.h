// Ends a rank, and through it all ranks, with a message on stderr.
#pragma once

#include <string>

#define ASCGEN_PRINTF(position) __attribute__((format(printf, position, position + 1)))

namespace ascgen_cpu {

// Exit statuses. They stay clear of the small ones that host programs use.
enum class Status : int {
    REFUSED = 70, // this rank did what the hardware refuses or leaves undefined
    HANG = 71,    // this rank waits for something that can never happen
    PEER = 72,    // another rank failed or died
    SETUP = 73,   // the ranks could not meet, or the environment is wrong
    RACE = 74,    // nothing orders two accesses of one core
};

std::string Format(const char *format, ...) ASCGEN_PRINTF(1);

// Each prefixes the cause with the rank and, in a kernel, the core. Only the rank that fails prints `details`.
void Warn(const std::string &cause);
[[noreturn]] void Fail(Status status, const std::string &cause, const std::string &details = "");
[[noreturn]] void Refuse(const char *format, ...) ASCGEN_PRINTF(1);

} // namespace ascgen_cpu
