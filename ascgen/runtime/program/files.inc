inline bool Exists(const std::string &path)
{
    return access(path.c_str(), F_OK) == 0 || errno != ENOENT;
}

// The file has to hold exactly `bytes`. One with nothing to hold need not exist.
inline std::vector<uint8_t> ReadFile(const std::string &path, const char *what, int64_t bytes)
{
    if (bytes == 0) {
        return {};
    }
    struct stat facts = {};
    if (stat(path.c_str(), &facts) != 0 || S_ISDIR(facts.st_mode)) {
        Stop("cannot read ", what, " from ", path, ": ", std::strerror(S_ISDIR(facts.st_mode) ? EISDIR : errno));
    }
    if (facts.st_size != bytes) {
        Stop(path, " is too ", facts.st_size < bytes ? "short" : "long", ": it has ", facts.st_size, " bytes, and ",
            what, " takes ", bytes);
    }
    std::vector<uint8_t> data(static_cast<size_t>(bytes));
    FILE *file = std::fopen(path.c_str(), "rb");
    const bool whole = file != nullptr && std::fread(data.data(), 1, data.size(), file) == data.size();
    const int cause = errno;
    if ((file != nullptr && std::fclose(file) != 0) || !whole) {
        Stop("cannot read ", what, " from ", path, ": ", std::strerror(cause));
    }
    return data;
}

inline int64_t ReadNumber(const std::string &path, const char *what)
{
    int64_t number = 0;
    std::memcpy(&number, ReadFile(path, what, sizeof(number)).data(), sizeof(number));
    return number;
}

// Makes the folders that `path` lies in. A failure shows when the file is opened.
inline bool Save(const std::string &path, const char *mode, const void *data, size_t bytes)
{
    for (size_t slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1)) {
        mkdir(path.substr(0, slash).c_str(), 0777);
    }
    FILE *file = std::fopen(path.c_str(), mode);
    const bool whole = file != nullptr && (bytes == 0 || std::fwrite(data, 1, bytes, file) == bytes);
    return file != nullptr && std::fclose(file) == 0 && whole;
}

// The old file stays until the new one is whole.
inline void WriteFile(const std::string &path, const std::vector<uint8_t> &data)
{
    const std::string partial = Join(path, ".", getpid(), ".part");
    if (!Save(partial, "wb", data.data(), data.size()) || std::rename(partial.c_str(), path.c_str()) != 0) {
        const int cause = errno;
        std::remove(partial.c_str());
        Stop("cannot write ", path, ": ", std::strerror(cause));
    }
}

// What a row of the CSV can tell of one timed region.
struct Row {
    std::string region;
    int64_t ub_bytes;
    double slowest_us = 0;
    std::string core_us = "";

    void Take(const std::vector<double> &microseconds)
    {
        for (double each : microseconds) {
            slowest_us = std::max(slowest_us, each);
            core_us += (core_us.empty() ? "" : ",") + Decimals(each);
        }
    }
};

inline std::string CsvCell(const std::string &text)
{
    std::string quoted;
    for (char each : text) {
        quoted.append(each == '"' ? 2 : 1, each);
    }
    return text.find_first_of(",\"\r\n") == std::string::npos ? text : Join('"', quoted, '"');
}

inline void AppendCsv(const std::string &path, const char *heading, const std::vector<std::string> &cells)
{
    struct stat facts = {};
    const bool fresh = stat(path.c_str(), &facts) != 0 || facts.st_size == 0;
    std::string text = fresh ? Join(heading, "\n") : "";
    for (const std::string &cell : cells) {
        text += cell + (&cell == &cells.back() ? "\n" : ",");
    }
    if (!Save(path, "ab", text.data(), text.size())) {
        Stop("cannot write ", path, ": ", std::strerror(errno));
    }
}
