// Loads and unloads a model whose streams run on the AICPU.
#ifndef ASCGEN_MODEL_H
#define ASCGEN_MODEL_H

#include <atomic>
#include <bitset>
#include <deque>
#include <functional>
#include <mutex>

#include "acl/acl_mdl.h"
#include "ascgen_tasks.h"

namespace ascgen_pipeline {

struct Options {
    // The one that the calling thread has set.
    int32_t device = 0;

    // It names the model's two message queues. Without one, the models of a process count from 1.
    uint32_t model_id = 0;

    // The u64 in device memory where mark_step stores the step. Without one, the model allocates its own.
    void *step_address = nullptr;

    // Told why the executor answered a request with a code of its own.
    std::function<void(const Head &, const Status &)> on_refusal;
};

// The AICPU ignores an id from LIMIT up, so the ids of an unloaded model are used again. It clears them at unload.
class NotifyIds {
public:
    static constexpr uint32_t LIMIT = 1024;
    static constexpr uint32_t ANY = UINT32_MAX;

    // Gives LIMIT if `wanted` is in use, or if ANY is wanted and none is free.
    static uint32_t Take(uint32_t wanted)
    {
        const std::lock_guard<std::mutex> lock(mutex_);
        uint32_t id = wanted == ANY ? 1 : wanted;
        while (wanted == ANY && id < LIMIT && taken_[id]) {
            ++id;
        }
        if (id >= LIMIT || taken_[id]) {
            return LIMIT;
        }
        taken_[id] = true;
        return id;
    }

    static void Free(uint32_t id)
    {
        const std::lock_guard<std::mutex> lock(mutex_);
        taken_[id] = false;
    }

private:
    static inline std::mutex mutex_;
    static inline std::bitset<LIMIT> taken_;
};

struct Stream {
    aclrtStream handle = nullptr;
    uint32_t id = 0;
    bool bound = false;
    std::deque<Task> tasks;

    Task &operator[](size_t index) { return tasks[index]; }
};

// Between Begin and End, the first failure is kept. End gives it, and then nothing is left allocated.
class Model {
public:
    Model() = default;
    Model(const Model &) = delete;
    Model &operator=(const Model &) = delete;
    ~Model() { (void)Release(); }

    bool loaded() const { return loaded_; }
    const Options &options() const { return options_; }
    uint32_t id() const { return id_; }
    uint32_t device() const { return static_cast<uint32_t>(options_.device); }
    uint32_t requests() const { return requests_; }
    uint32_t responses() const { return responses_; }

    void Begin(const Options &options)
    {
        static std::atomic<uint32_t> models{0};
        options_ = options;
        options_.model_id = options.model_id != 0 ? options.model_id : ++models;
        const std::string suffix = std::to_string(options_.device) + "_" + std::to_string(options_.model_id);
        constexpr uint32_t DEPTH = 2;
        status_ = CreateQueue(options_.device, "queue.executor_req_" + suffix, DEPTH, &requests_);
        if (status_.ok()) {
            status_ = CreateQueue(options_.device, "queue.executor_resp_" + suffix, DEPTH, &responses_);
        }
        Call("aclmdlRIBuildBegin", aclmdlRIBuildBegin, &handle_, 0U);
        Call("rtModelGetId", rtModelGetId, handle_, &id_);
        Configure();
    }

    // The first is the head.
    Stream &AddStream(size_t tasks)
    {
        Stream &stream = NewStream(ACL_STREAM_CPU_SCHEDULE | ACL_STREAM_PERSISTENT);
        int32_t id = 0;
        Call("aclrtStreamGetId", aclrtStreamGetId, stream.handle, &id);
        stream.id = static_cast<uint32_t>(id);
        while (stream.tasks.size() < tasks) {
            stream.tasks.emplace_back();
        }
        return stream;
    }

    uint32_t AddNotify(uint32_t wanted = NotifyIds::ANY)
    {
        const uint32_t id = NotifyIds::Take(wanted);
        if (id != NotifyIds::LIMIT) {
            notifies_.push_back(id);
        } else if (wanted == NotifyIds::ANY) {
            status_.Keep(Refused("the loaded models use all notify ids"));
        } else {
            status_.Keep(Refused("the notify id " + std::to_string(wanted) + " is in use"));
        }
        return id;
    }

