#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "support/node/catalogue.hpp"
#include "support/node/http_server.hpp"

namespace pulld::test {

// Rates are in bytes a second, and 0 is unlimited.
struct Link {
  Bytes rate = 0;  // Shared evenly by all responses.
  Bytes connection_rate = 0;
  Duration latency{};  // Before each response.
};

enum class Fault {
  none,
  stall,            // Every layer stops a third of the way in.
  stall_once,       // So does the first request for each layer; later ones work.
  reset_once,       // The first request for each layer is reset there.
  trickle,          // Layers come at 20 kB/s.
  mute,             // The manifest is never answered.
  slow_first_byte,  // Each request for a layer waits ImageSpec::delay, as at a cold cache.
  ignores_range,
  compresses,         // Whole layers are sent with a Content-Encoding.
  corrupt_once,       // One byte is wrong in the first response for each layer.
  too_many_requests,  // The manifest gets 429.
  unavailable,        // The manifest gets 503.
};

// The steps of a pull, any of which a registry may refuse.
enum class Step {
  token,
  manifest,
  layer,
  range,    // A request for a layer with a Range header.
  storage,  // A request for a layer where a redirect has led; see ImageSpec::redirects.
};

struct Refusal {
  int status = 0;
  std::optional<int> times;  // Empty is for good.
};

struct ImageSpec {
  std::string name;
  ImageContent content;
  Fault fault = Fault::none;
  Duration delay{};
  std::string login;         // "user:password"; empty is public.
  bool wants_token = false;  // The login buys a bearer token, in place of basic authentication.
  bool redirects = false;    // Layers are at another path, as in a blob store.
};

// An image of two layers that no other image has.
ImageSpec sized_image(const std::string& name, Bytes size, Fault fault = Fault::none);

// What one repository has been asked and has sent.
struct Traffic {
  int requests = 0;
  int resolves = 0;  // HEAD requests for the tag. Each PullImage begins with one.
  int refusals = 0;  // Answers of 400 or above.
  int layer_requests = 0;
  int range_requests = 0;
  Bytes layer_bytes = 0;
  int downloading = 0;  // Layer responses open now.
  int held = 0;         // Responses that a fault or a gate holds now.
};

// A read-only OCI registry on loopback, behind a simulated link. It speaks plain HTTP, and every
// image has the tag v1.
class Registry {
 public:
  explicit Registry(Link link = {});

  // Returns the image's reference. Adding a name again moves its tag.
  std::string add(const ImageSpec& spec);

  [[nodiscard]] std::string host() const;
  [[nodiscard]] std::string reference(const std::string& name) const;
  [[nodiscard]] BuiltImage image(const std::string& name) const;
  [[nodiscard]] Traffic traffic(const std::string& name) const;

  // These also act on responses that are under way.
  void set_fault(const std::string& name, Fault fault);
  void refuse(const std::string& name, Step step, Refusal refusal);
  // Tokens that the old login bought stay good.
  void set_login(const std::string& name, const std::string& login);
  // Replaces Link::rate.
  void limit_link(Bytes rate);
  // Caps the image's layers together; 0 lifts the cap. A capped pull is slow but healthy.
  void limit_rate(const std::string& name, Bytes rate);
  // Holds each layer once that share of it is sent. To the client it is a stall.
  void close_gate(const std::string& name, double share = 0);
  void open_gate(const std::string& name);

  // Zeroes the counters and arms the one-time faults again.
  void reset();

 private:
  // Spaces out the chunks of whoever shares it.
  struct Pacer {
    Instant free_at;
    Instant book(Bytes size, Bytes rate);
  };

  struct Repository {
    ImageSpec spec;
    BuiltImage image;
    Traffic traffic;
    std::set<const Blob*> requested;
    std::map<Step, Refusal> refusals;
    std::optional<double> gate;
    Bytes rate = 0;
    Pacer pacer;
  };

  class Exchange;

  mutable std::mutex mutex_;
  Link link_;
  Pacer pacer_;
  Catalogue catalogue_;
  std::map<std::string, Repository> repositories_;
  HttpServer server_;  // Last, so that its threads end first.
};

}  // namespace pulld::test
