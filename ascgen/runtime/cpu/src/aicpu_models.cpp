// The host's calls that build a model and take it down.
#include "acl/acl_mdl.h"
#include "aicpu.h"
#include "calls.h"
#include "devices.h"
#include "failure.h"
#include "runtime/rt_external.h"

namespace ascgen_cpu::aicpu {
namespace {

// Those of the streams from aclrtCreateStreamWithConfig. A stream's handle is a number that is never used twice.
std::map<aclrtStream, uint32_t> streamFlags;

uint32_t NumberOf(void *handle)
{
    return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(handle));
}

// Calls `use` under the lock. It gives why the call is refused, or null.
template <typename Use> aclError WithModel(const char *name, aclmdlRI handle, const Use &use)
{
    Scheduler &all = TheScheduler();
    const std::lock_guard lock(all.mutex);
    const auto found = all.models.find(NumberOf(handle));
    const char *refusal = found == all.models.end() ? "there is no such model" : use(all, found->second);
    return refusal == nullptr ? ACL_SUCCESS : Reject(name, refusal);
}

const char *Configure(Scheduler &all, const rtArgsEx_t &args)
{
    // The parameter head is five words, and starts with the length.
    uint32_t words[5 + 16];
    if (args.isNoNeedH2DCopy != 0 || args.argsSize != sizeof(words)) {
        return "AicpuModelConfig takes 84 bytes of host memory";
    }
    std::memcpy(words, args.args, sizeof(words));
    const auto found = all.models.find(words[7]);
    if (words[0] != sizeof(words) || found == all.models.end() || found->second.built) {
        return "AicpuModelConfig has a wrong length, or names no model that is being built";
    }
    LoadedModel &model = found->second;
    model.abnormal = true;
    model.breakOnError = words[8] != 0;
    model.enqueueOnError = words[9] != 0;
    model.requests = words[10];
    model.responses = words[11];
    return nullptr;
}

const char *Record(Scheduler &all, const std::string &kernel, const rtArgsEx_t &args, rtStream_t handle)
{
    for (auto &[id, model] : all.models) {
        if (const auto stream = model.streams.find(handle); stream != model.streams.end()) {
            if (!stream->second.onAicpu || model.built || FindKernel(kernel) == nullptr) {
                return "only a scheduling task goes on a model's stream, one for the AICPU, before the model is built";
            }
            if (args.isNoNeedH2DCopy != 1 || !InOneAllocation(args.args, args.argsSize)) {
                return "a task's arguments must be in device memory";
            }
            const Job &job = stream->second.jobs.emplace_back(Job{kernel, reinterpret_cast<uintptr_t>(args.args)});
            if (kernel == "waitNotify") {
                model.notifies.insert(ReadGm<uint32_t>(job.blob));
            }
            return nullptr;
        }
    }
    return kernel == "AicpuModelConfig" ? Configure(all, args) : "the stream is bound to no model";
}

} // namespace

extern "C" aclError aclrtCreateStreamWithConfig(aclrtStream *stream, uint32_t, uint32_t flag)
{
    ASCGEN_ENTER(Format("%#x", flag));
    if (const aclError error = aclrtCreateStream(stream)) {
        return error;
    }
    const std::lock_guard lock(TheScheduler().mutex);
    streamFlags[*stream] = flag;
    return ACL_SUCCESS;
}

extern "C" aclError aclrtStreamGetId(aclrtStream stream, int32_t *streamId)
{
    ASCGEN_ENTER();
    const std::lock_guard lock(TheScheduler().mutex);
    if (streamFlags.count(stream) == 0 || streamId == nullptr) {
        return Reject(__func__, "there is no such stream, or the place for the result is null");
    }
    *streamId = static_cast<int32_t>(NumberOf(stream));
    return ACL_SUCCESS;
}

extern "C" aclError aclmdlRIBuildBegin(aclmdlRI *modelRI, uint32_t)
{
    ASCGEN_ENTER();
    static uint32_t created = 1000; // clear of the ids that a host might mix it up with
    if (const aclError error = modelRI == nullptr ? Reject(__func__, "the model is null") : RequireDevice(__func__)) {
        return error;
    }
    const std::lock_guard lock(TheScheduler().mutex);
    LoadedModel &model = TheScheduler().models[++created];
    model.id = created;
    model.device = CurrentDevice();
    *modelRI = reinterpret_cast<aclmdlRI>(static_cast<uintptr_t>(model.id));
    return ACL_SUCCESS;
}

extern "C" rtError_t rtModelGetId(rtModel_t mdl, uint32_t *modelId)
{
    ASCGEN_ENTER();
    return WithModel(__func__, mdl, [&](Scheduler &, LoadedModel &model) -> const char * {
        if (modelId == nullptr) {
            return "the place for the result is null";
        }
        *modelId = model.id;
        return nullptr;
    });
}

