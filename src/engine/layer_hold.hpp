#pragma once

#include <string>
#include <utility>

#include "pulld/runtime/runtime.hpp"

namespace pulld::engine {

// Keeps the layers of an image that has no record on the node, for as long as it lives.
class LayerHold {
 public:
  LayerHold(runtime::Runtime& runtime, std::string name)
      : runtime_{runtime}, name_{std::move(name)} {
    runtime_.hold_layers(name_);
  }
  LayerHold(const LayerHold&) = delete;
  LayerHold& operator=(const LayerHold&) = delete;
  ~LayerHold() { runtime_.let_go_of_layers(name_); }

  // A disk that is nearly full takes them all the same.
  [[nodiscard]] bool has_layers() const { return runtime_.has_layers(name_); }

 private:
  runtime::Runtime& runtime_;
  std::string name_;
};

}  // namespace pulld::engine
