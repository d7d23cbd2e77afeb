// Whatever a list or a watch holds, each pod's digest is within the limits, and its images are
// valid.
#include "fuzzer.hpp"
#include "pulld/image/reference.hpp"
#include "watch/pods/digest.hpp"

using namespace pulld;

namespace {

// Low, so that the fuzzer reaches it.
constexpr std::size_t object_bytes = 1024;

void check(const watch::PodUpdate& update) {
  const watch::PodDigest& pod = update.pod;
  if (pod.kind != watch::PodDigest::Kind::live) {
    assert(pod.needs == watch::PodNeeds{.priority = pod.needs.priority});
    assert(pod.pull_secrets.empty());
    const bool is_told = pod.kind == watch::PodDigest::Kind::unreadable && !pod.id.uid.empty();
    assert(!is_told || pod.needs.priority == INT32_MIN);
    return;
  }
  assert(update.problem.empty() && !pod.id.uid.empty());
  assert(pod.id.name.size() <= limits::object_name_bytes);
  for (const watch::NeededImage& needed : pod.needs.images) {
    assert(image::parse_reference(needed.name));
  }
  for (const auto& annotation : pod.needs.annotations) {
    assert(!annotation.first.starts_with("kubernetes.io/config."));
  }
  assert(pod.pull_secrets.size() <= limits::pod_pull_secrets);
  for (const std::string& name : pod.pull_secrets) assert(name.find('/') == name.npos);
}

}  // namespace

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using watch::ObjectText;
  watch::ListSplitter list{[](const ObjectText& item) { check(watch::read_list_item(item)); },
                           object_bytes};
  watch::LineSplitter lines{[](const ObjectText& line) { check(watch::read_watch_event(line)); },
                            object_bytes};
  list.feed(fuzz::as_text(data, size));
  lines.feed(fuzz::as_text(data, size));
  assert(list.envelope().text().size() <= object_bytes);
  return 0;
}
