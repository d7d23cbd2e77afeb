#pragma once

#include <string>
#include <vector>

#include "pulld/config/settings.hpp"
#include "value.hpp"

// Readers for the keys that hold lists.
namespace pulld::config {

std::vector<std::string> read_images(const Value& list);
std::vector<image::Pattern> read_patterns(const Value& list);
std::vector<PriorityRule> read_priority_rules(const Value& list);

// Merges the list into the rules of earlier files, by name and then key by key. An empty list
// removes them all.
void apply_image_policy(const Value& list, std::vector<PolicyRule>& rules);

}  // namespace pulld::config
