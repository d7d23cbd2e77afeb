#include "kubeconfig.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "../document.hpp"

namespace pulld::watch {
namespace {

// Finds the cluster, user, context or extension of that name.
const Node* find_named(const Node& parent, const std::string& kind, std::string_view name) {
  for (const Node& item : child(parent, kind + 's').items) {
    if (item.text_of("name") == name) return item.find(kind);
  }
  return nullptr;
}

class Loader {
 public:
  Loader(const std::string& path, const FileReader& read) : path_{path}, read_{read} {}

  Result<Kubeconfig> load(const Node& root) {
    const Node* context = find_named(root, "context", root.text_of("current-context"));
    if (context == nullptr) return Failure{path_ + " has no current context"};
    const Node* cluster = find_named(root, "cluster", context->text_of("cluster"));
    if (cluster == nullptr) return Failure{path_ + " lacks the cluster of its current context"};
    read_cluster(*cluster);
    const Node* user = find_named(root, "user", context->text_of("user"));
    if (user == nullptr && !context->text_of("user").empty()) {
      return Failure{path_ + " lacks the user of its current context"};
    }
    // The kubelet sends no credentials without TLS either.
    if (user != nullptr && config_.server.is_tls()) read_user(*user, *cluster);
    if (!problem_.empty()) return Failure{path_ + ": " + problem_};
    return std::move(config_);
  }

 private:
  void fail(const std::string& problem) {
    if (problem_.empty()) problem_ = problem;
  }

  std::string beside_kubeconfig(std::string_view path) const {
    return (std::filesystem::path{path_}.parent_path() / path).string();
  }

  std::string file_at(const Node& parent, const std::string& key) {
    if (parent.text_of(key).empty()) return {};
    Result<std::string> content = read_(beside_kubeconfig(parent.text_of(key)));
    if (content && !content->empty()) return std::move(*content);
    fail(key + ": " + (content ? "the file is empty" : content.problem()));
    return {};
  }

  std::string pem_at(const Node& parent, const std::string& key) {
    const std::string_view data = parent.text_of(key + "-data");
    if (data.empty()) return file_at(parent, key);
    const auto pem = decode_base64(data);
    if (!pem) fail(key + "-data is not base64");
    return pem.value_or("");
  }

  void read_cluster(const Node& cluster) {
    const auto server = parse_url(cluster.text_of("server"), "https");
    if (server && (server->is_tls() || server->scheme == "http")) {
      config_.server = *server;
    } else {
      fail("the server is not an https or http URL");
    }
    config_.proxy_url = cluster.text_of("proxy-url");
    config_.tls_server_name = cluster.text_of("tls-server-name");
    config_.authority = pem_at(cluster, "certificate-authority");
    config_.skip_verification = is_true(cluster, "insecure-skip-tls-verify");
  }

  void read_user(const Node& user, const Node& cluster) {
    ClientIdentity& identity = config_.identity;
    identity.certificate = pem_at(user, "client-certificate");
    identity.key = pem_at(user, "client-key");
    if (!identity.certificate.empty() && identity.key.empty()) fail("client-key is missing");
    identity.token = file_at(user, "tokenFile");
    absl::StripAsciiWhitespace(&identity.token);
    if (identity.token.empty()) identity.token = user.text_of("token");
    if (!is_valid_token(identity.token)) fail("the token has a space or a control character");

    if (!identity.token.empty() || !identity.certificate.empty()) return;
    if (const Node& exec = child(user, "exec"); exec.kind == Node::Kind::mapping) {
      read_exec(exec, cluster);
    } else if (child(user, "auth-provider").kind == Node::Kind::mapping) {
      fail("auth-provider is not supported; use an exec plugin");
    }
  }

  void read_exec(const Node& exec, const Node& cluster) {
    ExecConfig& plugin = config_.exec.emplace();
    plugin.api_version = exec.text_of("apiVersion");
    PluginCommand& command = plugin.command;
    command.program = exec.text_of("command");
    if (command.program.empty() || plugin.api_version.empty()) {
      fail("exec needs a command and an apiVersion");
    }
    if (command.program.find('/') != std::string::npos) {
      command.program = beside_kubeconfig(command.program);
    }
    command.arguments = texts_at(exec, "args");
    for (const Node& variable : child(exec, "env").items) {
      command.environment[text_at(variable, "name")] = variable.text_of("value");
    }
    command.environment["KUBERNETES_EXEC_INFO"] = fmt::format(
        R"({{"kind":"ExecCredential","apiVersion":{},"spec":{{{}"interactive":false}}}})",
        json_string(plugin.api_version),
        is_true(exec, "provideClusterInfo") ? cluster_info(cluster) : "");
  }

  std::string cluster_info(const Node& cluster) const {
    std::string info = R"("cluster":{"server":)" + json_string(cluster.text_of("server"));
    const auto add = [&info](const char* key, const std::string& text) {
      if (!text.empty()) info += fmt::format(R"(,"{}":{})", key, json_string(text));
    };
    add("tls-server-name", config_.tls_server_name);
    add("certificate-authority-data", encode_base64(config_.authority));
    add("proxy-url", config_.proxy_url);
    if (config_.skip_verification) info += R"(,"insecure-skip-tls-verify":true)";
    if (const Node* own = find_named(cluster, "extension", "client.authentication.k8s.io/exec")) {
      info += R"(,"config":)" + to_json(*own);
    }
    return info + "},";
  }

  const std::string& path_;
  const FileReader& read_;
  Kubeconfig config_;
  std::string problem_;
};

}  // namespace

Result<Kubeconfig> load_kubeconfig(const std::string& path, const FileReader& read) {
  const Result<std::string> text = read(path);
  if (!text) return text.failure();
  const Result<Node> root = parse_yaml(*text, path);
  if (!root) return root.failure();
  return Loader{path, read}.load(*root);
}

bool is_valid_token(std::string_view token) {
  return std::all_of(token.begin(), token.end(), absl::ascii_isgraph);
}

}  // namespace pulld::watch
