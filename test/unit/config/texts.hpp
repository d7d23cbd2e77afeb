#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "pulld/config/load.hpp"

namespace pulld::test {

// In both, the keys start on line 3.
inline std::string pulld_file(const std::string& keys) {
  return "apiVersion: pulld.config/v1\nkind: PulldConfiguration\n" + keys;
}
inline std::string kubelet_file(const std::string& keys) {
  return "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n" + keys;
}

// The files are called a, b, c and so on.
inline config::Loaded parse_texts(const std::vector<std::string>& texts,
                                  const config::Flags& flags = {}) {
  std::vector<config::FileText> files;
  files.reserve(texts.size());
  for (const auto& text : texts) files.push_back({{static_cast<char>('a' + files.size())}, text});
  return config::parse(files, flags);
}

inline std::string problems_of(const config::Loaded& loaded) {
  std::string lines;
  for (const auto& problem : loaded.problems)
    lines += (lines.empty() ? "" : "\n") + describe(problem);
  return lines;
}
inline std::string problems_of(const std::string& text) {
  return problems_of(parse_texts({text}));
}

inline config::Settings settings_of(const config::Loaded& loaded) {
  if (!loaded.settings) throw std::runtime_error{problems_of(loaded)};
  return *loaded.settings;
}
inline config::Settings settings_of(const std::string& text) {
  return settings_of(parse_texts({text}));
}

// Gives every key, at every level, a value other than its default.
inline std::string every_key() {
  return pulld_file(R"(
listenEndpoint: unix:///srv/front.sock
containerRuntimeEndpoint: /srv/back.sock
metricsBindAddress: "[::1]:9000"
observeOnly: true
serializeImagePulls: auto
maxParallelImagePulls: 7
registryPullQPS: 0.25
registryBurst: 2
pullOrder: Arrival
progressSource: None
imagePullProgressTimeout: 90s
imagePullTimeout: 1.5h
slowPullThreshold: 250ms
maxSlowPulls: 0
backgroundDiskReserve: [12.5%, 20Gi]
backgroundBandwidth: 10M
logging: {format: json, level: debug}
registryLimits:
  Index.Docker.io: {registryPullQPS: 1.5, registryBurst: 3, maxParallelImagePulls: 2}
registryMirrors:
  "[fd00::1]:5000":
    endpoints: ["https://near.example/proxy/", "http://10.0.0.2:5000"]
    caFile: '/etc/our "ca": #1.pem'
    fallBackToOrigin: no
priorityRules:
  - priority: Background
    namespaces: ["batch-*", "no"]
    images: [nginx]
    labels: {tier: "010", empty: ""}
    annotations: {example.com/note: 'größe \ *'}
    staticPod: false
imagePolicy:
  - name: "1"
    mode: Audit
    namespaces: ["*"]
    exceptNamespaces: [kube-system]
    allow: ["*.example.com/*"]
    deny: ["*:latest"]
    requireDigest: true
prePullImages: ["busybox:1.37"]
prePullForAllPods: true
pinnedImages: ["registry.k8s.io/pause:3.*"]
outageFallbackImages: ["registry.example.com/platform/*"]
)");
}

}  // namespace pulld::test
