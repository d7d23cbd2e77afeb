// Many pulls under every kind of abuse at once. scripts/soak sets PULLD_SOAK_PULLS for a long run.

#include <fmt/core.h>

#include <cstdlib>
#include <deque>
#include <list>
#include <random>
#include <thread>

#include "integration/rig.hpp"
#include "pulld/base/limits.hpp"
#include "pulld/base/text.hpp"
#include "support/catch.hpp"
#include "support/net.hpp"

namespace pulld::test {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t callers_at_once = 64;
constexpr int pulls_per_reload = 250;
constexpr int pulls_per_runtime_kill = 1'500;
// After this many pulls, pulld has filled everything that it remembers. Its table of layers fills
// last, since only about one pull in five downloads a new layer.
constexpr int pulls_to_warm_up = 100'000;
static_assert(pulls_to_warm_up >= 6 * limits::remembered_layers);

const std::vector<std::string> configs{
    "serializeImagePulls: auto\nregistryPullQPS: 0\n",
    "maxParallelImagePulls: 8\nregistryPullQPS: 2000\nslowPullThreshold: 20ms\n",
    "maxParallelImagePulls: 4\nregistryPullQPS: 0\npullOrder: Arrival\n",
    serial,
    unlimited + "pinnedImages: ['registry0.test/*']\n",
    "maxParallelImagePulls: broken\n",
};

// An image's name decides how its pull ends, so each caller can be held to the right answer.
Reply verdict(const std::string& image) {
  if (image.ends_with(":absent")) return failure(Code::not_found, image + ": not found");
  return pulled(image);
}

class Soak {
 public:
  Soak(Rig& rig, unsigned seed) : rig_{rig}, random_{seed} {}

  void submit_up_to(int total) {
    while (submitted_ < total) {
      if (callers_.size() < callers_at_once) {
        submit();
        disturb();
      } else {
        advance();
      }
    }
    while (!callers_.empty()) advance();
    slow_clients_.clear();
  }

  std::string report() const {
    return fmt::format(
        "{} pulls: {} got the runtime's answer, {} were cancelled, {} met their deadline\n"
        "{} reloads, {} runtime kills, {} clients vanished\n",
        submitted_, answered_, cancelled_, expired_, reloads_, kills_, vanished_);
  }

 private:
  struct Caller {
    Call call;
    std::string image;
    Instant since;
    bool has_deadline = false;
    bool cancelled = false;
  };

  int below(int bound) { return std::uniform_int_distribution{0, bound - 1}(random_); }
  bool one_in(int odds) { return below(odds) == 0; }

  // A few images are popular, so that callers merge; the others never repeat.
  PullRequest random_request() {
    const int number = one_in(3) ? below(10) : submitted_;
    const int pod_namespace = below(20);
    return {
        .image = fmt::format("registry{}.test/app{}:{}", number % 500, number,
                             number % 10 == 0 ? "absent" : "v1"),
        .pod_namespace = pod_namespace == 0 ? "kube-system" : fmt::format("ns{}", pod_namespace),
        .pod_name = fmt::format("pod{}", submitted_),
        .password = one_in(10) ? "SECRET" : ""};
  }

  void submit() {
    const PullRequest request = random_request();
    CallOptions options;
    if (one_in(10)) options.timeout = below(200) * 1ms;
    callers_.push_back({.call = rig_.pulld.client().pull(request, options),
                        .image = request.image,
                        .since = now(),
                        .has_deadline = options.timeout.has_value()});
    ++submitted_;
  }

  void disturb() {
    if (one_in(10)) {
      Caller& caller = *std::next(callers_.begin(), below(static_cast<int>(callers_.size())));
      caller.cancelled = true;
      caller.call.cancel();
    }
    if (one_in(10)) rig_.pulld.client().start(image_method("ListImages"), {}, {.timeout = 50ms});
    if (one_in(100)) add_slow_client();
    if (one_in(200)) vanish();
    if (submitted_ % pulls_per_reload == 0) {
      rig_.reload(configs.at(reloads_++ % configs.size()));
      rig_.runtime.forget_calls();
    }
    if (submitted_ % pulls_per_runtime_kill == 0) {
      rig_.runtime.stop();
      std::this_thread::sleep_for(below(200) * 1ms);
      rig_.runtime.start();
      ++kills_;
    }
  }

  // Begins a request, and neither ends it nor reads.
  void add_slow_client() {
    slow_clients_.push_back(one_in(2) ? connect_unix(rig_.pulld.socket())
                                      : connect_tcp(rig_.pulld.metrics_port()));
    send_all(slow_clients_.back(), "PRI * HTTP/2");
    if (slow_clients_.size() > 10) slow_clients_.pop_front();
  }

