// Nothing from a kubeconfig, its plugin or the proxy variables can break a request's head.
#include "fuzzer.hpp"
#include "watch/api/exec_credential.hpp"
#include "watch/api/proxy.hpp"
#include "watch/document.hpp"

using namespace pulld;

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto parts = fuzz::split(fuzz::as_text(data, size), '|');
  const std::string other{parts.second};
  const auto fits_head = [](const std::string& text) {
    return text.find_first_of(" \r\n") == text.npos;
  };
  if (const auto credential = watch::parse_exec_credential(other, "v1")) {
    assert(fits_head(credential->identity.token));
  }

  const auto config = watch::load_kubeconfig("kubeconfig", [&](const std::string& path) {
    return path == "kubeconfig" ? std::string{parts.first} : other;
  });
  if (!config) return 0;
  assert(fits_head(config->identity.token + config->server.authority() + config->server.path));
  if (config->exec) {
    const std::string& info = config->exec->command.environment.at("KUBERNETES_EXEC_INFO");
    assert(watch::parse_json(info).problem.find("not valid") == std::string::npos);
  }
  const auto proxy =
      watch::choose_proxy(config->server, config->proxy_url, {"proxy", other, other});
  if (proxy && *proxy) assert(fits_head((*proxy)->authority()));
  return 0;
}
