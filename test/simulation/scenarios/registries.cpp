#include "simulation/scenarios/named.hpp"

namespace pulld::simulation {
namespace {

// One pod with one image, on a link of 20 MB/s.
Image& one_pull(Scenario& scenario, double megabytes, Fault fault = Fault::none, int layers = 2) {
  scenario.link_rate = 20e6;
  scenario.add(0, megabytes, fault, layers);
  return scenario.images.back();
}

void add_container(Scenario& scenario, double megabytes) {
  scenario.add_image(megabytes);
  scenario.pods.back().images.push_back(scenario.images.size() - 1);
}

// On a serial node, a small image is asked for once 40 MB of a large one have come.
void overtaken(Scenario& scenario, double megabytes) {
  scenario.policy = fixed_policy(1);
  one_pull(scenario, megabytes);
  scenario.add(2.2, 4);
}

void slow_manifest(Scenario& scenario) {
  one_pull(scenario, 10);
  scenario.registries[0].manifest_delay = 24;
}

void filling_cache(Scenario& scenario) {
  one_pull(scenario, 10, Fault::fills).delay = 210;
}

void dead_mirror(Scenario& scenario) {
  one_pull(scenario, 10);
  scenario.registries[0].dead_mirror = 30;
}

void refused_range(Scenario& scenario) {
  overtaken(scenario, 200);
  scenario.registries[0] = {.range = Range::refused, .range_status = 400};
}

void hiccup(Scenario& scenario) {
  Image& image = one_pull(scenario, 50, Fault::hiccup, 1);
  image.after = 40e6;
  image.delay = 6;
  scenario.link_rate = 4e6;
  scenario.registries[0].range = Range::ignored;
}

void cutting_cache(Scenario& scenario) {
  one_pull(scenario, 30, Fault::cuts, 1).after = 10e6;
  scenario.pods[0].tries = 3;
}

void outage(Scenario& scenario) {
  one_pull(scenario, 1);
  for (int i = 0; i < 3; ++i) add_container(scenario, 1);
  scenario.registries[0].rejection = {.status = 503};
}

void throttled_sidecar(Scenario& scenario) {
  one_pull(scenario, 1).rejection = {.status = 429};
  add_container(scenario, 10);
}

void lasting_429(Scenario& scenario) {
  one_pull(scenario, 1);
  scenario.pods[0].tries = 3;
  scenario.registries[0].rejection = {.status = 429};
}

void joining_a_failing_pull(Scenario& scenario) {
  one_pull(scenario, 1);
  for (int i = 1; i < 60; ++i) scenario.add_pod(i);
  scenario.registries[0].rejection = {.status = 503};
}

void expiring_credentials(Scenario& scenario) {
  overtaken(scenario, 160);
  scenario.pods[0].tries = 2;
  scenario.registries[0] = {.wants_token = true, .credentials_expire_at = 2.1};
}

void missing_image(Scenario& scenario) {
  one_pull(scenario, 1, Fault::missing);
  scenario.registries[0] = {.empty_mirror = true, .wants_token = true};
}

void wrong_password(Scenario& scenario) {
  one_pull(scenario, 1).rejection = {.stage = Stage::token, .status = 401};
  scenario.registries[0] = {.empty_mirror = true, .wants_token = true};
}

void plain_pull(Scenario& scenario) {
  one_pull(scenario, 50);
}

void hidden_503(Scenario& scenario) {
  one_pull(scenario, 10).rejection = {.stage = Stage::layer, .status = 503, .period = {0, 2.3}};
  scenario.registries[0].empty_mirror = true;
}

void corrupt_once(Scenario& scenario) {
  one_pull(scenario, 20, Fault::corrupt_once);
}

void always_corrupt(Scenario& scenario) {
  one_pull(scenario, 20, Fault::corrupt);
  scenario.pods[0].tries = 3;
}

void expired_redirect(Scenario& scenario) {
  one_pull(scenario, 10).rejection = {.stage = Stage::layer, .status = 403, .times = 1};
}

void token_fails_once(Scenario& scenario) {
  one_pull(scenario, 10).rejection = {.stage = Stage::token, .status = 502, .times = 1};
  scenario.registries[0].wants_token = true;
}

void brief_503(Scenario& scenario) {
  one_pull(scenario, 10).rejection = {.status = 503, .period = {0, 3}};
}

void resets(Scenario& scenario) {
  one_pull(scenario, 30, Fault::resets, 1).after = 4e6;
}

void pushed_tag(Scenario& scenario) {
  one_pull(scenario, 100).moves_at = 1;
  scenario.add_pod(2);
}

void pushed_during_a_pause(Scenario& scenario) {
  overtaken(scenario, 200);
  scenario.images[0].moves_at = 2.1;
}

}  // namespace

std::vector<Named> registry_scenarios() {
  return {{"slow-manifest", slow_manifest},
          {"filling-cache", filling_cache},
          {"dead-mirror", dead_mirror},
          {"refused-range", refused_range},
          {"hiccup", hiccup},
          {"cutting-cache", cutting_cache},
          {"outage", outage},
          {"throttled-sidecar", throttled_sidecar},
          {"lasting-429", lasting_429},
          {"joining-a-failing-pull", joining_a_failing_pull},
          {"expiring-credentials", expiring_credentials},
          {"missing-image", missing_image},
          {"wrong-password", wrong_password},
          {"plain-pull", plain_pull},
          {"hidden-503", hidden_503},
          {"corrupt-once", corrupt_once},
          {"always-corrupt", always_corrupt},
          {"expired-redirect", expired_redirect},
          {"token-fails-once", token_fails_once},
          {"brief-503", brief_503},
          {"resets", resets},
          {"pushed-tag", pushed_tag},
          {"pushed-during-a-pause", pushed_during_a_pause}};
}

}  // namespace pulld::simulation
