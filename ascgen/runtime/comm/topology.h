// The chip, the nodes, and which ranks have a link.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ascgen_comm {

// What ranks tell each other first.
struct Profile {
    char soc[64];
    char node[40]; // the kernel's boot id, which containers on one machine share
    uint64_t bufferBytes;
    int32_t physicalId; // of the device
    int32_t deterministic;
    int32_t wantsUdma;
    int32_t hasUdma;
};

struct Chip {
    uint32_t flags = 0;
    bool is310P = false;

    bool HasSuperPods() const;
};

// The family follows from the start of the chip's name, and the device tells how many cores it has.
Chip AskChip(const std::string &soc, int32_t device);

// Refuses nodes that differ in size, or whose ranks are not consecutive.
int RanksPerNode(const std::vector<Profile> &profiles);

struct Links {
    std::vector<bool> reaches;   // by rank
    std::vector<int32_t> access; // the devices to which this one needs peer access, by their indices here
    int32_t pciePeer = -1;       // a rank that is reached over PCIe, if any is
};

// Refuses a linked rank of this node whose device is not visible.
Links FindLinks(const Chip &chip, const std::vector<Profile> &profiles, int rank, int32_t device, int ranksPerNode);

// The PCIe bit, from every rank's pciePeer. Refuses more than two ranks if any link is one.
uint32_t PcieFlag(const std::vector<int32_t> &pciePeers);

} // namespace ascgen_comm
