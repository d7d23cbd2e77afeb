// An answer from the API server or a proxy has one head, before its body, and no more body than
// bytes.
#include "fuzzer.hpp"
#include "watch/api/http.hpp"

using namespace pulld;

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  for (const bool answers_connect : {false, true}) {
    int heads = 0;
    std::size_t body_bytes = 0;
    const auto head = [&heads](const watch::HttpHead& received) {
      ++heads;
      assert(received.retry_after >= Duration::zero());
    };
    const auto body = [&](std::string_view bytes) {
      assert(heads == 1 && !answers_connect);
      body_bytes += bytes.size();
    };
    watch::ResponseParser parser{{head, body}, answers_connect};
    // Each | is the end of one read.
    std::string problem;
    for (auto rest = fuzz::as_text(data, size);
         !rest.empty() && problem.empty() && !parser.done();) {
      const auto parts = fuzz::split(rest, '|');
      problem = parser.feed(parts.first);
      rest = parts.second;
    }
    if (problem.empty() && !parser.done() && parser.feed_end().empty()) assert(parser.done());
    assert(heads <= 1 && body_bytes <= size);
  }
  return 0;
}
