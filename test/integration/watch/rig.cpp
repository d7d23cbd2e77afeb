#include "rig.hpp"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

namespace pulld::test {

std::string pod_json(const std::string& uid, const std::string& image, const std::string& metadata,
                     const std::string& spec) {
  return fmt::format(R"({{"metadata":{{"name":"pod-{0}","namespace":"shop","uid":"{0}"{1}}},)"
                     R"("spec":{{"containers":[{{"name":"main","image":"{2}"}}]{3}}}}})",
                     uid, metadata, image, spec);
}

std::string event_line(const std::string& type, const std::string& object) {
  return fmt::format("{{\"type\":\"{}\",\"object\":{}}}\n", type, object);
}

std::string list_json(const std::vector<std::string>& pods, const std::string& version) {
  return fmt::format(R"({{"kind":"PodList","metadata":{{"resourceVersion":"{}"}},"items":[{}]}})",
                     version, absl::StrJoin(pods, ","));
}

WatchRig::WatchRig() {
  write_file(dir / "etc/ca.crt", api.authority().pem());
  write_kubeconfig("token: bearer-secret");
}

void WatchRig::write_kubeconfig(const std::string& user, std::string cluster) const {
  if (cluster.empty()) cluster = fmt::format("server: 'https://127.0.0.1:{}'", api.port());
  write_file(dir / "etc/draft", fmt::format(R"(
current-context: c
contexts: [{{name: c, context: {{cluster: c, user: u}}}}]
clusters: [{{name: c, cluster: {{certificate-authority: ca.crt, {}}}}}]
users: [{{name: u, user: {{{}}}}}])",
                                            cluster, user));
  std::filesystem::rename(dir / "etc/draft", dir / "etc/kubeconfig");
}

void WatchRig::write_script(const std::string& name, const std::string& body) const {
  write_file(dir / name, "#!/bin/sh\n" + body);
  std::filesystem::permissions(dir / name, std::filesystem::perms::owner_all);
}

void WatchRig::start(const std::vector<std::string>& flags, Environment environment) {
  environment.emplace("HOME", dir / "home");
  for (const char* name : {"HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "NOTIFY_SOCKET"}) {
    environment.emplace(name, std::nullopt);
  }
  Command command{
      .argv = {built_program("pulld-watch"), "--kubeconfig", dir / "etc/kubeconfig", "--endpoint",
               "unix://" + (dir / "pulld.sock").string(), "--root-dir", dir / "kubelet"},
      .env = environment,
      .directory = dir.path(),
      .log = dir / "log"};
  command.argv.insert(command.argv.end(), flags.begin(), flags.end());
  process.emplace(command);
}

Exchange WatchRig::start_watching(const std::vector<std::string>& pods) {
  start();
  Exchange watch = answer_list(pods);
  pulld->await("listed");
  return watch;
}

Exchange WatchRig::answer_list(const std::vector<std::string>& pods, const std::string& version) {
  api.next().reply(200, list_json(pods, version));
  Exchange watch = api.next();
  watch.begin_stream();
  return watch;
}

void WatchRig::await_log(const std::string& text) const {
  wait_for("the log to say " + text, [&] { return log().find(text) != std::string::npos; });
}

}  // namespace pulld::test
