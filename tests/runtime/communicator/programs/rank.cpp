// A user of the communicator: `runner MODE RANKS RANK:DEVICE[,...] STEP...`, with a thread for each RANK:DEVICE.
// It starts when its input ends, and prints what it sees as lines of `rank key value`.
#include <dirent.h>

#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "ascgen_cpu/host.h"
#include "harness.h"

#include "ascgen_tilexr.h"

extern "C" int sends;

namespace {

std::string mode;
int ranks;
std::vector<std::string> steps;

struct Rank {
    int rank;
    int device;
    TileXRCommPtr comm = nullptr;

    void Say(const char *key, const std::string &value) const { std::printf("%d %s %s\n", rank, key, value.c_str()); }
    void Say(const char *key, int64_t value) const { Say(key, std::to_string(value)); }

    bool Said(const char *key, int status) const
    {
        Say(key, status);
        if (status != 0) {
            Say("error", AscgenCommLastError());
        }
        return status == 0;
    }

    TileXR::CommArgs *Host() const
    {
        TileXR::CommArgs *args = nullptr;
        EXPECT(TileXRGetCommArgsHost(comm, args) == TileXR::TILEXR_SUCCESS);
        return args;
    }

    uint8_t *Device() const
    {
        GM_ADDR args = nullptr;
        EXPECT(TileXRGetCommArgsDev(comm, args) == TileXR::TILEXR_SUCCESS);
        return args;
    }
};

int Setting(const char *name, int otherwise = 0)
{
    return std::getenv(name) != nullptr ? std::atoi(std::getenv(name)) : otherwise;
}

// Gives 100 + its rank to each linked rank, in a line of its own, and waits for theirs.
void Greet(uint8_t *record, bool mute)
{
    const auto *args = reinterpret_cast<const AscgenCommArgs *>(record);
    for (int peer = 0; peer < args->rankSize && !mute; ++peer) {
        if (args->peerMems[peer] != nullptr) {
            Signal(args->peerMems[peer] + 64 * args->rank, 100 + args->rank);
        }
    }
    for (int peer = 0; peer < args->rankSize && !mute; ++peer) {
        if (args->peerMems[peer] != nullptr) {
            WaitUntil(args->peerMems[args->rank] + 64 * peer, 100 + peer);
        }
    }
}

void Overrun(uint8_t *buffer)
{
    Flush(buffer + (204 << 20));
}

void Touch(uint8_t *buffer)
{
    Signal(buffer, 1);
}

std::string Hex(const void *data, size_t bytes)
{
    std::string text;
    for (size_t i = 0; i < bytes; ++i) {
        char digits[3];
        std::snprintf(digits, sizeof(digits), "%02x", static_cast<const uint8_t *>(data)[i]);
        text += digits;
    }
    return text;
}

std::string DeviceHex(const uint8_t *address, size_t bytes)
{
    std::string host(bytes, '?');
    EXPECT(aclrtMemcpy(host.data(), bytes, address, bytes, ACL_MEMCPY_DEVICE_TO_HOST) == ACL_SUCCESS);
    return Hex(host.data(), bytes);
}

int Init(Rank &self)
{
    const int domain = Setting("TEST_DOMAIN");
    if (mode == "thread") {
        return TileXRCommInitThread(self.rank, ranks, "job", &self.comm);
    }
    if (mode == "domain") {
        return TileXRCommInitRankWithDomain(domain, ranks, self.rank, &self.comm);
    }
    if (mode == "sized") {
        return TileXRCommInitRankWithCustDomainSize(domain, Setting("TEST_MIB"), ranks, self.rank, &self.comm);
    }
    if (mode == "id") {
        TileXRUniqueId id;
        for (size_t i = 0; i < sizeof(id); ++i) {
            std::sscanf(std::getenv("TEST_ID") + 2 * i, "%2hhx", reinterpret_cast<uint8_t *>(&id.internal[i]));
        }
        return TileXRCommInitRank(id, ranks, self.rank, &self.comm);
    }
    if (mode == "config") {
        const AscgenCommConfig config{sizeof(config), nullptr, std::getenv("TEST_ADDRESS"), domain, 1, 0};
        return AscgenCommInitWithConfig(&config, ranks, self.rank, &self.comm);
    }
    return TileXRCommInitRankLocal(ranks, self.rank, &self.comm);
}

void Describe(const Rank &self)
{
    const TileXR::CommArgs &args = *self.Host();
    size_t bytes = 0;
    EXPECT(AscgenCommGetBufferBytes(self.comm, &bytes) == 0);
    std::string linked;
    for (int peer = 0; peer < ranks; ++peer) {
        linked += args.peerMems[peer] != nullptr ? 'y' : 'n';
    }
    self.Say("linked", linked);
    self.Say("bytes", bytes);
    self.Say("flags", args.extraFlag);
    self.Say("local", std::to_string(args.localRank) + "/" + std::to_string(args.localRankSize));
    self.Say("udma", reinterpret_cast<intptr_t>(args.udmaInfoPtr));
}

std::atomic<bool> oneHasLeft{false};

// Returns when rank 0 has aborted. Another process's mapping then goes, so that a copy from it fails.
void Outlive(const Rank &self)
{
    char byte = 0;
    while (!oneHasLeft &&
        aclrtMemcpy(&byte, 1, self.Host()->peerMems[0], 1, ACL_MEMCPY_DEVICE_TO_HOST) == ACL_SUCCESS) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

void Step(Rank &self, const std::string &step)
{
    if (step == "greet" || step == "mute") {
        ICPU_RUN_KF(Greet, 1, self.Device(), step == "mute" && self.rank == 1);
    } else if (step == "overrun" && self.rank == 1) {
        ICPU_RUN_KF(Overrun, 1, self.Host()->peerMems[0]);
    } else if (step == "touch" && self.rank == 1) {
        ICPU_RUN_KF(Touch, 1, self.Host()->peerMems[0]);
        self.Say("touched", aclrtSynchronizeStream(nullptr));
    } else if (step == "outlive" && self.rank == 1) {
        Outlive(self);
    } else if (step == "dawdle" && self.rank == 1) {
        std::this_thread::sleep_for(std::chrono::seconds(3));
    } else if (step == "vanish" && self.rank == 1) {
        std::_Exit(9);
    } else if (step == "sync") {
        EXPECT(aclrtSynchronizeStream(nullptr) == ACL_SUCCESS);
    } else if (step == "inbox") {
        self.Say("inbox", DeviceHex(self.Host()->peerMems[self.rank], 64 * (ranks + 1)));
    } else if (step == "record") {
        self.Say("record", DeviceHex(self.Device(), sizeof(AscgenCommArgs)));
        self.Say("host", Hex(self.Host(), sizeof(AscgenCommArgs)));
    } else if (step == "magic") {
        int64_t magic = 0;
        EXPECT(TileXRCommNextMagic(self.comm, &magic) == 0);
        self.Say("magic", magic);
    } else if (step == "gather" && self.rank != Setting("TEST_ABORT", -1)) {
        const size_t bytes = Setting("TEST_GATHER", 3);
        std::string mine(bytes, static_cast<char>('a' + self.rank)), all(bytes * ranks, '?');
        self.Said("gather", AscgenCommAllGatherHost(self.comm, mine.data(), bytes, all.data()));
        self.Say("gathered", all);
    } else if (step == "profile") {
        self.Said("profile", AscgenCommStartProfiling(self.comm));
    } else if (step == "dump") {
        self.Say("dump", DeviceHex(self.Host()->dumpAddr + (74 << 20), 64));
    } else if (step == "dfx") {
        const int64_t words[] = {7, 4096, 0xbeef};
        EXPECT(aclrtMemcpy(self.Device() + 132120, 24, words, 24, ACL_MEMCPY_HOST_TO_DEVICE) == ACL_SUCCESS);
        TileXRPrintDFX2Log(self.comm);
        self.Say("dfx", self.Host()->dfx[1]);
    } else if (step == "again") {
        EXPECT(TileXRCommDestroy(self.comm) == 0 && Init(self) == 0);
    } else if (step == "second") {
        Rank other = self;
        EXPECT(Init(other) == 0 && other.Device() != self.Device() && TileXRCommDestroy(other.comm) == 0);
    }
}

void Live(Rank self)
{
    EXPECT(aclrtSetDevice(self.device) == ACL_SUCCESS);
    if (const int wrong = Setting("TEST_FIRST_RANKS"); wrong != 0) {
        const int first = self.rank == 1 ? wrong : ranks;
        self.Say("first",
            mode == "thread" ? TileXRCommInitThread(self.rank, first, "job", &self.comm)
                             : TileXRCommInitRankLocal(first, self.rank, &self.comm));
    }
    const bool met = self.Said("init", Init(self));
    EXPECT(met == (self.comm != nullptr));
    if (met) {
        self.Say("sends", sends);
        Describe(self);
        for (const std::string &step : steps) {
            Step(self, step);
        }
        std::fprintf(stderr, "rank %d destroys\n", self.rank);
        self.Said("destroy",
            self.rank == Setting("TEST_ABORT", -1) ? AscgenCommAbort(self.comm) : TileXRCommDestroy(self.comm));
        oneHasLeft = true;
    }
    EXPECT(aclrtResetDevice(self.device) == ACL_SUCCESS);
}

// One thread drives all devices.
void LiveAll(std::vector<Rank> all)
{
    std::vector<int32_t> devices;
    std::vector<TileXRCommPtr> comms(all.size());
    for (const Rank &each : all) {
        devices.push_back(each.device);
    }
    if (!all[0].Said("init", TileXRCommInitAll(all.size(), devices.data(), comms.data()))) {
        return;
    }
    for (Rank &each : all) {
        each.comm = comms[each.rank];
        Describe(each);
    }
    for (const std::string &step : steps) {
        for (Rank &each : all) {
            EXPECT(aclrtSetDevice(each.device) == ACL_SUCCESS);
            Step(each, step);
            EXPECT(aclrtResetDevice(each.device) == ACL_SUCCESS);
        }
    }
    for (Rank &each : all) {
        each.Said("destroy", TileXRCommDestroy(each.comm));
    }
}

void Misuse(const Rank &self)
{
    TileXRCommPtr comm = nullptr;
    AscgenCommConfig config{};
    uint8_t *record = nullptr;
    self.Say("no_place", TileXRCommInitRankLocal(1, 0, nullptr));
    self.Say("no_ranks", TileXRCommInitRankLocal(0, 0, &comm));
    self.Say("many_ranks", TileXRCommInitRankLocal(129, 0, &comm));
    self.Say("high_rank", TileXRCommInitRankLocal(2, 2, &comm));
    self.Say("low_rank", TileXRCommInitThread(-1, 2, "job", &comm));
    self.Say("no_uid", TileXRCommInitThread(0, 1, nullptr, &comm));
    self.Say("no_devices", TileXRCommInitAll(1, nullptr, &comm));
    self.Say("low_domain", TileXRCommInitRankWithDomain(-1, 1, 0, &comm));
    self.Say("high_domain", TileXRCommInitRankWithDomain(INT32_MAX, 1, 0, &comm));
    self.Say("no_size", AscgenCommInitWithConfig(&config, 1, 0, &comm));
    self.Say("no_id", TileXRGetUniqueId(nullptr, 0));
    self.Say("no_device", TileXRCommInitThread(0, 1, "job", &comm));
    self.Say("destroy_null", TileXRCommDestroy(nullptr));
    self.Say("bare", TileXRCommInit(1, 2, &comm));
    self.Say("bare_record", TileXRGetCommArgsDev(comm, record));
    TileXRPrintDFX2Log(comm);
    self.Say("bare_destroy", LcclCommDestroy(comm));
}

int OpenFiles()
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder) != nullptr) {
        ++count;
    }
    closedir(folder);
    return count;
}

} // namespace

