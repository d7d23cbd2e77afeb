#include "e2e/pods/rig.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

#include "support/wire.hpp"

namespace pulld::test {
namespace {

const std::string init_image = "init";

constexpr auto provider_script = R"(grep -q '"image":".*/cloud/' || exit 1
echo '{{"apiVersion":"credentialprovider.kubelet.k8s.io/v1","kind":"CredentialProviderResponse",
  "cacheKeyType":"Image","auth":{{"{}/cloud":{{"username":"{}","password":"{}"}}}}}}'
)";

std::vector<std::string> admin_list(Pulld& pulld, const std::string& method, int field) {
  return wire::all(pulld.client().call("/pulld.admin.v1.Admin/" + method).body(), field);
}

}  // namespace

struct Rig::Site {
  Site() {
    node.trust(registry.host());
    registry.add({.name = init_image, .content = {.runnable = true}});
    const auto colon = node_login.find(':');
    node.install_credential_provider(
        registry.host() + "/cloud",
        fmt::format(fmt::runtime(provider_script), registry.host(), node_login.substr(0, colon),
                    node_login.substr(colon + 1)));
    node.start_pulld();
    node.start_watch();
    node.join(node.hand_over() + "featureGates: {KubeletEnsureSecretPulledImages: true}\n");
  }

  Registry registry;
  Cluster cluster;
  Worker node{cluster};
  int cases = 0;
};

Rig::Site& Rig::site() {
  static Site site;
  return site;
}

Rig::Rig(const std::string& config)
    : registry{site().registry},
      cluster{site().cluster},
      node{site().node},
      pulld{node.pulld()},
      home{fmt::format("shop-{}", ++site().cases)},
      elsewhere{fmt::format("bank-{}", site().cases)} {
  cluster.create_namespace(home);
  cluster.create_namespace(elsewhere);
  cluster.create_pull_secret(home, "login", registry.host(), team_login);
  registry.limit_link(0);
  reconfigure(config);
  wait_for("pulld-watch", [this] { return node.is_watched(); });
}

Rig::~Rig() {
  if (std::uncaught_exceptions() > 0) {
    fmt::print("pulld:\n{}\npulld-watch:\n{}\n", tail(pulld.log_file()),
               tail(node.watch_log_file()));
  }
  try {
    // The next case must not fail for what this one has stopped.
    pulld.process().signal(SIGCONT);
    if (!pulld.process().running()) pulld.start();
    if (!node.watch().running()) node.start_watch();
    for (const std::string& name : {home, elsewhere}) cluster.force_delete_pods(name);
  } catch (const std::exception& error) {
    FAIL_CHECK("could not tidy the cluster: " << error.what());
  }
}

void Rig::reconfigure(const std::string& config) {
  const auto reloads = [this] {
    return pulld.metric("pulld_config_reloads_total", R"(result="success")");
  };
  const double before = reloads();
  pulld.write_config(config);
  pulld.process().signal(SIGHUP);
  wait_for("pulld to reload", [&] { return reloads() > before; });
}

std::string Rig::add_image(const std::string& stem, Bytes size, const std::string& login) {
  ImageSpec spec = sized_image(fmt::format("{}-{}", stem, site().cases), size);
  spec.content.runnable = true;
  spec.login = login;
  registry.add(spec);
  return spec.name;
}

PodSpec Rig::pod(const std::string& name, const std::string& image) const {
  return {.name = name,
          .pod_namespace = home,
          .images = {registry.reference(image)},
          .pull_secret = "login"};
}

PodSpec Rig::held_pod(const std::string& name, const std::string& image) const {
  PodSpec spec = pod(name, image);
  // The latch never accepts, so nc ends when it is closed.
  spec.init = {{.image = registry.reference(init_image),
                .script = fmt::format("/busybox nc 127.0.0.1 {}; true", port_of(init_latch_))}};
  return spec;
}

void Rig::fetch_for_new_pod() {
  const std::string name = fmt::format("newcomer-{}", ++new_pods_);
  const std::string image = add_image(name, megabyte, team_login);
  cluster.create_pod(held_pod(name, image));
  await_result(image);
}

void Rig::await_download(const std::string& image) const {
  wait_for("the download of " + image, [&] {
    const Traffic traffic = registry.traffic(image);
    return traffic.layer_bytes > 0 && traffic.downloading == 2;
  });
}

void Rig::await_result(const std::string& image, const std::string& result) {
  wait_for(fmt::format("a pull of {} to end in {}", image, result), [&] {
    return std::ranges::any_of(admin_list(pulld, "History", 1), [&](const std::string& pull) {
      return wire::get(pull, 2) == registry.reference(image) && wire::get(pull, 5) == result;
    });
  });
}

std::vector<std::string> Rig::pulled_images() {
  std::vector<std::string> references;
  for (const std::string& pull : admin_list(pulld, "History", 1)) {
    if (wire::get(pull, 5) == "success") references.push_back(wire::get(pull, 2));
  }
  return references;
}

bool Rig::is_being_pulled(const std::string& image) {
  return std::ranges::any_of(admin_list(pulld, "Status", 2), [&](const std::string& pull) {
    return wire::get(pull, 2) == registry.reference(image);
  });
}

bool Rig::runs(const PodName& pod, const std::string& container) {
  return node.running_containers().contains(
      fmt::format("{}/{}/{}", pod.pod_namespace, pod.name, container));
}

bool Rig::starts(const PodName& pod, const std::string& container) {
  if (eventually([&] { return runs(pod, container); })) return true;
  WARN(events_text(pod) << tail(pulld.log_file()));
  return false;
}

std::string Rig::await_event(const PodName& pod, const std::string& reason) const {
  std::optional<std::string> message;
  const bool came = eventually([&] {
    for (const PodEvent& event : cluster.events_of(pod)) {
      if (event.reason == reason) message = event.message;
    }
    return message.has_value();
  });
  if (!came) FAIL(pod.name << " got no " << reason << ", only:\n" << events_text(pod));
  return message.value_or("");
}

std::string Rig::events_text(const PodName& pod) const {
  std::string text;
  for (const PodEvent& event : cluster.events_of(pod)) {
    text += event.reason + ": " + event.message + '\n';
  }
  return text;
}

bool Rig::containerd_has(const std::string& image) {
  const std::string id = registry.image(image).id;
  const std::string repository = registry.host() + '/' + image;
  return node.runtime().has_image(id) || node.runtime().has_image(registry.reference(image)) ||
         std::ranges::any_of(node.image_records(), [&](const std::string& name) {
           return name == id || name.starts_with(repository + ':') ||
                  name.starts_with(repository + '@');
         });
}

bool Rig::pulld_shows(const std::string& image) {
  const std::string id = registry.image(image).id;
  return pulld.client().has_image(id) || pulld.client().has_image(registry.reference(image)) ||
         std::ranges::any_of(pulld.client().list_images(),
                             [&](const ListedImage& listed) { return listed.id == id; });
}

int Rig::layer_requests(const std::string& image) const {
  return registry.traffic(image).layer_requests;
}

}  // namespace pulld::test