  // Hangs up with pulls outstanding. Once the last call has its answer, pulld has the others.
  void vanish() {
    CriClient client{rig_.pulld.socket()};
    for (int i = 0; i < 5; ++i) client.pull(random_request());
    client.call("/no.Such/Method");
    ++vanished_;
  }

  void advance() {
    for (const RuntimeCallPtr& pull : rig_.runtime.open_pulls()) {
      if (one_in(4)) {
        rig_.leases->download(*pull, mebibyte);
      } else if (one_in(300)) {
        pull->answer(failure(Code::unknown, "unexpected status: 503 Service Unavailable"));
      } else {
        pull->answer(verdict(pull->image()));
      }
    }
    if (std::erase_if(callers_, [&](const Caller& caller) { return settle(caller); }) == 0) {
      std::this_thread::sleep_for(200us);
    }
  }

  // Whether the caller has its answer. A wrong one, or none for too long, ends the test.
  bool settle(const Caller& caller) {
    if (!caller.call.done()) {
      if (now() - caller.since > patience) FAIL("no answer for " << caller.image);
      return false;
    }
    const Reply reply = caller.call.wait();
    if (reply == verdict(caller.image)) {
      ++answered_;
    } else if (caller.cancelled && reply.code == Code::cancelled) {
      ++cancelled_;
    } else if (caller.has_deadline && reply.code == Code::deadline_exceeded) {
      ++expired_;
    } else {
      FAIL("wrong answer for " << caller.image << ": " << reply);
    }
    return true;
  }

  Rig& rig_;
  std::mt19937 random_;
  std::list<Caller> callers_;
  std::deque<Descriptor> slow_clients_;
  int submitted_ = 0;
  int answered_ = 0;
  int cancelled_ = 0;
  int expired_ = 0;
  int reloads_ = 0;
  int kills_ = 0;
  int vanished_ = 0;
};

void check_no_slot_is_lost(Rig& rig) {
  rig.reload("maxParallelImagePulls: 3\nregistryPullQPS: 0\nslowPullThreshold: 1h");
  const std::vector<Call> calls{rig.pull("one"), rig.pull("two"), rig.pull("three")};
  CHECK(eventually([&] { return rig.runtime.open_pulls().size() == calls.size(); }));
  rig.runtime.let_pulls_succeed();
  for (const Call& call : calls) CHECK(call.wait().ok());
}

// pulld keeps the leases of abandoned pulls for a while. It has to know of each one that exists.
void check_no_lease_is_lost(Rig& rig) {
  CHECK(eventually([&] {
    return rig.pulld.metric("pulld_leases") == static_cast<double>(rig.leases->ids().size());
  }));
  CHECK(rig.leases->ids().size() <= limits::idle_leases);
}

TEST_CASE("a soak leaves no caller unanswered and leaks nothing", "[soak]") {
  const char* wanted = std::getenv("PULLD_SOAK_PULLS");
  const int total = wanted == nullptr ? 2'000 : std::stoi(wanted);
  const unsigned seed = Catch::rngSeed();
  CAPTURE(seed);
  Rig rig{configs.front(), {}, Rig::Runtime::with_leases};
  const auto usage = [&] { return usage_of(rig.pulld.process().pid()); };
  REQUIRE(rig.pulld.client().image_status("app").ok());
  const Usage fresh = usage();

  Soak soak{rig, seed};
  soak.submit_up_to(std::min(total, pulls_to_warm_up));
  const Usage warm = usage();
  soak.submit_up_to(total);

  rig.await_callers(0);
  CHECK(rig.pulld.metric("pulld_pulls") == 0);
  CHECK(eventually([&] { return rig.runtime.open_pulls().empty(); }));
  check_no_slot_is_lost(rig);
  check_no_lease_is_lost(rig);
  CHECK(eventually([&] { return usage().descriptors <= fresh.descriptors; }));
  CHECK(rig.pulld.log().find("SECRET") == std::string::npos);

  if (wanted == nullptr) return;
  const Usage last = usage();
  fmt::print("{}descriptors: {} at the start, {} at the end\n", soak.report(), fresh.descriptors,
             last.descriptors);
  fmt::print("resident: {} at the start, {} after {} pulls, {} at the end\n",
             format_bytes(fresh.resident), format_bytes(warm.resident),
             std::min(total, pulls_to_warm_up), format_bytes(last.resident));
  CHECK(last.resident <= warm.resident * 11 / 10);
  fmt::print("waiting for the {} leases of abandoned pulls to expire\n", rig.leases->ids().size());
  CHECK(eventually([&] { return rig.leases->ids().empty(); }, limits::idle_lease_time + patience));
}

}  // namespace
}  // namespace pulld::test
