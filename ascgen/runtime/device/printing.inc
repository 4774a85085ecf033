// asc.print, which exists only in a build for the CPU

#ifdef ASCENDC_CPU_DEBUG
#define ASCGEN_PRINT(...) PrintLine(ranks > 1 ? rank : -1, core, __VA_ARGS__)

// For each axis, a length and a stride.
template <typename Tensor>
struct Shown {
    Tensor tensor;
    std::vector<int64_t> axes;
};

template <typename Tensor, typename... Sizes>
Shown<Tensor> Elements(const Tensor &tensor, Sizes... axes)
{
    return {tensor, {static_cast<int64_t>(axes)...}};
}

template <typename T>
std::string Text(T value)
{
    return std::to_string(value);
}
inline std::string Text(const char *text)
{
    return text;
}
inline std::string Text(bool value)
{
    return value ? "True" : "False";
}

// With as many digits as it takes to tell the value from its neighbours.
inline std::string Text(float value)
{
    char text[32];
    for (int digits = 6; digits < 10; ++digits) {
        std::snprintf(text, sizeof(text), "%.*g", digits, static_cast<double>(value));
        if (std::strtof(text, nullptr) == value) {
            return text;
        }
    }
    return "nan";
}

inline std::string Text(half value)
{
    return Text(Widen(value));
}
inline std::string Text(bfloat16_t value)
{
    return Text(Widen(value));
}

template <typename Tensor>
std::string Nested(const Shown<Tensor> &view, size_t axis, int64_t at, bool brief)
{
    if (axis == view.axes.size()) {
        return Text(view.tensor.GetValue(at));
    }
    constexpr int64_t edge = 3;
    const int64_t length = view.axes[axis];
    std::string text = "[";
    for (int64_t i = 0; i < length; ++i) {
        if (brief && i == edge && length > 2 * edge) {
            text += " ...";
            i = length - edge;
        }
        text += (i > 0 ? " " : "") + Nested(view, axis + 2, at + i * view.axes[axis + 1], brief);
    }
    return text + "]";
}

template <typename Tensor>
std::string Text(const Shown<Tensor> &view)
{
    int64_t count = 1;
    for (size_t axis = 0; axis < view.axes.size(); axis += 2) {
        count *= view.axes[axis];
    }
    PipeBarrier<PIPE_ALL>();
    const std::string text = Nested(view, 0, 0, count > 256);
    PipeBarrier<PIPE_ALL>(); // later operations may overwrite what S has read
    return text;
}

// One write for the whole line, so that the cores' lines do not mix.
template <typename... Parts>
void PrintLine(int64_t rank, int64_t core, const Parts &...parts)
{
    const std::string who = (rank < 0 ? "[" : "[rank " + Text(rank) + " ") + "core " + Text(core) + "] ";
    std::fputs(((who + ... + Text(parts)) + "\n").c_str(), stdout);
    std::fflush(stdout);
}
#else
#define ASCGEN_PRINT(...) static_cast<void>(0)
#endif
