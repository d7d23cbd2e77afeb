#pragma once

#include <memory>
#include <string>

#include "proto/watch.pb.h"
#include "support/files.hpp"

namespace pulld::test {

// Serves the Watch stream, but only while the test waits on it.
class FakePulld {
 public:
  explicit FakePulld(const Path& socket);
  ~FakePulld();

  watch::v1::FromWatch next();
  // The next message in short: "pod UID IMAGE...", "gone UID", "listed" or "problem: TEXT".
  std::string next_text();
  // Skips messages up to one whose short form holds the text, and returns that form.
  std::string await(const std::string& text);

  void send(const watch::v1::ToWatch& message);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pulld::test
