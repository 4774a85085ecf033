// Inside the communicator a failure is an exception, which the C interface turns into a status.
#pragma once

#include <functional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "ascgen_comm.h"

namespace ascgen_comm {

template <typename... Parts>
std::string Text(const Parts &...parts)
{
    std::ostringstream text;
    (text << ... << parts);
    return text.str();
}

// "rank 2", or "ranks 2, 5".
std::string NameRanks(const std::vector<int> &ranks);

class Error : public std::runtime_error {
public:
    Error(int code, const std::string &message) : std::runtime_error(message), status(code) {}

    int status;
};

// The exception that is being handled, whatever its type.
Error CurrentError();

// Throws unless a call of the vendor's runtime has returned 0.
void Check(const std::string &call, int result);

void Log(const std::string &line);

// Undoes what has been done, last first. A step that fails does not stop the others.
class Undo {
public:
    Undo() = default;
    Undo(const Undo &) = delete;
    Undo &operator=(const Undo &) = delete;
    ~Undo() { Run(); }

    void Add(const char *call, std::function<int()> step) { steps_.push_back({call, std::move(step)}); }

    bool Empty() const { return steps_.empty(); }

    // Logs each failure, and returns the first, or nothing.
    std::string Run();

private:
    std::vector<std::pair<const char *, std::function<int()>>> steps_;
};

} // namespace ascgen_comm
