// The subset of the op_host API that ascgen emits: prototypes, and the contexts of inference and tiling.
// Members in lower case are the CPU build's own.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace fe {
class PlatFormInfos;
}

namespace ge {

using graphStatus = uint32_t;
constexpr graphStatus GRAPH_SUCCESS = 0;
constexpr graphStatus GRAPH_FAILED = 0xFFFFFFFF;

enum DataType {
    DT_FLOAT = 0,
    DT_FLOAT16 = 1,
    DT_INT8 = 2,
    DT_INT32 = 3,
    DT_UINT8 = 4,
    DT_INT16 = 6,
    DT_UINT16 = 7,
    DT_UINT32 = 8,
    DT_INT64 = 9,
    DT_UINT64 = 10,
    DT_BOOL = 12,
    DT_BF16 = 27,
    DT_UNDEFINED = 28,
};

enum Format { FORMAT_ND = 2 };

} // namespace ge

namespace gert {

struct Shape {
    size_t GetDimNum() const { return dims.size(); }
    int64_t GetDim(size_t index) const { return index < dims.size() ? dims[index] : INT64_MIN; }
    void SetDimNum(size_t count) { dims.resize(count); }
    void SetDim(size_t index, int64_t value) { dims.at(index) = value; }

    std::vector<int64_t> dims;
};

// The vendor has a class for each of the two roles.
struct StorageShape {
    const Shape &GetStorageShape() const { return shape; }
    ge::DataType GetDataType() const { return dtype; }

    ge::DataType dtype;
    Shape shape;
};
using CompileTimeTensorDesc = StorageShape;

struct RuntimeAttrs {
    using Value = std::variant<int64_t, float, std::string>;

    const int64_t *GetInt(size_t index) const { return Find<int64_t>(index); }
    const float *GetFloat(size_t index) const { return Find<float>(index); }
    const char *GetStr(size_t index) const
    {
        return Find<std::string>(index) ? Find<std::string>(index)->c_str() : nullptr;
    }

    template <typename T> const T *Find(size_t index) const
    {
        return index < values.size() ? std::get_if<T>(&values[index]) : nullptr;
    }

    std::vector<Value> values;
};

struct ExtendedKernelContext {
    const RuntimeAttrs *GetAttrs() const { return &attrs; }
    const CompileTimeTensorDesc *GetRequiredInputDesc(size_t index) const { return Input(index); }
    const CompileTimeTensorDesc *GetOptionalInputDesc(size_t index) const { return Input(index); }
    const CompileTimeTensorDesc *GetOutputDesc(size_t index) const { return &outputs.at(index); }

    const StorageShape *Input(size_t index) const { return inputs.at(index) ? &*inputs[index] : nullptr; }

    std::vector<std::optional<StorageShape>> inputs;
    std::vector<StorageShape> outputs;
    RuntimeAttrs attrs;
};

struct InferShapeContext : ExtendedKernelContext {
    const Shape *GetRequiredInputShape(size_t index) const { return Input(index) ? &Input(index)->shape : nullptr; }
    Shape *GetOutputShape(size_t index) { return &outputs.at(index).shape; }
};

struct InferDataTypeContext : ExtendedKernelContext {
    ge::DataType GetRequiredInputDataType(size_t index) const
    {
        return Input(index) ? Input(index)->dtype : ge::DT_UNDEFINED;
    }

    ge::graphStatus SetOutputDataType(size_t index, ge::DataType dtype)
    {
        outputs.at(index).dtype = dtype;
        return ge::GRAPH_SUCCESS;
    }
};

struct TilingContext : ExtendedKernelContext {
    const StorageShape *GetRequiredInputShape(size_t index) const { return Input(index); }
    const StorageShape *GetOptionalInputShape(size_t index) const { return Input(index); }
    const StorageShape *GetOutputShape(size_t index) const { return &outputs.at(index); }
    fe::PlatFormInfos *GetPlatformInfo() const { return nullptr; }

    ge::graphStatus SetTilingKey(uint64_t value) { return Set(key, value); }
    ge::graphStatus SetBlockDim(uint32_t value) { return Set(blocks, value); }
    ge::graphStatus SetScheduleMode(uint32_t value) { return Set(scheduleMode, value); }

