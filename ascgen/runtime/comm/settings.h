// What the environment and the caller choose: where to meet, how long to wait, and the switches.
#pragma once

#include <netinet/in.h>

#include <string>

#include "ascgen_comm.h"

namespace ascgen_comm {

constexpr int DEFAULT_BUFFER_MIB = 200;

struct Address {
    sockaddr_in socket{};
    uint64_t job = 0; // tells the holders of one unique id from other callers at that port

    std::string Name() const;
};

// `given` takes the place of TILEXR_COMM_ID, unless it is null.
Address AddressOfDomain(int domain, const char *given);
Address AddressOfId(const AscgenUniqueId &id);
AscgenUniqueId MakeUniqueId(int domain);

// `given`, unless it is 0.
double TimeoutSeconds(double given);

bool WantsDeterminism();
bool WantsUdma();

} // namespace ascgen_comm
