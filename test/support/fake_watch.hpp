#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace pulld::test {

// Plays pulld-watch. It answers each query for logins at once, and keeps pulld's reports.
class FakeWatch {
 public:
  struct Pod {
    std::string name;
    std::vector<std::string> images;
    std::string pod_namespace = "default";
    int priority = 0;
    bool always = false;
  };
  struct Login {
    std::string username;
    std::string password;
    bool from_pod_secret = false;
  };
  enum class Reason { waiting, progress, stalled, retrying, over };
  struct Report {
    std::string pod_name;
    Reason reason = Reason::waiting;
    std::string message;
  };

  // Those from a pod's secret are given only to a query that names a pod.
  explicit FakeWatch(const Path& socket, std::vector<Login> logins = {});
  FakeWatch(const FakeWatch&) = delete;
  FakeWatch& operator=(const FakeWatch&) = delete;
  ~FakeWatch();

  // A pod's UID is the one that CriClient gives it.
  void tell(const Pod& pod);
  void tell_gone(const std::string& name, const std::string& pod_namespace = "default");
  void tell_listed();
  // Later answers to queries have it.
  void set_login_problem(const std::string& problem);
  void send(const std::string& from_watch);

  [[nodiscard]] std::vector<Report> reports() const;
  [[nodiscard]] std::size_t queries() const;
  [[nodiscard]] bool is_over() const;

 private:
  struct Stream;
  std::unique_ptr<Stream> stream_;
};

}  // namespace pulld::test
