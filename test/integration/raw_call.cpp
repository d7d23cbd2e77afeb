#include "integration/raw_call.hpp"

#include <cstdint>

namespace pulld::test {
namespace {

std::string big_endian(std::uint32_t number, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(number >> (8 * bytes));
  return text;
}

}  // namespace

std::string raw_call(const std::string& method) {
  const auto frame = [](char type, char flags, std::uint32_t stream, const std::string& payload) {
    return big_endian(static_cast<std::uint32_t>(payload.size()), 3) + type + flags +
           big_endian(stream, 4) + payload;
  };
  const auto header = [](const std::string& name, const std::string& value) {
    return std::string{'\0', static_cast<char>(name.size())} + name +
           static_cast<char>(value.size()) + value;
  };
  enum : char { data = 0, headers = 1, settings = 4, window_update = 8 };
  enum : char { end_stream = 1, end_headers = 4 };
  const std::string window = big_endian(1U << 30, 4);
  const std::string initial_window_size = big_endian(4, 2);
  return "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(settings, 0, 0, initial_window_size + window) +
         frame(window_update, 0, 0, window) +
         frame(headers, end_headers, 1,
               header(":method", "POST") + header(":scheme", "http") + header(":path", method) +
                   header(":authority", "localhost") + header("te", "trailers") +
                   header("content-type", "application/grpc")) +
         frame(data, end_stream, 1, std::string(5, '\0'));
}

}  // namespace pulld::test
