// An auth field and, on the next line, a runtime's error. No text turns a failure into a success,
// no image name steers the outcome, and a password never gets through, whatever surrounds it.
#include <string>

#include "fuzzer.hpp"
#include "pulld/base/redact.hpp"
#include "pulld/base/text.hpp"
#include "pulld/runtime/classify.hpp"

using namespace pulld;

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto [auth, error] = fuzz::split(fuzz::as_text(data, size), '\n');
  std::string text{error};
  const auto classify = [](const std::string& message) {
    return runtime::classify({.code = rpc::Code::unknown, .message = message});
  };
  assert(classify(text).outcome != scheduler::Outcome::success);
  const auto as_name = classify("failed to parse image reference \"" + text + "\"");
  assert(as_name.outcome == scheduler::Outcome::invalid && !as_name.resolved);

  const Credentials credentials{.password = "Zq7-correct-horse", .auth = std::string{auth}};
  text.insert(text.size() / 2, credentials.password);
  const std::string shown = printable(abridge(redact(text, credentials), 200));
  assert(shown.find(credentials.password) == std::string::npos);
  assert(printable(shown) == shown);
  return 0;
}
