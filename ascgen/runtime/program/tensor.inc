// A kernel's parameter. One that is read from no file starts as zeros.
struct Tensor {
    const char *name;
    Element element;
    int64_t bytes;
    bool shared;
    bool given = true; // an optional one that is not stays null, and has no files
    std::vector<uint8_t> host;
    void *device = nullptr;

    Tensor(const char *label, Element type, Size count, bool isShared)
        : name(label), element(type), bytes(ValueOf(count * BytesOf(type))), shared(isShared)
    {
        if (bytes < 0) {
            Stop("the size of ", name, " is undefined or too large");
        }
    }

    void Read(const std::string &path)
    {
        if (given) {
            host = ReadFile(path, name, bytes);
        }
    }

    void Write(const std::string &path) const
    {
        if (given) {
            WriteFile(path, host);
        }
    }

    // Collective, if the tensor is shared.
    void Allocate()
    {
        const size_t size = static_cast<size_t>(std::max<int64_t>(bytes, 1));
        if (!given) {
            return;
        }
        if (!shared) {
            Call("aclrtMalloc", aclrtMalloc(&device, size, ACL_MEM_MALLOC_HUGE_FIRST));
        } else if ((device = AllocateShared(size)) == nullptr) {
            Stop("the symmetric heap has no room for ", name);
        }
    }

    void Upload()
    {
        const size_t size = static_cast<size_t>(bytes);
        if (!host.empty()) {
            Call("aclrtMemcpy", aclrtMemcpy(device, size, host.data(), size, ACL_MEMCPY_HOST_TO_DEVICE));
        } else if (given && size > 0) {
            Call("aclrtMemset", aclrtMemset(device, size, 0, size));
        }
    }

    void Download()
    {
        host.resize(given ? static_cast<size_t>(bytes) : 0);
        if (!host.empty()) {
            Call("aclrtMemcpy", aclrtMemcpy(host.data(), host.size(), device, host.size(), ACL_MEMCPY_DEVICE_TO_HOST));
        }
    }

    void Free()
    {
        if (shared) {
            FreeShared(device);
        } else if (given) {
            Call("aclrtFree", aclrtFree(device));
        }
    }

    // Integers have to be equal, and floats within `atol`.
    void Compare(const std::string &path, double atol) const
    {
        const std::vector<uint8_t> expected = given ? ReadFile(path, name, bytes) : host;
        const size_t size = static_cast<size_t>(BytesOf(element));
        const double allowed = IsFloat(element) ? atol : 0;
        for (size_t at = 0; at < host.size(); at += size) {
            if (std::memcmp(&host[at], &expected[at], size) != 0) {
                const long double actual = NumberAt(&host[at], element);
                const long double wanted = NumberAt(&expected[at], element);
                if (!(std::abs(actual - wanted) <= allowed) && !(std::isnan(actual) && std::isnan(wanted))) {
                    Stop(name, " mismatch at element ", at / size, ": it is ", Spelled(actual, element), ", but ", path,
                        " has ", Spelled(wanted, element));
                }
            }
        }
    }
};
