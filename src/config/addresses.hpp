#pragma once

#include <optional>
#include <string>

#include "pulld/config/settings.hpp"
#include "value.hpp"

// Readers for values that say where something is. Like Value's own, they report what is wrong.
namespace pulld::config {

// The path of "unix:///path" or "/path". Nothing for "", which is how kubeadm writes "not set".
std::optional<std::string> read_socket(const Value& value);

// An empty string gives nullopt.
std::optional<HostPort> read_host_port(const Value& value);

// The normalised registry that is this entry's key.
std::optional<std::string> read_registry_key(const Value& entry);

std::optional<std::string> read_url(const Value& value);

// An empty string gives nullopt.
std::optional<std::string> read_absolute_path(const Value& value);

}  // namespace pulld::config
