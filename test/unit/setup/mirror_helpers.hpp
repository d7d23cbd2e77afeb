#pragma once

#include <string>

#include "unit/setup/fixture.hpp"

namespace pulld::test {

inline const std::string hub_hosts = "/etc/containerd/certs.d/docker.io/hosts.toml";
inline const std::string mirrors_file = "/etc/pulld/config.d/50-mirrors.yaml";
inline const std::string certificate = "-----BEGIN CERTIFICATE-----\n";

inline void want_mirrors(const FakeNode& node) {
  node.write("/etc/ssl/mirror.pem", certificate);
  node.write(mirrors_file, pulld_yaml(R"(registryMirrors:
  docker.io:
    endpoints: [https://z.example/hub, "http://a.example:5000"]
  origin.example:8443:
    endpoints: [https://m.example]
    caFile: /etc/ssl/mirror.pem
    fallBackToOrigin: false
)"));
}

}  // namespace pulld::test
