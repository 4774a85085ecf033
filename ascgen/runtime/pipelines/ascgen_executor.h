// The host's half of a pipeline. The AICPU moves buffers only: it sends the addresses of each request's tensors here.
#ifndef ASCGEN_EXECUTOR_H
#define ASCGEN_EXECUTOR_H

#include "ascgen_model.h"

namespace ascgen_pipeline {

// A request that the executor cannot serve is answered with this code plus that of the Status.
constexpr int32_t EXECUTOR_CODES = 600000;

// A tensor of the kernel. It is described if its descriptor travels in the request, or in the response.
struct Port {
    const char *name;
    DataType dtype;
    size_t axes;
    bool described;
};

// Device memory that only grows.
class Scratch {
public:
    Scratch() = default;
    Scratch(const Scratch &) = delete;
    Scratch &operator=(const Scratch &) = delete;
    ~Scratch() { (void)Release(); }

    void *data() const { return data_; }

    Status Reserve(uint64_t bytes)
    {
        if (data_ != nullptr && bytes <= bytes_) {
            return {};
        }
        Status status = Release();
        bytes_ = std::max<uint64_t>(bytes, 1);
        return status.ok() ? Called("aclrtMalloc", aclrtMalloc(&data_, bytes_, ACL_MEM_TYPE_HIGH_BAND_WIDTH)) : status;
    }

    Status Release()
    {
        const aclError error = data_ == nullptr ? ACL_SUCCESS : aclrtFree(data_);
        data_ = nullptr;
        return Called("aclrtFree", error);
    }

private:
    void *data_ = nullptr;
    uint64_t bytes_ = 0;
};

class Executor {
public:
    // The first `queued` outputs go to queues. Up to `unanswered` responses can exist at once.
    Executor(std::vector<Port> inputs, std::vector<Port> outputs, size_t queued, size_t unanswered)
        : input_ports_(std::move(inputs)), output_ports_(std::move(outputs)), queued_(queued), turns_(unanswered),
          scratch_(output_ports_.size() * turns_)
    {
    }

    // Answers one request, with `run` unless it carries a code or null data. A response that finds no room is kept
    // for the next call.
    Status ServeOne(const Model &model, int32_t timeout, const std::function<Status()> &run)
    {
        if (!model.loaded()) {
            return Refused("the pipeline is not loaded");
        }
        const int32_t device = model.options().device;
        const bool fresh = response_.empty();
        if (fresh) {
            std::vector<uint8_t> request;
            if (Status got = ReceiveBytes(device, model.requests(), &head_, &request, timeout); !got.ok()) {
                return got;
            }
            Answer(request, model.options(), run);
        }
        const Status sent = SendBytes(device, model.responses(), head_, response_, timeout);
        if (sent.ok()) {
            response_.clear();
        }
        if (fresh && status_.code == Status::RUNTIME_FAILED) {
            return status_;
        }
        return fresh && sent.code == Status::TIMED_OUT ? Status{} : sent;
    }

    Status Release()
    {
        Status status;
        for (Scratch &each : scratch_) {
            status.Keep(each.Release());
        }
        response_.clear();
        return status;
    }

    // The rest is for `run`. After a failure these give harmless values, and `status` keeps the first.

    const Status &status() const { return status_; }

    int64_t Extent(size_t input, size_t axis) const { return inputs_[input].shape[1 + axis]; }

    const void *Input(size_t index) const { return reinterpret_cast<const void *>(inputs_[index].data_addr); }

    // A described input, whose descriptor must say `shape`.
    const void *Input(size_t index, const Shape &shape)
    {
        const Port &port = input_ports_[index];
        const Descriptor &given = inputs_[index];
        if (given.dtype != port.dtype) {
            status_.Keep(Refused(port.name + (" has the dtype " + std::to_string(static_cast<int64_t>(given.dtype)))));
        } else if (given.shape[0] != static_cast<int64_t>(port.axes) || given.Extents() != shape) {
            status_.Keep(Refused(port.name +
                (" has the shape " + Spell(given.Extents()) + ", which does not fit the kernel")));
        } else if (given.data_size != Describe(port.dtype, shape).data_size) {
            status_.Keep(Refused(port.name +
                (" has " + std::to_string(given.data_size) + " bytes for the shape " + Spell(shape))));
        }
        return Input(index);
    }

