// A user's program around the pipelines of counts.py. Each line that it prints is `step: result`.
#include <thread>

#include "ascgen_cpu/aicpu.h"
#include "ascgen_program.h"
#include "counts_pipelines.h"

using namespace ascgen::counts;
namespace ap = ascgen_pipeline;

static bool dumping = false;

extern "C" decltype(rtCpuKernelLaunchWithFlag) __real_rtCpuKernelLaunchWithFlag;
extern "C" decltype(rtMemQueueCreate) __real_rtMemQueueCreate;

// Prints what the runtime is given: the kernel, its stream's id, the blob's address, and its bytes.
extern "C" rtError_t __wrap_rtCpuKernelLaunchWithFlag(const void *so, const void *kernel, uint32_t blocks,
    const rtArgsEx_t *args, rtSmDesc_t *description, rtStream_t stream, uint32_t flags)
{
    if (dumping) {
        int32_t id = 0;
        if (args->isNoNeedH2DCopy) {
            aclrtStreamGetId(stream, &id);
        }
        std::printf("task: %s %d %zu ", static_cast<const char *>(kernel), id, reinterpret_cast<size_t>(args->args));
        for (uint32_t i = 0; i < args->argsSize; ++i) {
            std::printf("%02x", static_cast<const uint8_t *>(args->args)[i]);
        }
        std::puts("");
    }
    return __real_rtCpuKernelLaunchWithFlag(so, kernel, blocks, args, description, stream, flags);
}

extern "C" rtError_t __wrap_rtMemQueueCreate(int32_t device, const rtMemQueueAttr_t *attributes, uint32_t *queue)
{
    const rtError_t error = __real_rtMemQueueCreate(device, attributes, queue);
    if (dumping) {
        std::printf("queue: %s %u\n", attributes->name, *queue);
    }
    return error;
}

static void Show(const char *step, const ap::Status &status)
{
    std::printf("%s: %s\n", step, status.ok() ? "ok" : status.message.c_str());
}

static void Must(const ap::Status &status)
{
    if (!status.ok()) {
        Show("failed", status);
        std::exit(1);
    }
}

static void Census(const char *step)
{
    const ascgen_cpu::AicpuCensus census = ascgen_cpu::TakeAicpuCensus();
    const uint64_t mbufs = census.left + census.displaced + census.lost;
    std::printf("%s: %zu mbufs, %zu queues, %zu models\n", step, mbufs, census.queues, census.models);
}

template <typename Pipeline, typename Queues> static void Dump(const char *name, void *step)
{
    std::printf("pipeline: %s %zu\n", name, reinterpret_cast<size_t>(step));
    Queues queues;
    Pipeline pipeline;
    ap::Options options;
    options.device = 2;
    options.model_id = 77;
    options.step_address = step;
    Must(queues.Create(2, ""));
    Must(pipeline.Load(queues, options));
    Must(pipeline.Unload());
    Must(queues.Destroy(2));
}

static void Blobs()
{
    aclrtSetDevice(2);
    void *step = nullptr;
    aclrtMalloc(&step, 8, ACL_MEM_TYPE_HIGH_BAND_WIDTH);
    dumping = true;
#define DUMP(name) Dump<name::Pipeline, name::Queues>(#name, step)
    DUMP(plain1), DUMP(plain2), DUMP(plain3);
    DUMP(aligned1), DUMP(aligned2), DUMP(aligned3);
    DUMP(gather1), DUMP(gather2), DUMP(gather3);
}

// The marks go between the lines of the trace.
static void LoadTwice()
{
    standard::Queues queues;
    standard::Pipeline pipeline;
    Must(queues.Create(0));
    std::fputs("load\n", stderr);
    const ap::Status status = pipeline.Load(queues);
    Show("load", status);
    std::fputs("unload\n", stderr);
    Must(status.ok() ? pipeline.Unload() : ap::Status{});
    Census("after");
    std::fputs("again\n", stderr);
    dumping = true;
    Show("again", pipeline.Load(queues));
}