int main(int argc, char **argv)
{
    mode = argv[1];
    ranks = std::atoi(argv[2]);
    steps.assign(argv + 4, argv + argc);
    std::vector<Rank> all;
    for (char *each = std::strtok(argv[3], ","); each != nullptr; each = std::strtok(nullptr, ",")) {
        all.push_back({std::atoi(each), std::atoi(std::strchr(each, ':') + 1)});
    }
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    ascgen_cpu::ProcessTicket(); // its file stays open
    const int files = OpenFiles();
    std::puts("ready");
    std::getchar();

    if (mode == "all") {
        LiveAll(all);
    } else if (mode == "misuse") {
        Misuse(all[0]);
    } else if (mode == "make_id") {
        TileXRUniqueId id{};
        EXPECT(aclrtSetDevice(all[0].device) == ACL_SUCCESS);
        all[0].Said("made", TileXRGetUniqueId(&id, Setting("TEST_DOMAIN")));
        all[0].Say("id", Hex(&id, sizeof(id)));
        EXPECT(aclrtResetDevice(all[0].device) == ACL_SUCCESS);
    } else {
        std::vector<std::thread> threads;
        for (const Rank &each : all) {
            threads.emplace_back(Live, each);
        }
        for (std::thread &thread : threads) {
            thread.join();
        }
    }
    const int left = OpenFiles() - files;
    all[0].Say("held", ascgen_cpu::HeldResources() + (left != 0 ? " " + std::to_string(left) + " files" : ""));
}
