// Messages, and the undoing of steps.
#include "errors.h"

#include <cstdio>

namespace ascgen_comm {

std::string NameRanks(const std::vector<int> &ranks)
{
    std::string text = ranks.size() == 1 ? "rank " : "ranks ";
    for (size_t i = 0; i < ranks.size(); ++i) {
        text += Text(i == 0 ? "" : ", ", ranks[i]);
    }
    return text;
}

Error CurrentError()
{
    try {
        throw;
    } catch (const Error &error) {
        return error;
    } catch (const std::exception &error) {
        return {ASCGEN_COMM_INTERNAL_ERROR, error.what()};
    }
}

void Check(const std::string &call, int result)
{
    if (result != 0) {
        throw Error(ASCGEN_COMM_RUNTIME_ERROR, Text(call, " failed with ", result));
    }
}

void Log(const std::string &line)
{
    std::fprintf(stderr, "ascgen-comm: %s\n", line.c_str());
}

std::string Undo::Run()
{
    std::string first;
    for (; !steps_.empty(); steps_.pop_back()) {
        if (const int result = steps_.back().second(); result != 0) {
            const std::string failure = Text(steps_.back().first, " failed with ", result);
            Log("warning: " + failure);
            first = first.empty() ? failure : first;
        }
    }
    return first;
}

} // namespace ascgen_comm