static void Refusals()
{
    standard::Queues queues;
    standard::Pipeline pipeline;
    Show("unload first", pipeline.Unload());
    Show("no queues", pipeline.Load(queues));
    Must(queues.Create(0));
    Show("queues twice", queues.Create(0));
    Show("one queue for two", pipeline.Load({queues.x0, queues.x0}));
    for (int i = 0; i < 520; ++i) {
        Must(pipeline.Load(queues));
        Must(pipeline.Unload());
    }
    Show("the 521st load", pipeline.Load(queues));
    Show("load twice", pipeline.Load(queues));
    Census("still loaded");

    plain1::Queues others;
    plain1::Pipeline one, two;
    Must(others.Create(0));
    Must(one.Load(others));
    Show("a notify in use", two.Load(others));
    Must(one.Unload());
    while (ap::NotifyIds::Take(ap::NotifyIds::ANY) != ap::NotifyIds::LIMIT) {
    }
    Show("no notify left", standard::Pipeline().Load(queues));

    const auto refusal = [](const char *step, const auto &pack) {
        ap::Task task;
        pack(task);
        Show(step, task.Launch(nullptr));
    };
    Show("uninitialised", ap::Task().Launch(&pipeline));
    refusal("no stream", [](ap::Task &task) { PackWait(task, 1); });
    refusal("task twice", [](ap::Task &task) { PackWait(task, 1), PackWait(task, 1); });
    refusal("offsets", [](ap::Task &task) { PackBatchDequeue(task, {1, 2}, {0}, 0); });
    refusal("slots", [](ap::Task &task) { PackBatchEnqueue(task, {1, 2}, {8}); });
    refusal("flags", [](ap::Task &task) { PackPrepare(task, {0}, {}, {8, 16}, {0}, 1); });
    refusal("fusion", [](ap::Task &task) { PackPrepare(task, {0}, {}, {8}, {}, 1); });
    refusal("output flags", [](ap::Task &task) { PackPostprocess(task, {}, {8}, {}, {}, 16, 1); });
    refusal("descriptors", [](ap::Task &task) { PackPostprocess(task, {}, {8}, {0}, {}, 16, 1); });
    refusal("dump step", [](ap::Task &task) { PackMarkStep(task, 1, 0, 0, 8, std::string(1024, '1')); });
}

static ap::Message Numbered(uint8_t number)
{
    ap::Message message;
    message.tensors.push_back({ap::DataType::I32, {1}, {number, 0, 0, 0}});
    return message;
}

static void Serving(Context &context, aclrtStream stream)
{
    standard::Queues queues;
    standard::Pipeline pipeline;
    ap::Options options;
    options.on_refusal = [](const ap::Head &, const ap::Status &status) { Show("refused", status); };
    Show("serve first", pipeline.ServeOne(context, stream, 0));
    Must(queues.Create(0));
    Must(pipeline.Load(queues, options));

    // Nothing is received, until nothing more goes in.
    uint8_t sent = 0;
    while (ap::Send(0, queues.x0, Numbered(sent), 0).ok() ? ++sent : pipeline.ServeOne(context, stream, 0).ok()) {
    }
    std::printf("held: %d\n", sent);

    std::atomic<bool> stop{false};
    std::thread executor([&] {
        aclrtSetDevice(0);
        Show("serve", pipeline.Serve(context, stream, stop));
    });
    std::thread client([&] {
        while (sent < 40) {
            Must(ap::Send(0, queues.x0, Numbered(sent++), -1));
        }
    });
    std::string received;
    ap::Message message;
    for (int i = 0; i < 40; ++i) {
        Must(ap::Receive(0, queues.d0, &message, -1));
        received += " " + std::to_string(message.tensors.at(0).data.at(0));
    }
    client.join();
    std::printf("received:%s\n", received.c_str());

    message.tensors = {{ap::DataType::I32, {6}, std::vector<uint8_t>(24)}};
    Must(ap::Send(0, queues.x0, message, -1));
    Must(ap::Receive(0, queues.d0, &message, -1));
    std::printf("code: %d\n", message.head.ret_code);
    stop = true;
    executor.join();

    for (uint8_t i = 0; i < 3; ++i) {
        Must(ap::Send(0, queues.x0, Numbered(i), -1));
    }
    Must(pipeline.Unload());
    Must(queues.Destroy(0));
    Census("unloaded while busy");
}

static std::string Swapped(const swap::Queues &queues)
{
    std::string received;
    Must(ap::Send(0, queues.source, Numbered(1), 0));
    Must(ap::Send(0, queues.source, Numbered(2), 0));
    for (ap::Message message; ap::Receive(0, queues.sink, &message, 0).ok();) {
        received += std::to_string(message.tensors.at(0).data.at(0));
    }
    return received;
}

// As a user makes one, with the driver's depth.
static uint32_t OwnQueue(uint32_t depth)
{
    static int count = 0;
    rtMemQueueAttr_t attributes = {};
    std::snprintf(attributes.name, sizeof(attributes.name), "own%d", ++count);
    attributes.depth = depth;
    uint32_t queue = ap::NO_QUEUE;
    rtMemQueueCreate(0, &attributes, &queue);
    return queue;
}

static rtError_t EnqueueDirectly(uint32_t queue, int32_t timeout)
{
    ap::Head head;
    rtMemQueueBuffInfo data = {&head, 1};
    rtMemQueueBuff_t buffer = {&head, sizeof(head), &data, 1};
    return rtMemQueueEnQueueBuff(0, queue, &buffer, timeout);
}

