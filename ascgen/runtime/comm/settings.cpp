// The environment variables, and the layout of a unique id.
#include "settings.h"

#include <arpa/inet.h>

#include <cstdlib>
#include <cstring>
#include <optional>
#include <random>

#include "acl/acl.h"
#include "device.h"
#include "errors.h"

namespace ascgen_comm {
namespace {

constexpr int DEFAULT_PORT = 10067;
constexpr double DEFAULT_TIMEOUT_SECONDS = 180;
constexpr double LONGEST_TIMEOUT_SECONDS = 1e9;
constexpr uint64_t ID_MAGIC = 0xdddd0000dddd0000;

// The first two fields are where TileXR has them.
struct IdFields {
    uint64_t magic;
    sockaddr_in socket;
    uint64_t job;
};
static_assert(offsetof(IdFields, socket) == 8 && sizeof(IdFields) <= sizeof(AscgenUniqueId));

std::string Variable(const char *name)
{
    const char *value = std::getenv(name);
    return value != nullptr ? value : "";
}

sockaddr_in Loopback()
{
    sockaddr_in socket{};
    socket.sin_family = AF_INET;
    socket.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socket.sin_port = htons(DEFAULT_PORT);
    return socket;
}

std::optional<sockaddr_in> ParseAddress(const std::string &text)
{
    const size_t start = text.rfind("tcp://", 0) == 0 ? std::strlen("tcp://") : 0;
    const size_t colon = text.find(':', start);
    const std::string digits = colon == std::string::npos ? "" : text.substr(colon + 1);
    const bool numeric = digits.size() <= 5 && digits.find_first_not_of("0123456789") == std::string::npos;
    const int port = numeric ? std::atoi(digits.c_str()) : 0;
    sockaddr_in socket = Loopback();
    const std::string host = text.substr(start, colon - start);
    if (port < 1 || port > UINT16_MAX || inet_pton(AF_INET, host.c_str(), &socket.sin_addr) != 1) {
        return std::nullopt;
    }
    socket.sin_port = htons(static_cast<uint16_t>(port));
    return socket;
}

std::string Malformed(const char *source, const std::string &text)
{
    return Text(source, " is '", text, "', but must be like 127.0.0.1:10067");
}

sockaddr_in RequireAddress(const char *source, const std::string &text)
{
    if (const auto socket = ParseAddress(text)) {
        return *socket;
    }
    throw Error(ASCGEN_COMM_BAD_PARAMETER, Malformed(source, text));
}

sockaddr_in InDomain(sockaddr_in socket, int domain, int device = 0)
{
    const int64_t port = int64_t{ntohs(socket.sin_port)} + domain + device;
    if (domain < 0 || port > UINT16_MAX) {
        throw Error(ASCGEN_COMM_BAD_PARAMETER,
            Text("the domain is ", domain, ", which ", domain < 0 ? "is negative" : Text("gives port ", port)));
    }
    socket.sin_port = htons(static_cast<uint16_t>(port));
    return socket;
}

} // namespace

std::string Address::Name() const
{
    char host[INET_ADDRSTRLEN] = {};
    inet_ntop(AF_INET, &socket.sin_addr, host, sizeof(host));
    return Text(host, ":", ntohs(socket.sin_port));
}

Address AddressOfDomain(int domain, const char *given)
{
    if (given != nullptr) {
        return {InDomain(RequireAddress("the address", given), domain)};
    }
    const std::string text = Variable("TILEXR_COMM_ID");
    const auto socket = ParseAddress(text);
    if (!socket && !text.empty()) {
        Log("warning: " + Malformed("TILEXR_COMM_ID", text) + "; that default applies");
    }
    return {InDomain(socket.value_or(Loopback()), domain)};
}

Address AddressOfId(const AscgenUniqueId &id)
{
    IdFields fields;
    std::memcpy(&fields, id.internal, sizeof(fields));
    if (fields.magic != ID_MAGIC || fields.socket.sin_family != AF_INET) {
        Log("warning: the id is not from AscgenGetUniqueId; the ranks meet in domain 0");
        return AddressOfDomain(0, nullptr);
    }
    return {fields.socket, fields.job};
}

AscgenUniqueId MakeUniqueId(int domain)
{
    IdFields fields{ID_MAGIC, {}, 0};
    if (const std::string text = Variable("TILEXR_COMM_ID"); !text.empty()) {
        fields.socket = InDomain(RequireAddress("TILEXR_COMM_ID", text), domain);
    } else {
        // Jobs on different devices of a machine get different ports.
        int32_t device = 0;
        Check("aclrtGetDevice", aclrtGetDevice(&device));
        fields.socket = InDomain(Loopback(), domain, PhysicalId(device));
    }
    std::random_device random;
    fields.job = uint64_t{random()} << 32 | random();
    AscgenUniqueId id{};
    std::memcpy(id.internal, &fields, sizeof(fields));
    return id;
}

double TimeoutSeconds(double given)
{
    const std::string text = Variable("ASCGEN_COMM_TIMEOUT");
    if (given == 0 && text.empty()) {
        return DEFAULT_TIMEOUT_SECONDS;
    }
    char *end = nullptr;
    const double seconds = given != 0 ? given : std::strtod(text.c_str(), &end);
    if (!(seconds > 0) || (end != nullptr && *end != '\0')) {
        const std::string source = given != 0 ? Text("the timeout is ", given)
                                              : Text("ASCGEN_COMM_TIMEOUT is '", text, "'");
        throw Error(ASCGEN_COMM_BAD_PARAMETER, source + ", not a positive number of seconds");
    }
    return std::min(seconds, LONGEST_TIMEOUT_SECONDS);
}

bool WantsDeterminism()
{
    const std::string text = Variable("LCCL_DETERMINISTIC");
    return text == "1" || text == "true";
}

bool WantsUdma()
{
    const std::string text = Variable("TILEXR_ENABLE_UDMA");
    return text != "0" && text != "false";
}

} // namespace ascgen_comm
