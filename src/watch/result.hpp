#pragma once

#include <string>
#include <utility>
#include <variant>

namespace pulld::watch {

// Why something failed, in words that hold no secret.
struct Failure {
  std::string problem;
};

template <class Value>
class [[nodiscard]] Result {
 public:
  Result(Value value) : state_{std::move(value)} {}
  Result(Failure failure) : state_{std::move(failure)} {}

  explicit operator bool() const { return state_.index() == 0; }
  Value& operator*() { return std::get<0>(state_); }
  const Value& operator*() const { return std::get<0>(state_); }
  Value* operator->() { return &**this; }
  const Value* operator->() const { return &**this; }

  const Failure& failure() const { return std::get<1>(state_); }
  const std::string& problem() const { return failure().problem; }

 private:
  std::variant<Value, Failure> state_;
};

}  // namespace pulld::watch
