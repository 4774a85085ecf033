#include "issue_log.h"

#include <cinttypes>
#include <cstdlib>
#include <fstream>
#include <mutex>

#include "failure.h"

namespace ascgen_cpu {

IssueLog::IssueLog() : path_(std::getenv("ASCGEN_CPU_ISSUE_LOG")) {}

IssueLog::~IssueLog()
{
    if (path_ == nullptr) {
        return;
    }
    static std::mutex writing;
    const std::lock_guard<std::mutex> lock(writing);
    if (!(std::ofstream(path_, std::ios::app) << lines_ << "END" << std::endl)) {
        Warn(Format("cannot write ASCGEN_CPU_ISSUE_LOG, which is %s", path_));
    }
}

void IssueLog::AddInstruction(const char *name, uint64_t repeats, uint64_t size, bool counted)
{
    lines_ += Format("%s %" PRIu64 " %" PRIu64 " %d\n", name, repeats, size, counted);
}

} // namespace ascgen_cpu
