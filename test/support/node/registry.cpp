#include "support/node/registry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "support/wait.hpp"

namespace pulld::test {
namespace {

using namespace std::chrono_literals;

constexpr Bytes trickle_rate = 20'000;
constexpr auto tag = "v1";

// "/v2/NAME/KIND/OBJECT", where the kind is manifests, blobs, storage or tokens.
struct Route {
  explicit Route(std::string_view path) {
    const auto pop = [&path] {
      const auto slash = path.rfind('/');
      std::string last{path.substr(slash + 1)};
      path = path.substr(0, slash);
      return last;
    };
    object = pop();
    kind = pop();
    if (path.starts_with("/v2/")) name = path.substr(4);
  }

  std::string name;
  std::string kind;
  std::string object;
};

// Of "bytes=N-", the only form that a runtime sends to resume.
Bytes range_start(std::string_view range) {
  Bytes start = 0;
  range.remove_prefix(range.find('=') + 1);
  std::from_chars(range.begin(), range.end(), start);
  return start;
}

}  // namespace

// One request and its response. It holds the registry's lock except while it sleeps or sends.
class Registry::Exchange {
 public:
  Exchange(Registry& registry, const HttpRequest& request, HttpPeer& peer)
      : registry_{registry}, request_{request}, peer_{peer}, lock_{registry.mutex_} {}

  bool answer() {
    if (!sleep(registry_.link_.latency)) return false;
    // CRI-O sends a password only if it is asked for one here.
    if (request_.path == "/v2/") {
      return peer_.send_head(401, 0, "WWW-Authenticate: Basic realm=\"test\"\r\n");
    }
    const Route route{request_.path};
    repository_ = &registry_.repositories_[route.name];
    ++traffic().requests;
    if (route.kind == "tokens") return send_token();
    if (route.kind != "storage" && !is_authorized()) return challenge();
    if (route.kind == "manifests") {
      if (route.object == tag && request_.method == "HEAD") ++traffic().resolves;
      if (!hold_while([this] { return fault() == Fault::mute; })) return false;
      if (fault() == Fault::too_many_requests) return refuse(429);
      if (fault() == Fault::unavailable) return refuse(503);
      if (const auto status = refusal_of(Step::manifest)) return refuse(*status);
    }
    const Blob* root = repository_->image.root;
    const Blob* blob = route.object == tag ? root : registry_.catalogue_.find(route.object);
    if (root == nullptr || blob == nullptr) return refuse(404);
    if (request_.method == "HEAD") return send_head(*blob, 0);
    if (!blob->payload) return send_head(*blob, 0) && send(blob->bytes);
    const Step step = route.kind == "storage" ? Step::storage : Step::layer;
    if (const auto status = refusal_of(step)) return refuse(*status);
    if (step == Step::layer && repository_->spec.redirects) return redirect(*blob);
    return send_layer(*blob);
  }

 private:
  Traffic& traffic() { return repository_->traffic; }
  [[nodiscard]] Fault fault() const { return repository_->spec.fault; }

  bool sleep(Duration duration) {
    lock_.unlock();
    const bool connected = peer_.sleep(duration);
    lock_.lock();
    return connected;
  }

  bool send(std::string_view bytes) {
    lock_.unlock();
    const bool connected = peer_.send(bytes);
    lock_.lock();
    return connected;
  }

  template <class Condition>
  bool hold_while(Condition condition) {
    bool connected = true;
    ++traffic().held;
    while (connected && condition()) connected = sleep(50ms);
    --traffic().held;
    return connected;
  }

  bool refuse(int status, const std::string& headers = {}) {
    ++traffic().refusals;
    return peer_.send_head(status, 0, headers);
  }

  std::optional<int> refusal_of(Step step) {
    const auto found = repository_->refusals.find(step);
    if (found == repository_->refusals.end() || found->second.times == 0) return std::nullopt;
    if (found->second.times) --*found->second.times;
    return found->second.status;
  }

  [[nodiscard]] std::string url(std::string_view kind, std::string_view object) const {
    return fmt::format("http://{}/v2/{}/{}/{}", registry_.host(), repository_->spec.name, kind,
                       object);
  }