    // The buffer that prepare allocated, or else one that lasts until postprocess has copied it.
    void *Output(size_t index, const Shape &shape)
    {
        const Port &port = output_ports_[index];
        Descriptor &output = outputs_[index];
        uint64_t address = output.data_addr;
        output = Describe(port.dtype, shape);
        if (output.data_size == NO_SIZE) {
            status_.Keep(Refused(port.name + (" would have the shape " + Spell(shape))));
        }
        if (status_.ok() && address == 0) {
            Scratch &scratch = scratch_[index * turns_ + (index < queued_ ? turn_ : 0)];
            status_ = scratch.Reserve(output.data_size);
            address = reinterpret_cast<uintptr_t>(scratch.data());
        }
        output.data_addr = address;
        return reinterpret_cast<void *>(address);
    }

    // Zeroes a partial output, which is in our own memory. The runtime takes an address that it does not know, as an
    // mbuf's may be, for host memory.
    void Clear(size_t index)
    {
        const Descriptor &output = outputs_[index];
        if (status_.ok() && output.data_size != 0) {
            status_ = Called("aclrtMemset",
                aclrtMemset(reinterpret_cast<void *>(output.data_addr), output.data_size, 0, output.data_size));
        }
    }

    // Takes the Status of a Context.
    template <typename Launched>
    bool Note(const Launched &launched)
    {
        Status::Code code = launched.ok() ? Status::OK : Status::RUNTIME_FAILED;
        code = launched.code == Launched::BAD_ARGUMENT ? Status::BAD_ARGUMENT : code;
        code = launched.code == Launched::REQUIREMENT_FAILED ? Status::REQUIREMENT_FAILED : code;
        return status_.Keep({code, launched.message});
    }

private:
    const std::vector<Port> input_ports_;
    const std::vector<Port> output_ports_;
    const size_t queued_;
    const size_t turns_;
    std::vector<Scratch> scratch_;
    size_t turn_ = 0;
    Head head_;
    Status status_;
    std::vector<Descriptor> inputs_;
    std::vector<Descriptor> outputs_;
    std::vector<uint8_t> response_;

    static std::string Spell(const Shape &shape)
    {
        std::string text;
        for (const int64_t extent : shape) {
            text += (text.empty() ? "" : ", ") + std::to_string(extent);
        }
        return "[" + text + "]";
    }

    // A described input comes as its descriptor, and any other tensor as its address.
    Status Parse(const std::vector<uint8_t> &request)
    {
        inputs_.assign(input_ports_.size(), {});
        outputs_.assign(output_ports_.size(), {});
        size_t at = 0;
        const auto read = [&](Descriptor &into, size_t bytes) {
            if (at + bytes <= request.size()) {
                std::memcpy(&into, &request[at], bytes);
            }
            at += bytes;
        };
        for (size_t i = 0; i < inputs_.size(); ++i) {
            read(inputs_[i], input_ports_[i].described ? sizeof(Descriptor) : sizeof(uint64_t));
        }
        for (size_t i = 0; i < queued_; ++i) {
            read(outputs_[i], sizeof(uint64_t));
        }
        return at == request.size() ? Status{} : Refused("a request has " + std::to_string(request.size()) + " bytes");
    }

    void Answer(const std::vector<uint8_t> &request, const Options &options, const std::function<Status()> &run)
    {
        const bool skipped = head_.ret_code != 0 || (head_.data_flag & Head::NULL_DATA) != 0;
        turn_ = (turn_ + 1) % turns_;
        status_ = skipped ? Status{} : Parse(request);
        if (!skipped && status_.ok()) {
            status_ = run();
        }
        if (!status_.ok()) {
            head_.ret_code = EXECUTOR_CODES + status_.code;
            if (options.on_refusal) {
                options.on_refusal(head_, status_);
            }
        }
        for (size_t i = 0; i < queued_; ++i) {
            if (output_ports_[i].described) {
                Append(response_, skipped || !status_.ok() ? Describe(output_ports_[i].dtype, {0}) : outputs_[i]);
            }
        }
        response_.resize(std::max(response_.size(), sizeof(uint64_t)));
    }
};

} // namespace ascgen_pipeline

#endif // ASCGEN_EXECUTOR_H
