#pragma once

#include <string>
#include <vector>

#include "pulld/config/yaml.hpp"
#include "support/cluster/control_plane.hpp"
#include "support/process.hpp"

namespace pulld::test {

using Words = std::vector<std::string>;
using Yaml = config::yaml::Node;

// Unless a test says otherwise, the release and its namespace are both called "pulld".
inline const std::string image_repository = "127.0.0.1:5000/pulld-installer";

// The packed chart, as a release has it.
const Path& chart();

// helm's command for a cluster, in the release's namespace, with `values` on its standard input.
Command helm(const ControlPlane& cluster, const Words& arguments, const std::string& values = {});
// Installs or upgrades the release. Throws if that fails.
void deploy(const ControlPlane& cluster, const std::string& values, const Words& options = {});

// Runs `helm template`, which needs no cluster.
Output render(const std::string& values, const Words& options = {});
// One of the objects that it prints. Throws if there is none.
Yaml rendered(const std::string& values, const std::string& kind, const std::string& name);

Yaml parsed(const std::string& text);
// Follows keys, and enters the first item of each list on the way. Throws if one is missing.
const Yaml& at(const Yaml& node, const Words& keys);
Words texts_of(const Yaml& list);

// A Node object that no kubelet stands behind. `labels` go on top of those of an amd64 Linux node.
void add_node_object(const ControlPlane& cluster, const std::string& name,
                     const Words& labels = {});

}  // namespace pulld::test
