#include "support/pulld.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>
#include <stdexcept>

#include "support/net.hpp"

namespace pulld::test {

Pulld::Pulld(PulldOptions options)
    : options_{std::move(options)}, metrics_port_{free_port()}, client_{socket()} {
  if (options_.runtime_socket.empty()) options_.runtime_socket = dir_ / "absent.sock";
  write_config(options_.config);
  start();
}

void Pulld::start() {
  Command command{.argv = {options_.program, "--config", config_file()},
                  .env = options_.env,
                  .log = log_file()};
  command.argv.insert(command.argv.end(), options_.flags.begin(), options_.flags.end());
  // The tests may themselves run as a systemd service, which pulld must not take for its own.
  for (const char* name : {"NOTIFY_SOCKET", "JOURNAL_STREAM", "STATE_DIRECTORY"}) {
    command.env.emplace(name, std::nullopt);
  }
  process_.emplace(command);
  wait_for("pulld's socket", [this] {
    if (!process().running()) throw std::runtime_error("pulld exited:\n" + tail(log_file()));
    return static_cast<bool>(connect_unix(socket()));
  });
}

int Pulld::stop(int signal_number) {
  if (successors_.empty()) return process().stop(signal_number);
  successors_.back().signal(signal_number);
  wait_for("pulld's end",
           [this] { return std::ranges::none_of(successors_, &Descendant::running); });
  successors_.clear();
  return process().wait();
}

Descendant& Pulld::hand_over() {
  const std::size_t before = log().size();
  successors_.empty() ? process().signal(SIGUSR2) : successors_.back().signal(SIGUSR2);
  std::string news;
  const auto serves = [&] {
    news = log().substr(before);
    return news.find(" socket=" + socket().string()) != std::string::npos;
  };
  if (!eventually(serves)) throw std::runtime_error("no new pulld serves:\n" + tail(log_file()));
  const std::string key = " pid=";
  return successors_.emplace_back(std::stoi(news.substr(news.rfind(key) + key.size())));
}

void Pulld::write_config(const std::string& config) {
  write_file(config_file(),
             fmt::format("apiVersion: pulld.config/v1\n"
                         "kind: PulldConfiguration\n"
                         "listenEndpoint: {}\n"
                         "containerRuntimeEndpoint: unix://{}\n"
                         "metricsBindAddress: 127.0.0.1:{}\n"
                         "{}\n",
                         endpoint(), options_.runtime_socket.string(), metrics_port_, config));
}

void Pulld::wait_for_log(const std::string& text) const {
  if (!eventually([&] { return log().find(text) != std::string::npos; })) {
    throw std::runtime_error("pulld never logged \"" + text + "\":\n" + tail(log_file()));
  }
}

std::string Pulld::metrics() const {
  HttpResponse response;
  wait_for("pulld's metrics", [&] {
    response = http_get(metrics_port_, "/metrics");
    return response.status == 200;
  });
  return response.body;
}

double Pulld::metric(const std::string& name, const std::string& labels) const {
  std::istringstream lines{metrics()};
  bool known = false;
  double sum = 0;
  for (std::string line; std::getline(lines, line);) {
    if (line.substr(0, line.find_first_of("{ ")) != name) continue;
    known = true;
    if (line.find(labels) != std::string::npos) sum += std::stod(line.substr(line.rfind(' ')));
  }
  if (!known) throw std::runtime_error("pulld has no metric " + name);
  return sum;
}

Command Pulld::ctl(const std::vector<std::string>& arguments) const {
  Command command{.argv = {built_program("pullctl"), "--endpoint", endpoint()}};
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  return command;
}

}  // namespace pulld::test
