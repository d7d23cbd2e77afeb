#include "scheduler/order.hpp"

#include <map>

#include "scheduler/runtime_alone.hpp"
#include "stages.hpp"
#include "support/catch.hpp"

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

struct Ordered : Stages {
  Pull& paused(const std::string& image, const Layers& layers) {
    Pull& pull = start(image);
    show(pull, {}, layers);
    table.apply(Stop{&pull, PauseReason::preempted});
    return pull;
  }

  Pull& paused(const std::string& image, Bytes mebibytes) {
    return paused(image, {fetching(image, mebibytes * mebibyte)});
  }

  Names images() {
    Names names;
    for (const Ranked& entry : order()) names.push_back(entry.pull->image);
    return names;
  }

  void submit_many(const Request& tenant, int count) {
    for (int i = 0; i < count; ++i) submit(std::to_string(last_caller), tenant);
  }

  // Completes the first pulls, which are all of one size, and counts them by namespace.
  std::map<std::string, int> serve(int count) {
    std::map<std::string, int> served;
    for (int i = 0; i < count; ++i) {
      Pull& pull = *table.queue().rank(table.queue().shortlist()).at(0).pull;
      ++served[pull.shown.tenant.pod_namespace];
      table.apply(Start{&pull, Place::slot});
      table.record({.pull = &pull, .downloaded = 20 * mebibyte});
      calls.attempt_ended(pull, {});
    }
    return served;
  }
};

TEST_CASE_METHOD(Ordered, "the shortest pull goes first, or the oldest if pullOrder says so") {
  paused("large", 300);
  paused("small", 100);
  paused("medium", 200);
  CHECK(images() == Names{"small", "medium", "large"});
  context.policy.order = PullOrder::arrival;
  CHECK(images() == Names{"large", "small", "medium"});
}

TEST_CASE_METHOD(Ordered, "pulls of about one size keep their order of arrival") {
  const Pull& first = downloading("first", gibibyte + 100);
  downloading("second", gibibyte);
  CHECK(order().at(0).pull == &first);
}

TEST_CASE_METHOD(Ordered, "a pull's size is divided among the pods that wait for it") {
  paused("small", 100);
  paused("popular", 300);
  for (int pod = 0; pod < 3; ++pod) submit("popular");
  CHECK(images() == Names{"popular", "small"});
}

TEST_CASE_METHOD(Ordered, "a shared layer's size is divided among its pulls") {
  paused("alone", 200);
  for (const char* image : {"a", "b"}) paused(image, {fetching("base", 300 * mebibyte)});
  CHECK(images() == Names{"a", "b", "alone"});
}

