// Without this, a rank takes the device of its own number.
void UseDevice(int64_t device)
{
    if (device < 0 || device > INT32_MAX) {
        Stop("there is no device ", device);
    }
    device_ = static_cast<int32_t>(device);
}

// Ranks go on counting from one machine to the next, but devices start again at 0.
void UseServersOf(uint32_t ranks)
{
    per_server_ = ranks;
}

// Collective. If `work` fails on one rank, all of them stop.
template <typename Work>
void Together(const Work &work)
{
    try {
        work();
    } catch (const std::exception &) {
        Vote(false);
        throw;
    }
    Vote(true);
}
