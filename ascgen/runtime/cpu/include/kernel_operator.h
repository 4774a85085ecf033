// The subset of Ascend C that ascgen emits, for the CPU. Names and signatures are those of CANN 8.1 and 9.x.
#pragma once

// The vendor's own build for the CPU defines ASCENDC_CPU_DEBUG too, but not this.
#define ASCGEN_CPU_BUILD 1

#include "ascgen_cpu/casts.h"
#include "ascgen_cpu/copy.h"
#include "ascgen_cpu/cube.h"
#include "ascgen_cpu/hccl.h"
#include "ascgen_cpu/masks.h"
#include "ascgen_cpu/reduce.h"
#include "ascgen_cpu/sort.h"
#include "ascgen_cpu/sync.h"
#include "ascgen_cpu/tensor.h"
#include "ascgen_cpu/tiling.h"
#include "ascgen_cpu/types.h"
#include "ascgen_cpu/vector.h"
