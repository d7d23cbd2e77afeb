#include "read_rules.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <set>

namespace pulld::config {
namespace {

using Kind = yaml::Node::Kind;

// A condition whose entries were all commented out must not quietly match, or allow, everything.
std::optional<Value> condition(const Fields& fields, std::string_view key) {
  auto value = fields[key];
  if (!value) return std::nullopt;
  const yaml::Node& node = value->node();
  if (node.kind == Kind::scalar || !node.items.empty() || !node.entries.empty()) return value;
  value->reject("is empty, which could mean all or none; fill it in or remove it");
  return std::nullopt;
}

std::vector<std::string> read_namespaces(const Value& list) {
  std::vector<std::string> globs;
  for (const Value& item : list.items()) {
    const auto glob = item.text();
    if (!glob) continue;
    if (RE2::FullMatch(*glob, "[a-z0-9*-]+")) {
      globs.push_back(*glob);
    } else {
      item.expect("a namespace of lower-case letters, digits, - and *");
    }
  }
  return globs;
}

enum class Values { of_labels, any };

StringMap read_selector(const Value& map, Values values) {
  constexpr std::size_t longest_key = 253 + 1 + 63;  // Kubernetes' prefix/name.
  StringMap selector;
  for (const Value& entry : map.entries()) {
    if (!RE2::FullMatch(entry.name(), R"([\w./-]+)") || entry.name().size() > longest_key) {
      entry.reject("is no Kubernetes label or annotation key");
    } else if (entry.is_null()) {
      entry.reject(R"(needs a value; "*" matches any)");
    } else if (const auto glob = entry.text()) {
      if (values == Values::of_labels && !RE2::FullMatch(*glob, R"([\w.*-]*)")) {
        entry.expect("a label value of letters, digits and . _ - *");
      }
      selector.emplace(entry.name(), *glob);
    }
  }
  return selector;
}

PriorityRule read_priority_rule(const Value& map) {
  const Fields fields{map,
                      {"priority", "namespaces", "images", "labels", "annotations", "staticPod"}};
  PriorityRule rule;
  if (auto value = fields.required("priority")) {
    rule.priority = value->choice<scheduler::Priority>().value_or(rule.priority);
  }
  if (auto value = condition(fields, "namespaces")) rule.namespaces = read_namespaces(*value);
  if (auto value = condition(fields, "images")) rule.images = read_patterns(*value);
  if (auto value = condition(fields, "labels")) {
    rule.labels = read_selector(*value, Values::of_labels);
  }
  if (auto value = condition(fields, "annotations")) {
    rule.annotations = read_selector(*value, Values::any);
  }
  if (auto value = condition(fields, "staticPod")) rule.static_pod = value->boolean();
  return rule;
}

std::string read_rule_name(const Value& value, std::set<std::string>& taken) {
  const auto name = value.text();
  if (!name) return "";
  if (!RE2::FullMatch(*name, R"([\w.-]+)") || name->size() > 63) {
    value.expect("at most 63 letters, digits and . _ -");
  } else if (!taken.insert(*name).second) {
    value.reject("an earlier rule is called " + value.shown() + " too");
  }
  return *name;
}

PolicyRule& find_or_add(std::vector<PolicyRule>& rules, const std::string& name) {
  const auto found = std::find_if(rules.begin(), rules.end(),
                                  [&name](const PolicyRule& rule) { return rule.name == name; });
  return found != rules.end() ? *found : rules.emplace_back(PolicyRule{.name = name});
}

void apply_policy_rule(const Value& map, std::set<std::string>& names_in_file,
                       std::vector<PolicyRule>& rules) {
  const Fields fields{
      map, {"name", "mode", "namespaces", "exceptNamespaces", "allow", "deny", "requireDigest"}};
  const auto name = fields.required("name");
  PolicyRule& rule = find_or_add(rules, name ? read_rule_name(*name, names_in_file) : "");
  if (auto value = fields["mode"]) {
    rule.mode = value->choice<PolicyMode>().value_or(PolicyMode::enforce);
  }
  if (auto value = condition(fields, "namespaces")) rule.namespaces = read_namespaces(*value);
  if (auto value = fields["exceptNamespaces"]) rule.except_namespaces = read_namespaces(*value);
  if (auto value = condition(fields, "allow")) rule.allow = read_patterns(*value);
  if (auto value = fields["deny"]) rule.deny = read_patterns(*value);
  if (auto value = fields["requireDigest"]) rule.require_digest = value->boolean().value_or(false);
}

}  // namespace

std::vector<std::string> read_images(const Value& list) {
  std::vector<std::string> images;
  for (const Value& item : list.items()) {
    const auto name = item.text();
    if (!name) continue;
    if (image::parse_reference(*name)) {
      images.push_back(*name);
    } else {
      item.expect("an image such as registry.example.com/app:1.2");
    }
  }
  return images;
}

std::vector<image::Pattern> read_patterns(const Value& list) {
  std::vector<image::Pattern> patterns;
  for (const Value& item : list.items()) {
    const auto text = item.text();
    if (!text) continue;
    const auto parsed = image::parse_pattern(*text);
    if (const auto* error = std::get_if<image::PatternError>(&parsed)) {
      item.reject(item.shown() + ' ' + error->reason);
    } else {
      patterns.push_back(std::get<image::Pattern>(parsed));
    }
  }
  return patterns;
}

std::vector<PriorityRule> read_priority_rules(const Value& list) {
  std::vector<PriorityRule> rules;
  for (const Value& item : list.items()) rules.push_back(read_priority_rule(item));
  return rules;
}

void apply_image_policy(const Value& list, std::vector<PolicyRule>& rules) {
  // Null does not clear them: it is what remains when a file's own rules are commented out.
  if (list.node().kind == Kind::sequence && list.node().items.empty()) rules.clear();
  std::set<std::string> names_in_file;
  for (const Value& item : list.items()) apply_policy_rule(item, names_in_file, rules);
}

}  // namespace pulld::config
