// Passes rank 0's memory file to the other ranks.
//
// The socket is an abstract Unix one, named after the port: it is out of the network's reach, and like the memory
// file it has no name that could outlive its process. It has no permissions either, so each end checks the other's uid.
#pragma once

namespace ascgen_cpu {

class Doorway {
public:
    explicit Doorway(int port);
    ~Doorway();
    Doorway(const Doorway &) = delete;
    Doorway &operator=(const Doorway &) = delete;

    // Gives the file to one caller, if there is one within a few milliseconds.
    void Offer(int file);

private:
    int socket_;
};

// The file on offer at that port, or -1 if there is none yet.
int AskForFile(int port);

} // namespace ascgen_cpu
