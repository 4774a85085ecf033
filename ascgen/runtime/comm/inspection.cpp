// The dump area, and the printing of the DFX words.
#include "acl/acl.h"
#include "communicator.h"
#include "runtime/rt_ffts.h"

namespace ascgen_comm {
namespace {

void EmptyDumpArea(uint8_t *area)
{
    constexpr size_t BYTES = size_t{ASCGEN_DUMP_BLOCKS} * ASCGEN_DUMP_BLOCK_BYTES;
    Check("aclrtMemset", aclrtMemset(area, BYTES, 0, BYTES));
    for (uint32_t core = 0; core < ASCGEN_DUMP_BLOCKS; ++core) {
        uint8_t *block = area + size_t{core} * ASCGEN_DUMP_BLOCK_BYTES;
        AscgenDumpHeader header{};
        header.len = ASCGEN_DUMP_BLOCK_BYTES;
        header.core = core;
        header.dumpOffset = ASCGEN_DUMP_BLOCK_BYTES - sizeof(header);
        header.dumpAddr = reinterpret_cast<uintptr_t>(block + sizeof(header));
        Upload(block, &header, sizeof(header));
    }
}

} // namespace

void Communicator::StartProfiling()
{
    OnDevice(private_->device, [this] {
        uint64_t ffts = 0;
        uint32_t length = 0;
        Check("rtGetC2cCtrlAddr", rtGetC2cCtrlAddr(&ffts, &length));
        dump_ = dump_ != nullptr ? dump_ : private_->Allocate(size_t{ASCGEN_DUMP_BLOCKS} * ASCGEN_DUMP_BLOCK_BYTES);
        EmptyDumpArea(dump_);
        // Kernels write other fields of the record, so only these two are replaced.
        Upload(deviceArgs + offsetof(AscgenCommArgs, fftsVal), &ffts, sizeof(ffts));
        args.fftsVal = ffts;
        Upload(deviceArgs + offsetof(AscgenCommArgs, dumpAddr), &dump_, sizeof(dump_));
        args.dumpAddr = dump_;
    });
}

void Communicator::PrintDfx()
{
    const int rank = exchange_->seat.rank;
    const int ranks = exchange_->seat.ranks;
    OnDevice(private_->device, [this] {
        Check("aclrtMemcpy", aclrtMemcpy(&args, sizeof(args), deviceArgs, sizeof(args), ACL_MEMCPY_DEVICE_TO_HOST));
    });
    std::ostringstream text;
    text << "the record of rank " << rank << "\n  rank " << args.rank << " of " << args.rankSize << ", local rank "
         << args.localRank << " of " << args.localRankSize << ", extraFlag 0x" << std::hex << args.extraFlag
         << std::dec;
    for (int peer = 0; peer < ASCGEN_COMM_MAX_RANKS; ++peer) {
        if (args.peerMems[peer] != nullptr) {
            text << "\n  peerMems[" << peer << "] " << static_cast<void *>(args.peerMems[peer]);
        }
    }
    text << "\n  magics";
    for (int peer = 0; peer < ranks; ++peer) {
        text << ' ' << args.magics[peer];
    }
    for (int word = 0; word < ASCGEN_COMM_DFX_WORDS; ++word) {
        if (word % 5 == 0) {
            text << "\n  dfx[" << std::dec << word << ']' << std::hex;
        }
        text << " 0x" << args.dfx[word];
    }
    Log(text.str());
}

} // namespace ascgen_comm