static void Depths()
{
    swap::Queues queues;
    swap::Pipeline pipeline;
    Must(queues.Create(0));
    Must(pipeline.Load(queues));
    std::printf("swapped: %s\n", Swapped(queues).c_str());
    Must(ap::Send(0, queues.source, Numbered(9), 0));
    Must(pipeline.Unload());
    Must(pipeline.Load(queues));
    std::printf("swapped after a reload: %s\n", Swapped(queues).c_str());
    Must(pipeline.Unload());
    for (const uint32_t depth : {2, 3, 4}) {
        Show(("own queue " + std::to_string(depth)).c_str(),
            swap::Pipeline().Load({queues.source, OwnQueue(depth), queues.sink}));
    }

    uint32_t deepest = ap::NO_QUEUE;
    Show("8191 messages", ap::CreateQueue(0, "deepest", 8191, &deepest));
    Show("8192 messages", ap::CreateQueue(0, "too deep", 8192, &deepest));
}

static void Waiters()
{
    // Of two threads that call the runtime on a full queue, one is turned away. Only then is there room.
    const uint32_t full = OwnQueue(2);
    EnqueueDirectly(full, 0);
    rtError_t results[2] = {};
    const auto contend = [&](rtError_t *result) {
        ap::Head head;
        std::vector<uint8_t> bytes;
        if ((*result = EnqueueDirectly(full, -1)) != RT_ERROR_NONE) {
            Must(ap::ReceiveBytes(0, full, &head, &bytes, 0));
        }
    };
    std::thread rival(contend, &results[0]);
    contend(&results[1]);
    rival.join();
    std::printf("two waiters: %d %d\n", std::min(results[0], results[1]), std::max(results[0], results[1]));

    const uint32_t shared = OwnQueue(2);
    std::atomic<int> sum{0};
    std::vector<std::thread> threads;
    for (uint8_t first = 0; first < 200; first += 50) {
        threads.emplace_back([=] {
            for (uint8_t i = 0; i < 50; ++i) {
                Must(ap::Send(0, shared, Numbered(first + i), first % 100 == 0 ? -1 : 600000));
            }
        });
        threads.emplace_back([&] {
            ap::Message message;
            for (int i = 0; i < 50; ++i) {
                Must(ap::Receive(0, shared, &message, -1));
                sum += message.tensors.at(0).data.at(0);
            }
        });
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
    std::printf("sum: %d\n", sum.load());

    standard::Queues queues;
    standard::Pipeline pipeline;
    ap::Message message;
    Must(queues.Create(0));
    Must(pipeline.Load(queues));
    Show("send to an output", ap::Send(0, queues.d0, Numbered(0), 0));
    Show("receive from an input", ap::Receive(0, queues.x0, &message, 0));
    Show("two models send", standard::Pipeline().Load({OwnQueue(3), queues.d0}));
    Show("two models receive", standard::Pipeline().Load({queues.x0, OwnQueue(3)}));
    Show("one after the other", standard::Pipeline().Load({queues.d0, OwnQueue(3)}));
    while (EnqueueDirectly(queues.d0, 0) == RT_ERROR_NONE) {
    }
    std::printf("waiting beside a model: %d\n", EnqueueDirectly(queues.d0, -1));
}

static void BadMessages()
{
    fused::Queues queues;
    fused::Pipeline pipeline;
    Must(queues.Create(0));
    Must(pipeline.Load(queues));
    const auto send = [](const char *step, uint32_t queue, size_t tensors, uint64_t start, uint64_t end) {
        ap::Message message = Numbered(0);
        message.tensors.resize(tensors, message.tensors[0]);
        message.head.start_time = start;
        message.head.end_time = end;
        Show(step, ap::Send(0, queue, message, 0));
    };
    send("two tensors", queues.pairs, 2, 0, 0);
    send("three tensors", queues.pairs, 3, 0, 0);
    send("two times", queues.pairs, 3, 1, 2);
    send("early", queues.others, 1, 999, 999);
    send("early in 32 bits", queues.others, 1, 1ULL << 32, 1ULL << 32);
    send("in time", queues.others, 1, 1000, 1000);
    Must(pipeline.Unload());
    send("after the unload", queues.others, 1, 0, 0);
}

static void Queues()
{
    Depths();
    Waiters();
    BadMessages();
}

int main(int, char **words)
{
    const std::string what = words[4];
    if (what == "serving") {
        ascgen_host::Session session;
        session.Plan(1, 0, words[3]);
        session.Start();
        Context context;
        session.Create(context, Sizes{});
        Serving(context, session.Stream());
        ascgen_host::Must(context.Destroy(session.Stream()));
        session.End();
        return 0;
    }
    aclInit(nullptr);
    aclrtSetDevice(0);
    (what == "blobs" ? Blobs : what == "load" ? LoadTwice : what == "queues" ? Queues : Refusals)();
}