extern "C" aclError aclmdlRIBindStream(aclmdlRI modelRI, aclrtStream stream, uint32_t flag)
{
    ASCGEN_ENTER(flag == ACL_MODEL_STREAM_FLAG_HEAD ? "head" : "");
    return WithModel(__func__, modelRI, [&](Scheduler &, LoadedModel &model) -> const char * {
        const auto flags = streamFlags.find(stream);
        if (model.built || flags == streamFlags.end() || (flags->second & ACL_STREAM_PERSISTENT) == 0) {
            return "it takes a persistent stream, before the model is built";
        }
        model.streams[stream].id = NumberOf(stream);
        model.streams[stream].onAicpu = (flags->second & ACL_STREAM_CPU_SCHEDULE) != 0;
        model.head = flag == ACL_MODEL_STREAM_FLAG_HEAD ? stream : model.head;
        return nullptr;
    });
}

extern "C" rtError_t rtModelBindQueue(rtModel_t mdl, uint32_t queueId, rtModelQueueFlag_t flag)
{
    ASCGEN_ENTER(flag == RT_MODEL_INPUT_QUEUE ? "input" : "output");
    return WithModel(__func__, mdl, [&](Scheduler &all, LoadedModel &model) -> const char * {
        if (model.built || all.fifos.count(queueId) == 0 || all.fifos.at(queueId).device != model.device) {
            return "it takes a queue of the model's device, before the model is built";
        }
        (flag == RT_MODEL_INPUT_QUEUE ? model.inputs : model.outputs).insert(queueId);
        return nullptr;
    });
}

extern "C" rtError_t rtCpuKernelLaunchWithFlag(const void *soName, const void *kernelName, uint32_t numBlocks,
    const rtArgsEx_t *argsInfo, rtSmDesc_t *smDesc, rtStream_t stm, uint32_t flags)
{
    if (soName != nullptr || kernelName == nullptr || numBlocks != 1 || argsInfo == nullptr ||
        argsInfo->args == nullptr || smDesc != nullptr || flags != RT_KERNEL_DEFAULT) {
        return Reject(__func__, "it takes a built-in kernel with its arguments, on one block and with default flags");
    }
    const std::string kernel = static_cast<const char *>(kernelName);
    ASCGEN_ENTER(kernel);
    const std::lock_guard lock(TheScheduler().mutex);
    const char *refusal = Record(TheScheduler(), kernel, *argsInfo, stm);
    return refusal == nullptr ? RT_ERROR_NONE : Reject(__func__, kernel + ": " + refusal);
}

extern "C" aclError aclmdlRIEndTask(aclmdlRI modelRI, aclrtStream stream)
{
    ASCGEN_ENTER();
    return WithModel(__func__, modelRI, [&](Scheduler &, LoadedModel &model) {
        model.ended = model.streams.count(stream) != 0 && !model.streams.at(stream).onAicpu;
        return model.ended ? nullptr : "it takes an ordinary stream of the model";
    });
}

extern "C" aclError aclmdlRIBuildEnd(aclmdlRI modelRI, void *)
{
    ASCGEN_ENTER();
    return WithModel(__func__, modelRI, [&](Scheduler &all, LoadedModel &model) -> const char * {
        if (model.built || !model.ended || model.head == nullptr || (model.inputs.empty() && model.outputs.empty())) {
            return "a model is built once, and needs a head stream, an end task and a queue";
        }
        for (const bool forRoom : {false, true}) {
            for (const uint32_t queue : forRoom ? model.outputs : model.inputs) {
                if (all.HasWaiter(queue, forRoom)) {
                    return "another model or thread waits at the model's end of a queue";
                }
            }
        }
        model.built = model.running = true;
        all.Settle();
        return nullptr;
    });
}

extern "C" aclError aclmdlRIUnbindStream(aclmdlRI modelRI, aclrtStream stream)
{
    ASCGEN_ENTER();
    return WithModel(__func__, modelRI, [&](Scheduler &, LoadedModel &model) {
        model.running = false;
        streamFlags.erase(stream);
        return model.streams.erase(stream) != 0 ? nullptr : "the stream is not bound to this model";
    });
}

extern "C" aclError aclmdlRIDestroy(aclmdlRI modelRI)
{
    ASCGEN_ENTER();
    return WithModel(__func__, modelRI, [&](Scheduler &all, LoadedModel &model) -> const char * {
        if (!model.streams.empty()) {
            return "streams are still bound to the model";
        }
        for (const Handle handle : model.owned) {
            all.Free(handle);
        }
        for (const uint32_t notify : model.notifies) {
            all.recorded.erase(notify);
        }
        all.models.erase(NumberOf(modelRI));
        return nullptr;
    });
}

} // namespace ascgen_cpu::aicpu
