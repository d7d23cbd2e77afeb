#include "http.hpp"

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <boost/beast/http/basic_parser.hpp>
#include <limits>

#include "pulld/base/limits.hpp"

namespace pulld::watch {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using boost::beast::string_view;

constexpr std::string_view last_chunk = "0\r\n\r\n";
constexpr int longest_retry_after_seconds = 600;

}  // namespace

std::string serialise(const HttpRequest& request) {
  std::string bytes = fmt::format("{} {} HTTP/1.1\r\n", request.method, request.target);
  for (const auto& [name, value] : request.headers) bytes += fmt::format("{}: {}\r\n", name, value);
  if (!request.body.empty()) bytes += fmt::format("Content-Length: {}\r\n", request.body.size());
  return bytes + "\r\n" + request.body;
}

// Beast's own parsers store the message, and a watch has no end.
struct ResponseParser::State final : http::basic_parser<false> {
  Handlers handlers;
  HttpHead head;
  std::string unparsed;

  void on_response_impl(int status, string_view, int, error_code&) override {
    head.status = status;
  }
  void on_field_impl(http::field name, string_view, string_view value, error_code&) override {
    int seconds = 0;
    if (name == http::field::retry_after && absl::SimpleAtoi(std::string{value}, &seconds)) {
      head.retry_after = std::chrono::seconds{std::clamp(seconds, 0, longest_retry_after_seconds)};
    }
  }
  void on_header_impl(error_code&) override { handlers.head(head); }
  std::size_t on_body_impl(string_view body, error_code&) override {
    handlers.body({body.data(), body.size()});
    return body.size();
  }
  std::size_t on_chunk_body_impl(std::uint64_t, string_view body, error_code& error) override {
    return on_body_impl(body, error);
  }

  void on_request_impl(http::verb, string_view, string_view, int, error_code&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(std::uint64_t, string_view, error_code&) override {}
  void on_finish_impl(error_code&) override {}
};

ResponseParser::ResponseParser(Handlers handlers, bool answers_connect)
    : state_{std::make_unique<State>()} {
  state_->handlers = std::move(handlers);
  state_->header_limit(limits::api_header_bytes);
  state_->body_limit(std::numeric_limits<std::uint64_t>::max());
  state_->skip(answers_connect);
}

ResponseParser::~ResponseParser() = default;

std::string ResponseParser::feed(std::string_view bytes) {
  std::string& unparsed = state_->unparsed;
  const bool in_chunk_head = !unparsed.empty() && state_->is_header_done();
  unparsed += bytes;
  // Beast 1.81 aborts if it is given a part of the last chunk a second time.
  if (in_chunk_head && unparsed.size() < last_chunk.size()) return {};
  error_code error;
  while (!error && !unparsed.empty() && !done()) {
    unparsed.erase(0, state_->put(boost::asio::buffer(unparsed), error));
  }
  if (error && error != http::error::need_more) return "the answer is not HTTP: " + error.message();
  // Beast sets no limit on the head of a chunk, or on trailers.
  if (unparsed.size() > limits::api_header_bytes) return "the answer has too long a header";
  return {};
}

std::string ResponseParser::feed_end() {
  error_code error;
  if (state_->is_header_done()) state_->put_eof(error);
  return done() && !error ? "" : "the connection was closed";
}

bool ResponseParser::done() const {
  return state_->is_done();
}

bool ResponseParser::reusable() const {
  return done() && state_->keep_alive() && state_->unparsed.empty();
}

}  // namespace pulld::watch
