#include "chips.h"

#include <cstdlib>
#include <cstring>
#include <string>

#include "ascgen_cpu/host.h"
#include "failure.h"

namespace ascgen_cpu {
namespace {

const char *builtFor = CHIPS[0].name;

const Chip &ChipNamed(const char *name)
{
    if (name == nullptr || *name == '\0') {
        name = builtFor;
    }
    std::string known;
    for (const Chip &chip : CHIPS) {
        if (std::strcmp(chip.name, name) == 0) {
            return chip;
        }
        known += Format(" %s", chip.name);
    }
    Fail(Status::SETUP, Format("ASCGEN_CPU_SOC is %s, which is none of%s", name, known.c_str()));
}

} // namespace

bool BuiltFor(const char *chip)
{
    builtFor = chip;
    return true;
}

const Chip &ThisChip()
{
    static const Chip &chip = ChipNamed(std::getenv("ASCGEN_CPU_SOC"));
    return chip;
}

} // namespace ascgen_cpu
