#include "kubelet_connections.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <utility>

namespace pulld::server {
namespace {

// Each takes a descriptor. One that finds no room is taken at a later call.
constexpr std::size_t most_followed = 8;

}  // namespace

struct KubeletConnections::Socket : boost::asio::posix::stream_descriptor {
  using boost::asio::posix::stream_descriptor::stream_descriptor;
};

KubeletConnections::KubeletConnections(boost::asio::io_context& io,
                                       std::function<void(bool)> changed)
    : io_{io}, changed_{std::move(changed)} {}

KubeletConnections::~KubeletConnections() = default;

bool KubeletConnections::wants(int descriptor) const {
  return sockets_.size() < most_followed && !sockets_.contains(descriptor);
}

void KubeletConnections::add(int descriptor, Descriptor copy) {
  auto socket = std::make_unique<Socket>(io_);
  boost::system::error_code failed;
  socket->assign(copy.get(), failed);
  if (failed) return;
  static_cast<void>(copy.release());
  // A hang-up counts as an error, and data does not.
  socket->async_wait(Socket::wait_error, [this, descriptor](boost::system::error_code error) {
    if (error == boost::asio::error::operation_aborted) return;
    sockets_.erase(descriptor);
    if (sockets_.empty()) changed_(false);
  });
  sockets_.emplace(descriptor, std::move(socket));
  if (sockets_.size() == 1) changed_(true);
}

}  // namespace pulld::server
