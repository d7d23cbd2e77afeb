#include "support/cluster/control_plane.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "support/node/isolate.hpp"
#include "support/node/node.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;

// The network namespace is private, so the usual ports are free.
constexpr auto etcd_url = "http://127.0.0.1:2379";
constexpr auto admin_token = "admin-token";

constexpr auto kubeconfig_template = R"(apiVersion: v1
kind: Config
current-context: test
contexts:
- name: test
  context:
    cluster: test
    user: test
clusters:
- name: test
  cluster:
    server: https://127.0.0.1:{port}
    certificate-authority-data: {authority}
users:
- name: test
  user:
    {user}
)";

constexpr auto audit_policy = R"(apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
- level: Metadata
  userGroups: ["system:nodes"]
)";

}  // namespace

bool have_cluster(const std::string& purpose) {
  return have_node(purpose,
                   {"kubelet", "runc", "busybox", "etcd", "kube-apiserver", "kubectl", "openssl"});
}

ControlPlane::ControlPlane(ServiceAccounts service_accounts) : service_accounts_{service_accounts} {
  if (!isolated()) throw std::logic_error("a ControlPlane needs private namespaces: see isolate()");
  const Command etcd{
      .argv = {"etcd", "--data-dir", dir_ / "etcd", "--listen-client-urls", etcd_url,
               "--advertise-client-urls", etcd_url, "--listen-peer-urls", "http://127.0.0.1:2380",
               "--heartbeat-interval=20", "--election-timeout=100"},
      .log = dir_ / "etcd.log"};
  etcd_.emplace(etcd);

  self_sign("server", "/CN=kube-apiserver");
  rotate_node_certificate();
  write_file(dir_ / "tokens.csv", fmt::format("{},admin,admin,system:masters\n", admin_token));
  write_file(dir_ / "audit.yaml", audit_policy);
  write_kubeconfig(admin_kubeconfig(), fmt::format("token: {}", admin_token));
  write_kubeconfig(node_kubeconfig(), fmt::format("client-certificate: {0}\n    client-key: {0}",
                                                  (dir_ / "kubelet-current.pem").string()));

  // The API server waits a second before it tries etcd again.
  wait_until_up(*etcd_, etcd.log, [] { return http_get(2379, "/health").status == 200; });
  start_api_server();
}

ControlPlane::~ControlPlane() {
  for (const char* log : {"etcd.log", "kube-apiserver.log", "audit.log", "controllers.log"}) {
    keep_log(dir_ / log);
  }
}

void ControlPlane::start_api_server() {
  const Command command{
      .argv = {"kube-apiserver", "--etcd-servers", etcd_url, "--bind-address=127.0.0.1",
               fmt::format("--secure-port={}", port), "--advertise-address=127.0.0.1",
               "--endpoint-reconciler-type=none", "--service-cluster-ip-range=127.0.0.0/24",
               "--tls-cert-file", dir_ / "server.crt", "--tls-private-key-file",
               dir_ / "server.key", "--client-ca-file",
               dir_ / fmt::format("kubelet-{}.crt", node_certificates_), "--token-auth-file",
               dir_ / "tokens.csv", "--authorization-mode=Node,RBAC", "--allow-privileged",
               "--enable-admission-plugins=NodeRestriction",
               // No controller takes a new node's taint away.
               "--disable-admission-plugins",
               service_accounts_ == ServiceAccounts::on ? "TaintNodesByCondition"
                                                        : "TaintNodesByCondition,ServiceAccount",
               "--service-account-issuer=test", "--service-account-key-file", dir_ / "server.crt",
               "--service-account-signing-key-file", dir_ / "server.key", "--audit-policy-file",
               dir_ / "audit.yaml", "--audit-log-path", dir_ / "audit.log"},
      .log = dir_ / "kube-apiserver.log"};
  api_server_.emplace(command);
  wait_until_up(*api_server_, command.log, [this] {
    return ask({.target = "/api/v1/namespaces/default"}).status == 200 &&
           ask({.target = "/readyz"}).status == 200;
  });
}

void ControlPlane::start_controllers(const std::string& names) {
  controllers_.emplace(Command{
      .argv = {"kube-controller-manager", "--kubeconfig", admin_kubeconfig(), "--controllers",
               names, "--root-ca-file", authority(), "--leader-elect=false", "--secure-port=0"},
      .log = dir_ / "controllers.log"});
}

void ControlPlane::start_scheduler() {
  scheduler_.emplace(Command{.argv = {"kube-scheduler", "--kubeconfig", admin_kubeconfig(),
                                      "--leader-elect=false", "--secure-port=0"},
                             .log = dir_ / "controllers.log"});
}

void ControlPlane::rotate_node_certificate() {
  const std::string name = fmt::format("kubelet-{}", ++node_certificates_);
  self_sign(name, "/O=system:nodes/CN=system:node:" + node_name);
  const Path both = dir_ / (name + ".pem");
  write_file(both, read_file(dir_ / (name + ".crt")) + read_file(dir_ / (name + ".key")));
  fs::create_symlink(both, dir_ / "kubelet-next.pem");
  fs::rename(dir_ / "kubelet-next.pem", dir_ / "kubelet-current.pem");
}

HttpResponse ControlPlane::ask(const HttpsRequest& request) const {
  return api_server_ ? https_exchange(port, admin_token, request) : HttpResponse{};
}

std::string ControlPlane::kubectl(const std::vector<std::string>& arguments) const {
  std::vector<std::string> argv{"kubectl", "--kubeconfig", admin_kubeconfig(), "--cache-dir",
                                dir_ / "kubectl"};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  return must_run(argv);
}

// Each certificate is its own authority, so that the API server can trust one and not another.
void ControlPlane::self_sign(const std::string& name, const std::string& subject) const {
  must_run({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
            "-noenc", "-subj", subject, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout",
            dir_ / (name + ".key"), "-out", dir_ / (name + ".crt")});
}

void ControlPlane::write_kubeconfig(const Path& file, const std::string& user) const {
  write_file(file, fmt::format(fmt::runtime(kubeconfig_template), fmt::arg("port", port),
                               fmt::arg("authority", base64(read_file(dir_ / "server.crt"))),
                               fmt::arg("user", user)));
}

}  // namespace pulld::test
