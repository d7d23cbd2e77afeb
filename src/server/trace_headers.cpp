#include "trace_headers.hpp"

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace pulld::server {
namespace {

// The standard allows 8,192 bytes of baggage; the other two are short.
constexpr std::size_t most_bytes = 10'240;

bool is_trace_key(std::string_view key) {
  return key == "traceparent" || key == "tracestate" || key == "baggage";
}

bool is_plain(std::string_view value) {
  return std::all_of(value.begin(), value.end(), [](char c) { return c >= ' ' && c <= '~'; });
}

}  // namespace

rpc::Headers trace_headers(const rpc::Headers& received) {
  rpc::Headers passed;
  std::size_t bytes = 0;
  for (const auto& [key, value] : received) {
    const std::size_t size = key.size() + value.size();
    if (!is_trace_key(key) || !is_plain(value) || bytes + size > most_bytes) continue;
    bytes += size;
    passed.emplace_back(key, value);
  }
  return passed;
}

}  // namespace pulld::server
