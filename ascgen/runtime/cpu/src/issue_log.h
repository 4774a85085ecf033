// What a core gives to V, in order. ascgen's own tests compare it with what the cost model charges.
#pragma once

#include <cstdint>
#include <string>

namespace ascgen_cpu {

// If ASCGEN_CPU_ISSUE_LOG names a file, each core appends its lines to it when it ends. If not, nothing is kept.
class IssueLog {
public:
    IssueLog();
    ~IssueLog();
    IssueLog(const IssueLog &) = delete;
    IssueLog &operator=(const IssueLog &) = delete;

    // A barrier, an event between S and V, or an access of S to UB.
    void Add(const char *step)
    {
        if (path_ != nullptr) {
            lines_.append(step).push_back('\n');
        }
    }

    // An instruction, with the size of its widest element.
    void Add(const char *name, uint64_t repeats, uint64_t size, bool counted)
    {
        if (path_ != nullptr) {
            AddInstruction(name, repeats, size, counted);
        }
    }

private:
    void AddInstruction(const char *name, uint64_t repeats, uint64_t size, bool counted);

    const char *const path_;
    std::string lines_;
};

} // namespace ascgen_cpu
