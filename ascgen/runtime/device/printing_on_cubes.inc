#ifdef ASCENDC_CPU_DEBUG
#undef ASCGEN_PRINT
#define ASCGEN_PRINT(...)                                                                                              \
    (on_cube_ ? PrintCubeLine(ranks > 1 ? rank : -1, cube, __VA_ARGS__)                                                \
              : PrintLine(ranks > 1 ? rank : -1, core, __VA_ARGS__))

template <typename... Parts>
void PrintCubeLine(int64_t rank, int64_t cube, const Parts &...parts)
{
    const std::string who = (rank < 0 ? "[" : "[rank " + Text(rank) + " ") + "cube core " + Text(cube) + "] ";
    std::fputs(((who + ... + Text(parts)) + "\n").c_str(), stdout);
    std::fflush(stdout);
}
#endif