    template <typename T> T *GetTilingData()
    {
        data.assign(sizeof(T), 0x7F);
        return reinterpret_cast<T *>(data.data());
    }

    size_t *GetWorkspaceSizes(size_t count) { return count == 1 ? &workspaceBytes : nullptr; }

    template <typename T> static ge::graphStatus Set(T &field, T value)
    {
        field = value;
        return ge::GRAPH_SUCCESS;
    }

    uint64_t key = 0;
    uint32_t blocks = 0;
    uint32_t scheduleMode = 0;
    size_t workspaceBytes = 0;
    std::vector<uint8_t> data = {};
};

} // namespace gert

namespace ops {

enum Option { OPTIONAL = 1, REQUIRED = 2 };
enum class HcclServerType : uint32_t { AICPU, AICORE };

struct OpParamDef {
    OpParamDef &ParamType(Option value) { return option = value, *this; }
    OpParamDef &DataType(std::vector<ge::DataType> value) { return dtypes = value, *this; }
    OpParamDef &FormatList(std::vector<ge::Format> /* formats */) { return *this; }
    OpParamDef &AutoContiguous() { return copied = true, *this; }

    std::string name;
    Option option = REQUIRED;
    std::vector<ge::DataType> dtypes = {};
    bool copied = false;
};

struct OpAttrDef {
    OpAttrDef &AttrType(Option value) { return option = value, *this; }
    OpAttrDef &Int(int64_t value = 0) { return otherwise = value, *this; }
    OpAttrDef &Float(float value = 0) { return otherwise = value, *this; }
    OpAttrDef &String(const char *value = "") { return otherwise = std::string(value), *this; }

    std::string name;
    Option option = REQUIRED;
    gert::RuntimeAttrs::Value otherwise = {};
};

struct OpAICoreDef {
    OpAICoreDef &SetTiling(ge::graphStatus (*function)(gert::TilingContext *)) { return tile = function, *this; }
    OpAICoreDef &LaunchWithZeroEleOutputTensors(bool launchFlag) { return launchesEmpty = launchFlag, *this; }
    void AddConfig(const char * /* soc */) {}

    ge::graphStatus (*tile)(gert::TilingContext *) = nullptr;
    bool launchesEmpty = false;
};

struct OpMC2Def {
    OpMC2Def &HcclGroup(const char *attribute) { return group = attribute, *this; }
    void HcclServerType(enum HcclServerType type) { served = true, serverType = type; }

    std::string group;
    bool served = false;
    enum HcclServerType serverType = ops::HcclServerType::AICPU;
};

struct OpDef {
    explicit OpDef(const char *opType) : type(opType) {}

    OpParamDef &Input(const char *name) { return inputs.emplace_back(OpParamDef{name}); }
    OpParamDef &Output(const char *name) { return outputs.emplace_back(OpParamDef{name}); }
    OpAttrDef &Attr(const char *name) { return attrs.emplace_back(OpAttrDef{name}); }
    OpDef &SetInferShape(ge::graphStatus (*function)(gert::InferShapeContext *)) { return shape = function, *this; }
    OpDef &SetInferDataType(ge::graphStatus (*function)(gert::InferDataTypeContext *))
    {
        return dtype = function, *this;
    }
    OpAICoreDef &AICore() { return core; }
    OpMC2Def &MC2() { return mc2; }

    std::string type;
    std::deque<OpParamDef> inputs;
    std::deque<OpParamDef> outputs;
    std::deque<OpAttrDef> attrs;
    ge::graphStatus (*shape)(gert::InferShapeContext *) = nullptr;
    ge::graphStatus (*dtype)(gert::InferDataTypeContext *) = nullptr;
    OpAICoreDef core;
    OpMC2Def mc2;
};

} // namespace ops

// A static library would lose a registration that nothing refers to. So this defines ops::<opType>Prototype().
#define OP_ADD(opType)                                                                                                 \
    OpDef opType##Prototype()                                                                                          \
    {                                                                                                                  \
        return opType(#opType);                                                                                        \
    }                                                                                                                  \
    static_assert(true)
