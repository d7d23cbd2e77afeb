// Two PullImageRequests, parted by a form feed. They share a download only if they name the same
// image with the same credentials and, on any runtime but containerd, from the same namespace.
#include <tuple>

#include "engine/pull_request.hpp"
#include "fuzzer.hpp"

using namespace pulld;

namespace {

auto fields_of(const Credentials& c) {
  return std::tie(c.username, c.password, c.auth, c.identity_token, c.registry_token);
}

const std::string& name_of(const engine::PullRequest& request) {
  return request.reference ? request.reference->name : request.image;
}

}  // namespace

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto [first, second] = fuzz::split(fuzz::as_text(data, size), '\f');
  const auto a = engine::parse_pull_request(std::string{first});
  const auto b = engine::parse_pull_request(std::string{second});
  if (!a || !b) return 0;
  assert(engine::parse_pull_request(engine::make_pull_request(a->image))->image == a->image);
  for (const bool on_containerd : {true, false}) {
    if (merge_key(*a, on_containerd) != merge_key(*b, on_containerd)) continue;
    assert(fields_of(a->credentials) == fields_of(b->credentials));
    assert(name_of(*a) == name_of(*b));
    assert(on_containerd ||
           (a->image == b->image && a->pod.namespace_name == b->pod.namespace_name));
  }
  return 0;
}
