// deploy/prometheus, against a real Prometheus that scrapes a real pulld.

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "pulld/config/settings.hpp"
#include "pulld/config/yaml.hpp"
#include "support/catch.hpp"
#include "support/fake_runtime.hpp"
#include "support/needs.hpp"
#include "support/net.hpp"
#include "support/pulld.hpp"

namespace pulld::test {
namespace {

using nlohmann::json;
namespace yaml = config::yaml;

Path shipped(const std::string& name) {
  return source_dir() / "deploy/prometheus" / name;
}

yaml::Node shipped_yaml(const std::string& name) {
  return yaml::parse(read_file(shipped(name)), name).documents.at(0);
}

std::vector<yaml::Node> alert_rules() {
  return shipped_yaml("alerts.yaml").find("groups")->items.at(0).find("rules")->items;
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

// Of the panel with this title, or of all.
std::vector<std::string> dashboard_queries(const std::string& title = {}) {
  const json dashboard = json::parse(read_file(shipped("dashboard.json")));
  std::vector<std::string> queries;
  for (const json& panel : dashboard.at("panels")) {
    if (!title.empty() && panel.at("title") != title) continue;
    for (const json& target : panel.at("targets")) {
      std::string query = target.at("expr");
      for (const json& variable : dashboard.at("templating").at("list")) {
        query = replaced(query, "$" + variable.at("name").get<std::string>(),
                         variable.value("allValue", ""));
      }
      queries.push_back(replaced(replaced(query, "$__range", "5m"), "$__rate_interval", "5m"));
    }
  }
  return queries;
}

// Each `name{labels}` in a query.
std::set<std::string> selectors_of(const std::string& query) {
  std::set<std::string> selectors;
  for (auto brace = query.find('{'); brace != query.npos; brace = query.find('{', brace + 1)) {
    const auto begin = query.find_last_of(" (\n", brace) + 1;
    selectors.insert(query.substr(begin, query.find('}', brace) + 1 - begin));
  }
  return selectors;
}

// The shipped file, with a fixed node in place of Kubernetes discovery, which Debian's build lacks.
// Its relabelling has to turn the node's port into pulld's. A second node observes.
std::string scrape_config(int pulld_port, int observer_port) {
  const std::string discovery = "kubernetes_sd_configs:\n      - role: node";
  const std::string usual_port = fmt::format("$1:{}", config::Settings{}.metrics_address->port);
  const std::string text = read_file(shipped("prometheus.yaml"));
  REQUIRE_THAT(text, contains(discovery) && contains(usual_port));
  const std::string node = fmt::format(
      "static_configs: [{{targets: ['127.0.0.1:{}'], labels: "
      "{{__meta_kubernetes_node_label_node_kubernetes_io_instance_type: large}}}}]",
      free_port());
  const std::string observer = fmt::format(
      "  - {{job_name: observer, static_configs: [{{targets: ['127.0.0.1:{}'], "
      "labels: {{job: pulld, node_class: trial}}}}]}}\n",
      observer_port);
  return "global: {scrape_interval: 1s, evaluation_interval: 1s}\n" +
         replaced(replaced(text, discovery, node), usual_port, fmt::format("$1:{}", pulld_port)) +
         observer;
}

class Prometheus {
 public:
  explicit Prometheus(const std::string& config) : process_{command(config)} {
    wait_for("Prometheus", [this] { return http_get(port_, "/-/ready").status == 200; });
  }

  [[nodiscard]] Path config_file() const { return dir_ / "prometheus.yaml"; }

  [[nodiscard]] json api(const std::string& target) const {
    const HttpResponse response = http_get(port_, "/api/v1/" + target);
    if (response.status != 200) throw std::runtime_error{response.body};
    return json::parse(response.body).at("data");
  }

  [[nodiscard]] bool finds(const std::string& query) const {
    std::string escaped;
    for (const unsigned char c : query) escaped += fmt::format("%{:02X}", c);
    return !api("query?query=" + escaped).at("result").empty();
  }

 private:
  [[nodiscard]] Command command(const std::string& config) const {
    write_file(config_file(), config);
    write_file(dir_ / "alerts.yaml", read_file(shipped("alerts.yaml")));
    return {.argv = {"prometheus", "--config.file=prometheus.yaml", "--storage.tsdb.path=data",
                     fmt::format("--web.listen-address=127.0.0.1:{}", port_)},
            .directory = dir_.path(),
            .log = dir_ / "log"};
  }

  TempDir dir_;
  int port_ = free_port();
  Process process_;
};

// A pull that is throttled once and then succeeds.
void exercise(Pulld& pulld, FakeRuntime& runtime) {
  const std::string image = "registry.test/app:v1";
  const Call call = pulld.client().pull({.image = image});
  runtime.await_pull(image)->answer(failure(
      Code::unknown, "unexpected status code https://registry.test/: 429 Too Many Requests"));
  runtime.await_pull(image, 2)->succeed();
  REQUIRE(call.wait().ok());
  REQUIRE(pulld.client().image_status(image).ok());
}

void check_promtool(std::vector<std::string> arguments, const std::string& input = {}) {
  arguments.insert(arguments.begin(), "promtool");
  const Output output = run({.argv = arguments, .input = input});
  INFO(output.out << output.err);
  CHECK(output.status == 0);
}

TEST_CASE("the alert rules pass their tests") {
  if (!have({"promtool"}, "tests of the alert rules")) return left_out();
  check_promtool({"check", "rules", shipped("alerts.yaml")});
  check_promtool({"test", "rules", shipped("alerts_test.yaml")});
}

TEST_CASE("both scrape configs aim at pulld's port in the same way") {
  const yaml::Node plain = shipped_yaml("prometheus.yaml");
  const yaml::Node custom = shipped_yaml("scrapeconfig.yaml");
  const auto& rule = plain.find("scrape_configs")->items.at(0).find("relabel_configs")->items.at(0);
  const auto& twin = custom.find("spec")->find("relabelings")->items.at(0);
  CHECK(rule.text_of("regex") == twin.text_of("regex"));
  CHECK(rule.text_of("replacement") == twin.text_of("replacement"));
}

TEST_CASE("every alert has a runbook entry and a test") {
  for (const yaml::Node& rule : alert_rules()) {
    const std::string name{rule.text_of("alert")};
    CHECK_THAT(read_file(source_dir() / "docs/runbook.md"), contains("\n## " + name + "\n"));
    CHECK_THAT(read_file(shipped("alerts_test.yaml")), contains("alertname: " + name + "\n"));
  }
}

TEST_CASE("Prometheus scrapes pulld, and every query finds its series") {
  if (!have({"prometheus", "promtool"}, "a scrape by Prometheus")) return left_out();
  const TempDir dir;
  FakeRuntime runtime{dir / "runtime.sock"};
  Pulld pulld{{.runtime_socket = runtime.socket()}};
  Pulld observer{{.runtime_socket = runtime.socket(), .config = "observeOnly: true"}};
  const Prometheus prometheus{scrape_config(pulld.metrics_port(), observer.metrics_port())};
  wait_for("a scrape", [&] { return prometheus.finds("sum(up) == 2"); });
  exercise(pulld, runtime);
  const Call observed = observer.client().pull({.image = "other"});
  runtime.await_pull("other")->answer(failure(Code::not_found, "no such tag"));
  observed.wait();
  // Only a client that goes on asking counts as the kubelet.
  REQUIRE(prometheus.finds("pulld_kubelet_seen == 0"));
  runtime.always(image_method("ListImages"), {.code = Code::ok, .messages = {""}});
  REQUIRE(eventually([&] {
    for (Pulld* node : {&pulld, &observer}) {
      node->client().answers();
      node->client().list_images();
    }
    return prometheus.finds("sum(pulld_kubelet_seen) == 2");
  }));
  check_promtool({"check", "config", prometheus.config_file()});
  check_promtool({"check", "metrics"}, pulld.metrics());
  REQUIRE(eventually([&] {
    return prometheus.finds(R"(pulld_retries_total{cause="throttled"} == 1)") &&
           prometheus.finds("rate(pulld_download_duration_seconds_count[5m]) > 0");
  }));
  const auto failed_share = [&](const std::string& of) {
    return prometheus.finds("(" + dashboard_queries("Calls that failed").at(0) +
                            ") == on (node_class, mode) " + of);
  };
  CHECK(failed_share(R"(pulld_pod_wait_seconds_count{node_class="trial", mode="observe"})"));
  CHECK(failed_share(R"(0 * pulld_pod_wait_seconds_count{node_class="large", mode="schedule"})"));
  CHECK(prometheus.finds("count(" + dashboard_queries("Mean wait for an image").at(0) +
                         " > 0) == 2"));
  REQUIRE_FALSE(prometheus.finds(R"(pulld_pulls{state="misspelt"})"));

  std::vector<std::string> queries = dashboard_queries();
  REQUIRE_FALSE(queries.empty());
  for (const std::string& query : queries) {
    CAPTURE(query);
    CHECK(prometheus.finds(query));
  }
  for (const yaml::Node& rule : alert_rules()) {
    queries.emplace_back(rule.text_of("expr"));
    CAPTURE(queries.back());
    CHECK_FALSE(prometheus.finds(queries.back()));
  }
  // A quiet alert and a misspelt one look alike, so each selector must match by itself.
  for (const std::string& query : queries) {
    CAPTURE(query);
    CHECK_FALSE(selectors_of(query).empty());
    for (const std::string& selector : selectors_of(query)) CHECK(prometheus.finds(selector));
  }

  const auto raised = [&](const std::string& alert) {
    return eventually([&] { return prometheus.finds("ALERTS{alertname='" + alert + "'}"); });
  };
  pulld.write_config("maxSlowPulls: many\n");
  pulld.process().signal(SIGHUP);
  runtime.stop();
  CHECK(raised("PulldReloadFailed"));
  CHECK(raised("PulldRuntimeUnreachable"));
  pulld.stop();
  CHECK(raised("PulldDown"));
}

}  // namespace
}  // namespace pulld::test
