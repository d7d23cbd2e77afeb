#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "pulld/config/settings.hpp"
#include "value.hpp"

namespace pulld::config {

enum class Serialize { yes, no, automatic };

// Settings while files and flags are laid over each other. What depends on several keys stays
// open until finish. It points into the nodes and file names that it was given.
struct Draft {
  template <class T>
  struct Given {
    T value;
    Value where;
  };

  Settings settings;
  std::optional<Given<Serialize>> serialize;
  std::optional<Given<int>> max_parallel;
  std::optional<Given<std::string>> runtime_socket;
  bool runtime_socket_is_kubelets = false;
  std::optional<Given<std::string>> kubelet_image_socket;
  std::optional<scheduler::DiskReserve> reserve;
  scheduler::DiskReserve kubelets_reserve;
  std::map<std::string, Value> mirror_places;  // Where each was last mentioned.
  std::optional<Value> pre_pulls_place;
};

// Each lays its keys over the draft as a JSON merge patch would: maps merge, everything else
// replaces, and null brings back the default. Only imagePolicy merges its list, by name.
void apply_pulld_document(const Value& document, Draft& draft);
void apply_kubelet_document(const Value& document, Draft& draft);
void apply_key(std::string_view key, const Value& value, Draft& draft);

// Fills in the defaults that depend on other keys, and reports keys that contradict each other.
Settings finish(Draft draft);

// The entries of prePullImages that an enforcing rule refuses. The draft must have no problems.
Problems refused_pre_pulls(const Draft& draft);

}  // namespace pulld::config