    void BindQueue(const std::string &name, uint32_t queue, rtModelQueueFlag_t flag, const Needs &needs = {})
    {
        for (const Binding &other : bindings_) {
            if (other.queue == queue && other.name != name) {
                status_.Keep(Refused(other.name + " and " + name + " are the same queue"));
            }
        }
        if (queue == NO_QUEUE) {
            status_.Keep(Refused("the queue " + name + " is not given"));
        }
        bindings_.push_back({name, queue, flag == RT_MODEL_INPUT_QUEUE, needs});
        Call("rtModelBindQueue", rtModelBindQueue, handle_, queue, flag);
    }

    // For a queue between two tasks. ascgen's check takes it to start empty, and to hold exactly `depth` messages. The
    // runtime does not tell a host the depth of a queue, so this fills it once.
    void RequireDepth(const std::string &name, uint32_t queue, uint32_t depth)
    {
        std::vector<uint8_t> bytes(1);
        Drain(queue);
        uint32_t held = 0;
        while (status_.ok() && held <= depth && Moved(SendBytes(options_.device, queue, {}, bytes, 0))) {
            ++held;
        }
        Drain(queue);
        if (held != depth) {
            status_.Keep(Refused("the queue " + name + " must hold exactly " + std::to_string(depth) +
                " messages, so create it with a depth of " + std::to_string(depth + 1)));
        }
    }

    uint64_t StepAddress()
    {
        if (options_.step_address == nullptr) {
            Call("aclrtMalloc", aclrtMalloc, &step_, sizeof(uint64_t), ACL_MEM_TYPE_HIGH_BAND_WIDTH);
            Call("aclrtMemset", aclrtMemset, step_, sizeof(uint64_t), 0, sizeof(uint64_t));
            options_.step_address = step_;
        }
        return reinterpret_cast<uintptr_t>(options_.step_address);
    }

    // Launches the tasks. From then on, the AICPU runs the model.
    Status End()
    {
        for (Binding &binding : bindings_) {
            Hold(binding);
        }
        for (const Stream &stream : streams_) {
            for (size_t i = 0; i < stream.tasks.size() && status_.ok(); ++i) {
                status_ = stream.tasks[i].Launch(stream.handle);
            }
        }
        const Stream &last = NewStream(ACL_STREAM_PERSISTENT);
        Call("aclmdlRIEndTask", aclmdlRIEndTask, handle_, last.handle);
        Call("aclmdlRIBuildEnd", aclmdlRIBuildEnd, handle_, nullptr);
        loaded_ = status_.ok();
        if (!loaded_) {
            (void)Release();
        }
        return status_;
    }

    // It goes on after a failure, and gives the first.
    Status Release()
    {
        Status status;
        for (const Stream &stream : streams_) {
            if (stream.bound) {
                status.Keep(Called("aclmdlRIUnbindStream", aclmdlRIUnbindStream(handle_, stream.handle)));
            }
            if (stream.handle != nullptr) {
                status.Keep(Called("aclrtDestroyStream", aclrtDestroyStream(stream.handle)));
            }
        }
        for (Stream &stream : streams_) {
            for (Task &task : stream.tasks) {
                status.Keep(task.Release());
            }
        }
        if (handle_ != nullptr) {
            status.Keep(Called("aclmdlRIDestroy", aclmdlRIDestroy(handle_)));
        }
        status.Keep(DestroyQueue(options_.device, &requests_));
        status.Keep(DestroyQueue(options_.device, &responses_));
        if (step_ != nullptr) {
            status.Keep(Called("aclrtFree", aclrtFree(step_)));
        }
        std::for_each(notifies_.begin(), notifies_.end(), NotifyIds::Free);
        for (const Binding &binding : bindings_) {
            LetGo(binding);
        }
        streams_.clear();
        notifies_.clear();
        bindings_.clear();
        handle_ = step_ = nullptr;
        loaded_ = false;
        return status;
    }

private:
    struct Binding {
        std::string name;
        uint32_t queue;
        bool reads;
        Needs needs;
        QueueEnd *held = nullptr;
    };