  [[nodiscard]] bool has_login() const {
    const std::string& login = repository_->spec.login;
    return login.empty() || request_.authorization == "Basic " + base64(login);
  }

  [[nodiscard]] bool is_authorized() const {
    return repository_->spec.wants_token ? request_.authorization == "Bearer granted" : has_login();
  }

  bool challenge() {
    const std::string scheme = repository_->spec.wants_token
                                   ? fmt::format(R"(Bearer realm="{}")", url("tokens", "new"))
                                   : R"(Basic realm="test")";
    return refuse(401, "WWW-Authenticate: " + scheme + "\r\n");
  }

  bool send_token() {
    // A client with a login tries OAuth's POST first.
    if (request_.method != "GET") return peer_.send_head(405);
    if (const auto status = refusal_of(Step::token)) return refuse(*status);
    if (!has_login()) return refuse(401);
    constexpr std::string_view token = R"({"token":"granted"})";
    return peer_.send_head(200, token.size()) && send(token);
  }

  bool redirect(const Blob& layer) {
    return peer_.send_head(307, 0,
                           "Location: " + url("storage", layer.digest) + "?signature=x\r\n");
  }

  bool send_head(const Blob& blob, Bytes start) {
    const std::size_t size = blob.bytes.size();
    std::string headers = fmt::format("Content-Type: {}\r\nDocker-Content-Digest: {}\r\n",
                                      blob.media_type, blob.digest);
    const bool is_partial =
        blob.payload && !request_.range.empty() && fault() != Fault::ignores_range;
    if (!is_partial) return peer_.send_head(200, size, headers);
    headers += fmt::format("Content-Range: bytes {}-{}/{}\r\n", start, size - 1, size);
    return peer_.send_head(206, size - start, headers);
  }

  bool send_layer(const Blob& layer) {
    Bytes start = range_start(request_.range);
    ++traffic().layer_requests;
    if (start > 0) ++traffic().range_requests;
    if (start >= std::ssize(layer.bytes)) return refuse(416);
    if (const auto status = request_.range.empty() ? std::nullopt : refusal_of(Step::range))
      return refuse(*status);
    if (fault() == Fault::ignores_range) start = 0;
    if (fault() == Fault::compresses && start == 0) return send_compressed(layer);
    const Instant warm_at = now() + repository_->spec.delay;
    const auto cold = [&] { return fault() == Fault::slow_first_byte && now() < warm_at; };

    ++traffic().downloading;
    const bool sent = hold_while(cold) && send_head(layer, start) && send_body(layer, start);
    --traffic().downloading;
    return sent;
  }

  bool send_compressed(const Blob& layer) {
    const Blob encoded{.bytes = gzip(layer.bytes, 1)};
    return peer_.send_head(200, encoded.bytes.size(), "Content-Encoding: gzip\r\n") &&
           send_body(encoded, 0);
  }

  bool send_body(const Blob& layer, Bytes offset) {
    const bool first_request = repository_->requested.insert(&layer).second;
    const Bytes size = std::ssize(layer.bytes);
    std::string corrupted;
    if (first_request && fault() == Fault::corrupt_once) {
      corrupted = layer.bytes;
      corrupted[size / 2] ^= 1;
    }
    const std::string_view bytes = corrupted.empty() ? layer.bytes : corrupted;
    const auto reached = [&](double share) {
      return static_cast<double>(offset) >= share * static_cast<double>(size);
    };
    const auto struck_by = [&](Fault kind) { return fault() == kind && reached(1.0 / 3); };
    const auto blocked = [&] {
      return struck_by(Fault::stall) || (first_request && struck_by(Fault::stall_once)) ||
             reached(repository_->gate.value_or(1));
    };
    while (offset < size) {
      if (first_request && struck_by(Fault::reset_once)) return peer_.reset();
      if (!hold_while(blocked)) return false;
      const Bytes chunk = std::min(chunk_size(), size - offset);
      if (!pace(chunk) || !send(bytes.substr(offset, chunk))) return false;
      offset += chunk;
      traffic().layer_bytes += chunk;
    }
    return true;
  }

