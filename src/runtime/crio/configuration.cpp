#include "configuration.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/beast/core/basic_stream.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <memory>
#include <stdexcept>
#include <utility>

#include "pulld/runtime_config/crio.hpp"

namespace pulld::runtime {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;
using Unix = boost::asio::local::stream_protocol;

constexpr Duration patience = std::chrono::seconds{2};

CrioSettings settings_from(std::string version, const std::string& text) {
  CrioSettings settings{.crio = {.version = std::move(version)}, .answered = true};
  try {
    const runtime_config::CrioConfig config = runtime_config::parse_crio(text);
    settings.crio.temporary_dir = config.temporary_dir;
    settings.crio.auth_dir = config.auth_dir;
    settings.crio.policy_dir = config.policy_dir;
    if (runtime_config::pulls_partial_images(Tree{"/"})) {
      settings.no_progress = {"CRI-O may fetch layers in chunks, which bypass its temporary folder",
                              "set enable_partial_images to \"false\" in "
                              "/etc/containers/storage.conf and restart CRI-O"};
    }
  } catch (const std::runtime_error& error) {
    settings.no_progress = {std::string{"CRI-O's configuration cannot be read: "} + error.what(),
                            "correct that, and restart pulld"};
  }
  return settings;
}

// CRI-O serves plain HTTP beside gRPC on its socket.
class Question : public std::enable_shared_from_this<Question> {
 public:
  Question(boost::asio::io_context& io, std::string version, std::function<void(CrioSettings)> done)
      : stream_{io}, version_{std::move(version)}, done_{std::move(done)} {}

  void ask(const std::string& socket) {
    request_.set(http::field::host, "localhost");
    stream_.expires_after(patience);
    stream_.async_connect(Unix::endpoint{socket}, [self = shared_from_this()](auto error) {
      if (error) return self->fail(error.message());
      http::async_write(self->stream_, self->request_,
                        [self](auto failed, std::size_t) { self->read(failed); });
    });
  }

 private:
  void read(beast::error_code failed) {
    if (failed) return fail(failed.message());
    http::async_read(stream_, buffer_, response_, [self = shared_from_this()](auto error, auto) {
      if (error) return self->fail(error.message());
      if (self->response_.result() != http::status::ok) {
        return self->fail("status " + std::to_string(self->response_.result_int()));
      }
      self->done_(settings_from(std::move(self->version_), self->response_.body()));
    });
  }

  void fail(const std::string& why) {
    done_({.crio = {.version = std::move(version_)},
           .no_progress = Obstacle{"CRI-O does not answer GET /config on its socket: " + why,
                                   "set containerRuntimeEndpoint to CRI-O's own socket"}});
  }

  beast::basic_stream<Unix> stream_;
  http::request<http::empty_body> request_{http::verb::get, "/config", 11};
  beast::flat_buffer buffer_;
  http::response<http::string_body> response_;
  std::string version_;
  std::function<void(CrioSettings)> done_;
};

}  // namespace

void ask_crio_settings(boost::asio::io_context& io, const std::string& socket, std::string version,
                       std::function<void(CrioSettings)> done) {
  std::make_shared<Question>(io, std::move(version), std::move(done))->ask(socket);
}

}  // namespace pulld::runtime
