#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>

#include "rig.hpp"
#include "support/catch.hpp"
#include "watch/document.hpp"

namespace pulld::test {
namespace {

const std::string exec_user = "exec: {command: ./plugin, apiVersion: v1}";

// Its token is "token" and the number of its run.
std::string token_plugin(const std::string& expiry) {
  return R"(echo >>runs; echo '{"kind":"ExecCredential","apiVersion":"v1","status":{"token":"token')"
         R"($(wc -l <runs)'","expirationTimestamp":")" +
         expiry + R"("}}')";
}

TEST_CASE_METHOD(WatchRig, "it waits for a node to join, and follows a rotated certificate") {
  const auto rotate = [this](const std::string& node) {
    const Certificate own{"system:node:" + node, &api.authority()};
    write_file(dir / "etc" / node, own.pem() + own.key_pem());
    std::filesystem::create_symlink(node, dir / "etc/link");
    std::filesystem::rename(dir / "etc/link", dir / "etc/current.pem");
  };
  std::filesystem::remove(dir / "etc/kubeconfig");
  start({});
  CHECK_THAT(pulld->next_text(), contains("etc/kubeconfig: No such file"));
  write_kubeconfig("client-certificate: current.pem, client-key: current.pem");
  CHECK_THAT(pulld->next_text(), contains("current.pem: No such file"));

  rotate("first");
  const Exchange list = api.next();
  CHECK(list.client == "system:node:first");
  CHECK_THAT(list.line, contains("spec.nodeName%3Dfirst&"));
  rotate("second");
  list.reply(401);
  CHECK(api.next().client == "system:node:second");
}

TEST_CASE_METHOD(WatchRig, "without a node's certificate, the node is named after the host") {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  start({});
  CHECK_THAT(api.next().line, contains("%3D" + absl::AsciiStrToLower(host.data()) + '&'));
}

TEST_CASE_METHOD(WatchRig, "a token file is read for each connection") {
  write_file(dir / "etc/token", "one\n");
  write_kubeconfig("tokenFile: token");
  start();
  const Exchange first = api.next();
  CHECK(first.headers.at("authorization") == "Bearer one");
  write_file(dir / "etc/token", "two\n");
  first.hang_up();
  CHECK(api.next().headers.at("authorization") == "Bearer two");
}

TEST_CASE_METHOD(WatchRig, "an exec plugin's token is kept until it is refused") {
  write_script("etc/plugin", token_plugin("2200-01-01T00:00:00Z"));
  write_kubeconfig(exec_user);
  start();
  api.next().hang_up();
  const Exchange second = api.next();
  CHECK(second.headers.at("authorization") == "Bearer token1");
  second.reply(401);
  const Exchange third = api.next();
  CHECK(third.headers.at("authorization") == "Bearer token2");
  third.reply(401, R"({"message":"token2 is not known"})");
  CHECK_THAT(pulld->await("401"), contains("is not known") && !contains("token2"));
}

TEST_CASE_METHOD(WatchRig, "an exec plugin's token is not used after it expires") {
  write_script("etc/plugin", token_plugin("2000-01-01T00:00:00Z"));
  write_kubeconfig(exec_user);
  start();
  CHECK(answer_list({}).headers.at("authorization") == "Bearer token2");
}

TEST_CASE_METHOD(WatchRig, "an exec plugin may fail, and may give a certificate") {
  write_script("etc/plugin", "cat answer");
  write_kubeconfig(exec_user);
  start({});
  CHECK_THAT(pulld->await("problem"), contains("plugin exited with status 1"));
  const Certificate own{"system:node:issued", &api.authority()};
  write_file(dir / "answer",
             fmt::format(R"({{"kind":"ExecCredential","apiVersion":"v1","status":{{)"
                         R"("clientCertificateData":{},"clientKeyData":{}}}}})",
                         watch::json_string(own.pem()), watch::json_string(own.key_pem())));
  const Exchange list = api.next();
  CHECK(list.client == "system:node:issued");
  CHECK_THAT(list.line, contains("%3Dissued&"));
}

TEST_CASE_METHOD(WatchRig, "a server with the wrong name or authority gets no request") {
  const std::string server = fmt::format("server: 'https://127.0.0.1:{}'", api.port());
  const std::string cause = GENERATE("hostname mismatch", "IP address mismatch", "is not trusted");
  CAPTURE(cause);
  if (cause == "hostname mismatch") {
    write_kubeconfig("token: t", server + ", tls-server-name: other.invalid");
  } else if (cause == "IP address mismatch") {
    write_kubeconfig("token: t", server + ", tls-server-name: 127.0.0.2");
  } else {
    write_file(dir / "etc/ca.crt", Certificate{"another"}.pem());
  }
  start();
  wait_for("the refusal", [&] {
    REQUIRE_FALSE(api.poll().has_value());
    return log().find(cause) != std::string::npos;
  });
  write_file(dir / "etc/ca.crt", api.authority().pem());
  write_kubeconfig("token: right", server + ", tls-server-name: api.invalid");
  CHECK(api.next().headers.at("authorization") == "Bearer right");
}

TEST_CASE_METHOD(WatchRig, "it goes through the kubeconfig's proxy, or the environment's") {
  const std::string scheme = GENERATE("http", "https");
  const std::string proxy = fmt::format("{}://u:p@127.0.0.1:{}", scheme, api.port());
  const std::string server = "server: 'https://api.invalid:6443/prefix'";
  const bool in_kubeconfig = GENERATE(true, false);
  if (in_kubeconfig) {
    write_kubeconfig("token: t", server + ", proxy-url: '" + proxy + "'");
    start();
  } else {
    write_kubeconfig("token: t", server);
    start({}, {{"HTTPS_PROXY", proxy}});
  }
  CHECK_THAT(answer_list({}).line, contains("GET /prefix/api/v1/pods?"));
  const Exchange& tunnel = api.tunnels().at(0);
  CHECK(tunnel.line == "CONNECT api.invalid:6443");
  CHECK(tunnel.headers.at("proxy-authorization") == "Basic dTpw");
  CHECK_FALSE(tunnel.headers.contains("authorization"));
}

}  // namespace
}  // namespace pulld::test