  [[nodiscard]] Bytes own_rate() const {
    return fault() == Fault::trickle ? trickle_rate : registry_.link_.connection_rate;
  }

  // Small enough that even the slowest stream sends several times a second.
  [[nodiscard]] Bytes chunk_size() const {
    Bytes size = 64 * kibibyte;
    for (const Bytes rate : {registry_.link_.rate, repository_->rate, own_rate()}) {
      if (rate > 0) size = std::min(size, rate / 20 + 1);
    }
    return size;
  }

  bool pace(Bytes chunk) {
    const Instant due = std::max({registry_.pacer_.book(chunk, registry_.link_.rate),
                                  repository_->pacer.book(chunk, repository_->rate),
                                  pacer_.book(chunk, own_rate())});
    return sleep(due - now());
  }

  Registry& registry_;
  const HttpRequest& request_;
  HttpPeer& peer_;
  std::unique_lock<std::mutex> lock_;
  Repository* repository_ = nullptr;
  Pacer pacer_;
};

Instant Registry::Pacer::book(Bytes size, Bytes rate) {
  if (rate == 0) return now();
  // A thread that woke late may catch up, but an idle link saves no more than this.
  constexpr auto credit = 10ms;
  free_at = std::max(free_at, now() - credit) + Duration{1s} * size / rate;
  return free_at;
}

ImageSpec sized_image(const std::string& name, Bytes size, Fault fault) {
  return {.name = name, .content = {.layers = own_layers(name, size)}, .fault = fault};
}

Registry::Registry(Link link)
    : link_{link}, server_{[this](const HttpRequest& request, HttpPeer& peer) {
        return Exchange{*this, request, peer}.answer();
      }} {}

std::string Registry::add(const ImageSpec& spec) {
  const std::lock_guard lock{mutex_};
  Repository& repository = repositories_[spec.name];
  repository.spec = spec;
  repository.image = catalogue_.build(spec.content);
  return reference(spec.name);
}

std::string Registry::host() const {
  return fmt::format("127.0.0.1:{}", server_.port());
}

std::string Registry::reference(const std::string& name) const {
  return fmt::format("{}/{}:{}", host(), name, tag);
}

BuiltImage Registry::image(const std::string& name) const {
  const std::lock_guard lock{mutex_};
  return repositories_.at(name).image;
}

Traffic Registry::traffic(const std::string& name) const {
  const std::lock_guard lock{mutex_};
  const auto found = repositories_.find(name);
  return found == repositories_.end() ? Traffic{} : found->second.traffic;
}

void Registry::set_fault(const std::string& name, Fault fault) {
  const std::lock_guard lock{mutex_};
  repositories_.at(name).spec.fault = fault;
}

void Registry::refuse(const std::string& name, Step step, Refusal refusal) {
  const std::lock_guard lock{mutex_};
  repositories_.at(name).refusals[step] = refusal;
}

void Registry::set_login(const std::string& name, const std::string& login) {
  const std::lock_guard lock{mutex_};
  repositories_.at(name).spec.login = login;
}

void Registry::limit_link(Bytes rate) {
  const std::lock_guard lock{mutex_};
  link_.rate = rate;
}

void Registry::limit_rate(const std::string& name, Bytes rate) {
  const std::lock_guard lock{mutex_};
  repositories_.at(name).rate = rate;
}

void Registry::close_gate(const std::string& name, double share) {
  const std::lock_guard lock{mutex_};
  repositories_.at(name).gate = share;
}

void Registry::open_gate(const std::string& name) {
  const std::lock_guard lock{mutex_};
  repositories_.at(name).gate.reset();
}

void Registry::reset() {
  const std::lock_guard lock{mutex_};
  for (auto& [name, repository] : repositories_) {
    Traffic& traffic = repository.traffic;
    traffic = Traffic{.downloading = traffic.downloading, .held = traffic.held};
    repository.requested.clear();
  }
}

}  // namespace pulld::test
