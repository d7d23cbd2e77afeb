#include "watch/api/kubeconfig.hpp"

#include <fmt/core.h>

#include "support/catch.hpp"
#include "watch/api/exec_credential.hpp"

namespace pulld::watch {
namespace {

using test::contains;

// Any file but the kubeconfig holds its own path, unless that says "absent".
Result<Kubeconfig> load(const std::string& user, const std::string& cluster = "server: api") {
  const std::string text = fmt::format(R"(
current-context: here
contexts:
- {{name: there, context: {{cluster: other, user: other}}}}
- {{name: here, context: {{cluster: c, user: u}}}}
clusters: [{{name: other, cluster: {{server: other}}}}, {{name: c, cluster: {{{}}}}}]
users: [{{name: other, user: {{token: other}}}}, {{name: u, user: {{{}}}}}])",
                                       cluster, user);
  return load_kubeconfig("/etc/k/conf", [&text](const std::string& path) -> Result<std::string> {
    if (path.ends_with("absent")) return Failure{"cannot read " + path};
    return path == "/etc/k/conf" ? text : path + '\n';
  });
}

TEST_CASE("a kubeconfig's paths are relative to it, and data beats a path") {
  const auto config = load("client-certificate: pki/c.crt, client-key: /k.key",
                           "server: 'https://api:6443', tls-server-name: kubernetes, "
                           "certificate-authority: absent, certificate-authority-data: Y2E=");
  CHECK(config->server.authority() == "api:6443");
  CHECK(config->tls_server_name == "kubernetes");
  CHECK(config->authority == "ca");
  CHECK(config->identity.certificate == "/etc/k/pki/c.crt\n");
  CHECK(config->identity.key == "/k.key\n");
  CHECK_FALSE(config->skip_verification);
}

TEST_CASE("a token file beats a token, which beats an exec plugin") {
  CHECK(load("token: a, tokenFile: t")->identity.token == "/etc/k/t");
  const auto config = load("token: a, exec: {command: aws, apiVersion: v1}");
  CHECK(config->identity.token == "a");
  CHECK_FALSE(config->exec);
}

TEST_CASE("no credentials go to a server without TLS") {
  CHECK(load("token: a", "server: 'http://api'")->identity.token.empty());
}

TEST_CASE("an exec plugin gets its arguments, its variables and the cluster") {
  CHECK(load("exec: {command: aws, apiVersion: v1}")->exec->command.program == "aws");
  const auto config = load(
      "exec: {command: bin/auth, apiVersion: v1, args: [a, 2], env: [{name: A, value: b}], "
      "provideClusterInfo: true}",
      "server: api, certificate-authority-data: Y2E=, "
      "extensions: [{name: client.authentication.k8s.io/exec, extension: {n: 1, s: '1'}}]");
  const PluginCommand& command = config->exec->command;
  CHECK(command.program == "/etc/k/bin/auth");
  CHECK(command.arguments == std::vector<std::string>{"a", "2"});
  CHECK(command.environment.at("A") == "b");
  CHECK(command.environment.at("KUBERNETES_EXEC_INFO") ==
        R"({"kind":"ExecCredential","apiVersion":"v1","spec":{"cluster":{"server":"api",)"
        R"("certificate-authority-data":"Y2E=","config":{"n":1,"s":"1"}},"interactive":false}})");
}

TEST_CASE("what is wrong with a kubeconfig is named") {
  CHECK(load("client-certificate: absent, client-key: absent").problem() ==
        "/etc/k/conf: client-certificate: cannot read /etc/k/absent");
  CHECK_THAT(load("client-certificate: c").problem(), contains("client-key is missing"));
  CHECK_THAT(load("client-key-data: '*'").problem(), contains("not base64"));
  CHECK_THAT(load(R"(token: "a\r\nHost: b")").problem(), contains("control character"));
  CHECK_THAT(load("auth-provider: {name: gcp}").problem(), contains("not supported"));
  CHECK_THAT(load("exec: {command: a}").problem(), contains("apiVersion"));
  CHECK_THAT(load("", "server: 'ftp://a'").problem(), contains("not an https or http URL"));
}

TEST_CASE("a context whose user is missing is not taken for an anonymous one") {
  const auto read = [](const std::string& /*path*/) -> Result<std::string> {
    return std::string{R"(
current-context: here
contexts: [{name: here, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: api}}])"};
  };
  CHECK(load_kubeconfig("conf", read).problem() == "conf lacks the user of its current context");
}

Result<ExecCredential> credential(const std::string& status, std::string_view version = "v1") {
  return parse_exec_credential(
      R"({"kind":"ExecCredential","apiVersion":"v1","status":{)" + status + "}}", version);
}

TEST_CASE("an exec plugin's credential is a token or a certificate, and may expire") {
  const auto token = credential(R"("token":"t","expirationTimestamp":"1970-01-01T01:01:00+01:00")");
  CHECK(token->identity.token == "t");
  CHECK(token->expiry == WallTime{std::chrono::minutes{1}});
  CHECK(credential(R"("clientCertificateData":"c","clientKeyData":"k")")->expiry ==
        WallTime::max());

  CHECK_FALSE(credential(R"("token":"t")", "v1beta1"));
  CHECK_FALSE(credential(""));
  CHECK_FALSE(credential(R"("token":"t\n")"));
  CHECK_FALSE(credential(R"("token":"t","clientKeyData":"k")"));
  CHECK_FALSE(credential(R"("token":"t","expirationTimestamp":"soon")"));
}

}  // namespace
}  // namespace pulld::watch
