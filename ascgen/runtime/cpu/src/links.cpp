// The topology: the chip's own, changed by ASCGEN_CPU_LINKS.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "core.h"
#include "devices.h"
#include "failure.h"

namespace ascgen_cpu {
namespace {

// From NO_LINK on, in the order of the runtime's numbers.
constexpr const char *LINK_NAMES[] = {"none", "hccs", "pix", "pib", "phb", "sys", "sio", "hccs_sw"};
constexpr int LINK_HCCS = 0;
constexpr int LINK_PIX = 1;

struct LinkRule {
    int first = -1; // of all pairs, if negative
    int second = -1;
    int kind = NO_LINK;
};

LinkRule ReadLinkRule(const std::string &text)
{
    LinkRule rule;
    int used = 0;
    std::sscanf(text.c_str(), "%9d-%9d=%n", &rule.first, &rule.second, &used);
    const auto *name = std::find(std::begin(LINK_NAMES), std::end(LINK_NAMES), text.substr(used));
    if (name == std::end(LINK_NAMES) || (used != 0 && std::min(rule.first, rule.second) < 0)) {
        Fail(Status::SETUP,
            Format("ASCGEN_CPU_LINKS has '%s', not KIND or A-B=KIND with one of "
                   "none hccs pix pib phb sys sio hccs_sw",
                text.c_str()));
    }
    rule.kind = NO_LINK + static_cast<int>(name - LINK_NAMES);
    return rule;
}

std::vector<LinkRule> ReadLinkRules()
{
    std::vector<LinkRule> rules;
    for (const char *rest = std::getenv("ASCGEN_CPU_LINKS"); rest != nullptr && *rest != '\0';) {
        const size_t length = std::strcspn(rest, ",");
        rules.push_back(ReadLinkRule(std::string(rest, length)));
        rest += length + (rest[length] == ',');
    }
    return rules;
}

} // namespace

int LinkBetween(int device, int other)
{
    static const std::vector<LinkRule> rules = ReadLinkRules();
    int kind = LINK_HCCS;
    // A 910B2C server has two groups of eight, and each device has one partner in the other group.
    if (std::strcmp(ThisChip().name, "Ascend910B2C") == 0 && device / 8 != other / 8) {
        kind = std::abs(device - other) == 8 ? LINK_PIX : NO_LINK;
    }
    for (const LinkRule &rule : rules) {
        if (rule.first < 0 || std::minmax(rule.first, rule.second) == std::minmax(device, other)) {
            kind = rule.kind;
        }
    }
    return kind;
}

} // namespace ascgen_cpu