    Options options_;
    Status status_;
    bool loaded_ = false;
    aclmdlRI handle_ = nullptr;
    uint32_t id_ = 0;
    uint32_t requests_ = NO_QUEUE;
    uint32_t responses_ = NO_QUEUE;
    void *step_ = nullptr;
    std::deque<Stream> streams_;
    std::vector<uint32_t> notifies_;
    std::vector<Binding> bindings_;

    template <typename Function, typename... Args>
    bool Call(const char *name, Function function, Args... args)
    {
        return status_.ok() && status_.Keep(Called(name, function(args...)));
    }

    // Whether a message went. A queue that is full or empty is no failure.
    bool Moved(const Status &status) { return status.code != Status::TIMED_OUT && status_.Keep(status); }

    void Drain(uint32_t queue)
    {
        Head head;
        std::vector<uint8_t> bytes;
        while (status_.ok() && Moved(ReceiveBytes(options_.device, queue, &head, &bytes, 0))) {
        }
    }

    // The AICPU's process ends if it cannot become the one waiter at its end of a queue.
    void Hold(Binding &binding)
    {
        QueueState &state = StateOf(options_.device, binding.queue);
        QueueEnd &end = binding.reads ? state.receiving : state.sending;
        const std::unique_lock<std::timed_mutex> turn(end.turn, std::try_to_lock);
        if (!turn || end.held_by_model.exchange(true)) {
            status_.Keep(Refused(std::string("another model or thread ") +
                (binding.reads ? "receives from" : "sends to") + " the queue " + binding.name));
            return;
        }
        binding.held = &end;
        if (binding.reads) {
            state.Require(binding.needs);
        }
    }

    void LetGo(const Binding &binding) const
    {
        if (binding.held == nullptr) {
            return;
        }
        if (binding.reads) {
            StateOf(options_.device, binding.queue).Require({});
        }
        binding.held->held_by_model = false;
    }

    Stream &NewStream(uint32_t flags)
    {
        // ACL_MODEL_STREAM_FLAG_HEAD and _DEFAULT, which only the acl_mdl.h of the graph engine's package defines.
        constexpr uint32_t HEAD = 0;
        constexpr uint32_t OTHER = 0x7FFFFFFF;
        const uint32_t role = streams_.empty() ? HEAD : OTHER;
        Stream &stream = streams_.emplace_back();
        Call("aclrtCreateStreamWithConfig", aclrtCreateStreamWithConfig, &stream.handle, 0U, flags);
        stream.bound = Call("aclmdlRIBindStream", aclmdlRIBindStream, handle_, stream.handle, role);
        return stream;
    }

    // Turns on abnormal handling: a task's error goes out with the data, and does not stop its stream.
    void Configure()
    {
        struct {
            uint32_t length = sizeof(*this);
            uint32_t rest_of_parameter_head[4] = {};
            int32_t version = 0;
            uint32_t model_id = 0;
            uint32_t runtime_model_id = 0;
            int32_t break_on_error = 0;
            int32_t enqueue_on_error = 1;
            uint32_t requests = 0;
            uint32_t responses = 0;
            uint8_t reserved[36] = {};
        } config;
        static_assert(sizeof(config) == 20 + 64);
        config.model_id = options_.model_id;
        config.runtime_model_id = id_;
        config.requests = requests_;
        config.responses = responses_;
        rtArgsEx_t args = {};
        args.args = &config;
        args.argsSize = sizeof(config);
        aclrtStream stream = nullptr;
        if (Call("aclrtCreateStream", aclrtCreateStream, &stream)) {
            Call("rtCpuKernelLaunchWithFlag", rtCpuKernelLaunchWithFlag, nullptr, "AicpuModelConfig", 1U, &args,
                nullptr, stream, RT_KERNEL_DEFAULT);
            Call("aclrtSynchronizeStream", aclrtSynchronizeStream, stream);
            status_.Keep(Called("aclrtDestroyStream", aclrtDestroyStream(stream)));
        }
    }
};

} // namespace ascgen_pipeline

#endif // ASCGEN_MODEL_H