TEST_CASE_METHOD(Ordered, "a pull of unknown size is tried before a long one, not a short one") {
  paused("long", 10'000);
  submit("unknown");
  paused("short", 1);
  CHECK(images() == Names{"short", "unknown", "long"});
}

TEST_CASE_METHOD(Ordered, "a pull that stays stuck goes last, however short it is") {
  Pull& stuck = paused("stuck", 1);
  paused("large", 300);
  stuck.verdict = {.health = Health::stalled, .stalled_itself = true};
  table.refresh(stuck);
  CHECK(images() == Names{"large", "stuck"});
}

TEST_CASE_METHOD(Ordered, "after a stall the newest untried pull goes first, for a while") {
  Pull& running = start("running");
  for (const char* image : {"old", "new"}) submit(image);
  table.record(running, {.health = Health::stalled, .stalled_itself = true});
  CHECK(images() == Names{"new", "old", "running"});
  context.now += tuning.stall_memory;
  CHECK(images() == Names{"old", "new", "running"});
}

TEST_CASE_METHOD(Ordered, "no pull is overtaken long after the runtime alone would be done") {
  const Pull& large = paused("large", 1000);
  measure_link();
  // It needs 100 s. After 50 it can still meet its deadline, but only by going first.
  const double held_for = GENERATE(0, 50, 1000);
  CAPTURE(held_for);
  large.standing.tickets.at(0).flow->baseline.advance(held_for);
  paused("smaller", 900);
  CHECK(images().front() == (held_for > 0 ? "large" : "smaller"));
}

TEST_CASE_METHOD(Ordered, "namespaces share equally, however many pulls each has") {
  submit_many({.pod_namespace = "greedy"}, 100);
  submit_many({.pod_namespace = "modest"}, 20);
  CHECK(serve(30)["modest"] == Approx(15).margin(2));
}

TEST_CASE_METHOD(Ordered, "a namespace owes nothing for the time in which no other waited") {
  submit_many({.pod_namespace = "early"}, 100);
  serve(50);
  submit_many({.pod_namespace = "late"}, 50);
  CHECK(serve(30)["early"] == Approx(15).margin(4));
}

TEST_CASE_METHOD(Ordered, "a lower priority gets a small share, and does not starve") {
  submit_many({.pod_namespace = "low", .priority = Priority::background}, 20);
  submit_many({.pod_namespace = "high"}, 100);
  const int low = serve(100)["low"];
  CHECK(low > 0);
  CHECK(low == Approx(100 / (1 + tuning.priority_weight)).margin(2));
}

TEST_CASE_METHOD(Ordered, "a running pull's head start holds against a new equal, not a superior") {
  downloading("running", 20 * mebibyte);
  const Priority priority = GENERATE(Priority::normal, Priority::critical);
  submit("new", {.pod_namespace = "other", .priority = priority});
  CHECK(images().at(0) == (priority == Priority::critical ? "new" : "running"));
}

TEST_CASE_METHOD(Ordered, "the shortlist stays short, and a limited registry hides no other") {
  context.policy.registries["limited"] = {.max_parallel = 1};
  submit_many({.registry = "limited"}, 200);
  Pull* other = &submit("other");
  const std::vector<Pull*> shortlist = table.queue().shortlist();
  CHECK(shortlist.size() < 50);
  CHECK_THAT(shortlist, Catch::Matchers::VectorContains(other));
}

TEST_CASE("a tenant that leaves and comes back keeps its debt, while others wait") {
  Flows flows;
  const Tenant tenant{.pod_namespace = "busy"};
  const bool others_wait = GENERATE(true, false);
  if (others_wait) flows.join({.pod_namespace = "other"}, 1);
  Flow& flow = flows.join(tenant, 1);
  flows.charge(flow, 100, 1000);
  flows.leave(flow);
  CHECK(flows.join(tenant, 1).used == Approx(others_wait ? 100 : 0));
}

TEST_CASE("a tenant's debt to one that has no pull in line is bounded") {
  Flows flows;
  flows.join({.pod_namespace = "content"}, 1);
  Flow& busy = flows.join({.pod_namespace = "busy"}, 1);
  flows.charge(busy, 1000, 10);
  CHECK(busy.used - flows.join({.pod_namespace = "new"}, 1).used == Approx(10));
}

TEST_CASE("virtual time runs by the service that each unit of weight gets") {
  VirtualClock clock;
  clock.change(0, 1);
  clock.change(0, 3);
  clock.change(10, -3);
  clock.advance(20);
  CHECK(clock.now() == Approx(5));
  // The second member's end falls within this service.
  clock.advance(30);
  CHECK(clock.now() == Approx(20));
}

TEST_CASE_METHOD(Ordered,
                 "the baseline shares the link among a tenant's pulls, unless one leaves") {
  const Pull& pull = paused("a", 1000);
  Pull& other = paused("other", 1000);
  measure_link();
  const Baseline& baseline = pull.standing.tickets.at(0).flow->baseline;
  CHECK(baseline.time_left(estimates, pull, 0) == Approx(200).margin(2));
  calls.apply(End{&other, PullResult::cancelled});
  CHECK(baseline.time_left(estimates, pull, 0) == Approx(100).margin(2));
}

TEST_CASE("the runtime alone shares the link among streams") {
  alone::Workload workload{.link_rate = 10,
                           .streams_per_pull = 3,
                           .sources = {{100, 100}},
                           .layer_sizes = {100, 300},
                           .calls = {{.layers = {0}}, {.layers = {1}}}};
  const auto check_finishes = [&](const std::vector<double>& expected) {
    CHECK_THAT(alone::finish_times(workload), Catch::Matchers::Approx(expected));
  };
  SECTION("equally") {
    check_finishes({20, 40});
  }
  SECTION("from the time that each asks") {
    workload.calls[1].arrives_at = 3;
    workload.calls[1].setup = 2;
    check_finishes({15, 40});
  }
  SECTION("up to a cap on each") {
    workload.sources[0].stream_rate = 1;
    check_finishes({100, 300});
  }
  SECTION("and gives others what a slow registry leaves") {
    workload.sources.push_back({1, 1});
    workload.calls[0].source = 1;
    check_finishes({100, 300.0 / 9});
  }
  SECTION("that hold a permit") {
    workload.permits = 1;
    check_finishes({10, 40});
  }
  SECTION("for which a manifest waits too") {
    // The second call gets its manifest when the base is complete, and so keeps its place in line.
    workload.permits = 1;
    workload.layer_sizes = {100, 300, 50};
    workload.calls = {
        {.layers = {0}}, {.arrives_at = 1, .layers = {0, 1}}, {.arrives_at = 2, .layers = {2}}};
    check_finishes({10, 40, 45});
  }
  SECTION("and fetches a shared layer once") {
    workload.calls[1].layers = {0, 1};
    check_finishes({10, 40});
  }
}

}  // namespace
}  // namespace pulld::scheduler
