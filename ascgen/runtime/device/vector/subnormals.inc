// Without the option that is given here, these instructions take subnormal numbers for 0. The vendor's form with a mask
// and repeats has one more template parameter than that with a count.

struct ExpOp {
    template <typename T, typename... Rest>
    __aicore__ static inline void Issue(const LocalTensor<T> &dst, const Rest &...rest)
    {
        static constexpr ExpConfig config = {ExpAlgo::PRECISION_1ULP_FTZ_FALSE};
        if constexpr (sizeof...(Rest) == 2) {
            AscendC::Exp<T, config>(dst, rest...);
        } else {
            AscendC::Exp<T, true, config>(dst, rest...);
        }
    }
};

struct LnOp {
    template <typename T, typename... Rest>
    __aicore__ static inline void Issue(const LocalTensor<T> &dst, const Rest &...rest)
    {
        static constexpr LnConfig config = {LnAlgo::PRECISION_1ULP_FTZ_FALSE};
        if constexpr (sizeof...(Rest) == 2) {
            AscendC::Ln<T, config>(dst, rest...);
        } else {
            AscendC::Ln<T, true, config>(dst, rest...);
        }
    }
};

struct ReciprocalOp {
    template <typename T, typename... Rest>
    __aicore__ static inline void Issue(const LocalTensor<T> &dst, const Rest &...rest)
    {
        static constexpr ReciprocalConfig config = {ReciprocalAlgo::PRECISION_1ULP_FTZ_FALSE};
        if constexpr (sizeof...(Rest) == 2) {
            AscendC::Reciprocal<T, config>(dst, rest...);
        } else {
            AscendC::Reciprocal<T, true, config>(dst, rest...);
        }
    }
};

// The option for exact rounding fails for floats from 2**126 on.
struct SqrtOp {
    template <typename T, typename... Rest>
    __aicore__ static inline void Issue(const LocalTensor<T> &dst, const Rest &...rest)
    {
        static constexpr SqrtConfig config = {SqrtAlgo::PRECISION_1ULP_FTZ_FALSE};
        if constexpr (sizeof...(Rest) == 2) {
            AscendC::Sqrt<T, config>(dst, rest...);
        } else {
            AscendC::Sqrt<T, true, config>(dst, rest...);
        }
    }
};

// Only float has an option for exact rounding.
struct DivOp {
    template <typename T, typename... Rest>
    __aicore__ static inline void Issue(const LocalTensor<T> &dst, const Rest &...rest)
    {
        static constexpr DivConfig config = {
            sizeof(T) == 4 ? DivAlgo::PRECISION_0ULP_FTZ_FALSE : DivAlgo::PRECISION_1ULP_FTZ_FALSE};
        if constexpr (sizeof...(Rest) == 3) {
            AscendC::Div<T, config>(dst, rest...);
        } else {
            AscendC::Div<T, true, config>(dst, rest...);
        }
    }
};
