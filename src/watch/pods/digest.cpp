#include "digest.hpp"

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <set>

#include "../document.hpp"
#include "pulld/base/redact.hpp"
#include "pulld/image/reference.hpp"

namespace pulld::watch {
namespace {

using Kind = PodDigest::Kind;

constexpr std::string_view mirror_annotation = "kubernetes.io/config.mirror";
constexpr std::string_view runtime_handler_annotation = "io.containerd.cri.runtime-handler";
// A pair takes room even if it is empty.
constexpr std::size_t pair_overhead_bytes = 16;

struct ContainerList {
  std::string_view spec;
  std::string_view status;
};
// In the order in which the kubelet starts them.
constexpr std::array<ContainerList, 3> container_lists{
    {{"initContainers", "initContainerStatuses"},
     {"containers", "containerStatuses"},
     {"ephemeralContainers", "ephemeralContainerStatuses"}}};

std::set<std::string, std::less<>> list_wanted_paths() {
  std::set<std::string, std::less<>> paths{"code", "message", "metadata", "spec", "status"};
  const auto add = [&paths](const std::string& parent, std::initializer_list<const char*> keys) {
    paths.insert(parent);
    for (const char* key : keys) paths.insert(parent + '.' + key);
  };
  add("metadata", {"uid", "namespace", "name", "resourceVersion", "deletionTimestamp", "labels",
                   "annotations"});
  add("spec", {"priority", "imagePullSecrets", "imagePullSecrets.name", "volumes"});
  add("spec.volumes.image", {"reference", "pullPolicy"});
  add("status", {"phase"});
  for (const ContainerList& list : container_lists) {
    add(fmt::format("spec.{}", list.spec), {"name", "image", "imagePullPolicy"});
    add(fmt::format("status.{}", list.status),
        {"name", "containerID", "imageID", "state", "state.running", "state.terminated",
         "lastState", "lastState.terminated"});
  }
  return paths;
}

bool wanted_in_pod(std::string_view path) {
  static const auto paths = list_wanted_paths();
  return paths.contains(path) || path.starts_with("metadata.labels.") ||
         path.starts_with("metadata.annotations.");
}

bool wanted_in_event(std::string_view path) {
  constexpr std::string_view object = "object.";
  return path == "type" || path == "object" ||
         (path.starts_with(object) && wanted_in_pod(path.substr(object.size())));
}

// The parser makes several copies of a string that has no end, so it gets little of a huge object.
Json parse_object(const ObjectText& object, const KeyFilter& wanted) {
  constexpr std::size_t metadata_bytes = 64 * kibibyte;
  const std::string_view text = object.text();
  return parse_json(object.is_cut() ? text.substr(0, metadata_bytes) : text, wanted);
}

// A longer one is not valid.
std::string name_at(const Node& parent, std::string_view key) {
  return parent.text_of(key).size() <= limits::object_name_bytes ? text_at(parent, key) : "";
}

bool has(const Node& parent, std::string_view key) {
  return child(parent, key).kind != Node::Kind::null;
}

std::set<std::string_view> created_containers(const Node& status) {
  std::set<std::string_view> names;
  for (const ContainerList& list : container_lists) {
    for (const Node& container : child(status, list.status).items) {
      const Node& state = child(container, "state");
      if (!container.text_of("containerID").empty() || !container.text_of("imageID").empty() ||
          has(state, "running") || has(state, "terminated") ||
          has(child(container, "lastState"), "terminated")) {
        names.insert(container.text_of("name"));
      }
    }
  }
  return names;
}

std::vector<NeededImage> needed_images(const Node& spec, const Node& status) {
  std::vector<NeededImage> images;
  std::size_t room = limits::pod_image_name_bytes;
  const auto add = [&](std::string name, std::string_view policy) {
    if (policy == "Never" || name.size() > room || !image::parse_reference(name)) return;
    if (name.find_first_of(":@", name.rfind('/') + 1) == name.npos) name += ":latest";
    const auto same = std::ranges::find(images, name, &NeededImage::name);
    if (same != images.end()) {
      same->always = same->always || policy == "Always";
    } else if (name.size() <= room) {
      room -= name.size();
      images.push_back({std::move(name), policy == "Always"});
    }
  };

  const std::set<std::string_view> created = created_containers(status);
  if (created.empty()) {
    for (const Node& volume : child(spec, "volumes").items) {
      const Node& source = child(volume, "image");
      add(text_at(source, "reference"), source.text_of("pullPolicy"));
    }
  }
  for (const ContainerList& list : container_lists) {
    for (const Node& container : child(spec, list.spec).items) {
      if (created.contains(container.text_of("name"))) continue;
      add(text_at(container, "image"), container.text_of("imagePullPolicy"));
    }
  }
  return images;
}

void keep_pairs(const Node& metadata, PodNeeds& needs) {
  std::size_t room = limits::pod_label_bytes;
  const auto keep = [&room](const config::yaml::Entry& entry, Pairs& pairs) {
    const std::size_t size = entry.key.size() + entry.value.text.size() + pair_overhead_bytes;
    if (entry.value.text.size() > limits::pod_label_value_bytes || size > room) return;
    room -= size;
    pairs.emplace_back(entry.key, entry.value.text);
  };
  for (const auto& label : child(metadata, "labels").entries) keep(label, needs.labels);
  const Node& annotations = child(metadata, "annotations");
  for (const auto& annotation : annotations.entries) {
    // The kubelet sets config.* on its own pods, but on these anyone can.
    if (annotation.key != runtime_handler_annotation &&
        !annotation.key.starts_with("kubernetes.io/config.")) {
      keep(annotation, needs.annotations);
    }
  }
  if (const Node* handler = annotations.find(runtime_handler_annotation)) {
    needs.annotations.emplace_back(runtime_handler_annotation,
                                   handler->text.substr(0, limits::pod_label_value_bytes));
  }
}

void read_needs(const Node& object, PodDigest& pod) {
  const Node& spec = child(object, "spec");
  if (!absl::SimpleAtoi(text_at(spec, "priority"), &pod.needs.priority)) pod.needs.priority = 0;
  pod.needs.images = needed_images(spec, child(object, "status"));
  if (!pod.needs.images.empty()) keep_pairs(child(object, "metadata"), pod.needs);
  for (const Node& secret : child(spec, "imagePullSecrets").items) {
    std::string name = name_at(secret, "name");
    // The API server accepts any text here, and these would change the path of a request.
    if (name.find_first_not_of('.') == name.npos || name.find('/') != name.npos) continue;
    if (pod.pull_secrets.size() == limits::pod_pull_secrets) break;
    pod.pull_secrets.push_back(std::move(name));
  }
}

std::string malformation(const Node& object, const PodName& id) {
  if (id.uid.empty() || id.pod_namespace.empty() || id.name.empty()) {
    return "it lacks a valid uid, namespace or name";
  }
  if (child(child(object, "spec"), "containers").kind != Node::Kind::sequence) {
    return "it has no list of containers";
  }
  return {};
}

// The metadata comes first, so even a pod that is cut short tells who it is and if it is deleted.
PodUpdate read_pod(const Node& object, const ObjectText& text, const std::string& json_problem) {
  const Node& metadata = child(object, "metadata");
  PodUpdate update{.resource_version = name_at(metadata, "resourceVersion")};
  PodDigest& pod = update.pod;
  pod.id = {name_at(metadata, "uid"), name_at(metadata, "namespace"), name_at(metadata, "name")};
  if (text.is_cut()) {
    update.problem =
        fmt::format("its {} bytes are over the limit of {}", text.full_size(), text.text().size());
  } else {
    update.problem = json_problem.empty() ? malformation(object, pod.id) : json_problem;
  }

  const Node& annotations = child(metadata, "annotations");
  const std::string_view phase = child(object, "status").text_of("phase");
  if (annotations.find(mirror_annotation) != nullptr) {
    pod.kind = Kind::mirror;
    pod.static_uid = name_at(annotations, mirror_annotation);
  } else if (has(metadata, "deletionTimestamp") || phase == "Failed" || phase == "Succeeded") {
    pod.kind = Kind::ended;
  } else if (update.problem.empty()) {
    pod.kind = Kind::live;
    read_needs(object, pod);
  } else {
    // pulld outranks no pod that it does not know, so a tenant could gain by this.
    pod.needs.priority = std::numeric_limits<std::int32_t>::min();
  }
  return update;
}

}  // namespace

PodUpdate read_list_item(const ObjectText& object) {
  const Json json = parse_object(object, wanted_in_pod);
  return read_pod(json.root, object, json.problem);
}

PodUpdate read_watch_event(const ObjectText& line) {
  const Json json = parse_object(line, wanted_in_event);
  const Node& object = child(json.root, "object");
  const std::string type = name_at(json.root, "type");
  if (type == "ERROR") {
    PodUpdate error{.type = type,
                    .problem = abridge(object.text_of("message"), limits::shown_text_bytes)};
    if (!absl::SimpleAtoi(text_at(object, "code"), &error.error_code)) error.error_code = 0;
    return error;
  }
  if (type == "BOOKMARK") {
    return {.type = type,
            .resource_version = name_at(child(object, "metadata"), "resourceVersion")};
  }
  if (type != "ADDED" && type != "MODIFIED" && type != "DELETED") {
    return {.problem = json.problem.empty() ? "it is no watch event" : json.problem};
  }
  PodUpdate update = read_pod(object, line, json.problem);
  update.type = type;
  return update;
}

}  // namespace pulld::watch
