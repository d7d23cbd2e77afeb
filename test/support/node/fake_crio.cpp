#include "support/node/fake_crio.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <fstream>
#include <functional>
#include <future>
#include <stdexcept>

#include "pulld/image/manifest.hpp"
#include "pulld/image/reference.hpp"
#include "support/cri_client.hpp"
#include "support/net.hpp"
#include "support/wire.hpp"

namespace pulld::test {
namespace {

// One repository, as one call reads it. A failure throws, in CRI-O's words.
struct Source {
  const RuntimeCall& call;
  image::Reference image;
  std::string authorization;

  // `take` is called once the headers have come, and then with each piece of the body.
  void get(const std::string& path, const std::function<void(std::string_view)>& take) const {
    const Descriptor connection =
        connect_tcp(std::stoi(image.registry.substr(image.registry.find(':') + 1)));
    send_all(connection, fmt::format("GET /v2/{}/{} HTTP/1.1\r\nHost: localhost\r\n{}\r\n",
                                     image.repository, path, authorization));
    std::string head;
    while (head.find("\r\n\r\n") == std::string::npos) head += receive(connection);
    check_status(std::stoi(head.substr(head.find(' '))));
    long left = std::stol(head.substr(head.find("Content-Length: ") + 16));
    for (std::string piece = head.substr(head.find("\r\n\r\n") + 4);; piece = receive(connection)) {
      take(piece);
      left -= std::ssize(piece);
      if (left == 0) return;
    }
  }

  [[nodiscard]] std::string receive(const Descriptor& connection) const {
    pollfd watch{.fd = connection.get(), .events = POLLIN};
    do {
      if (!call.open()) throw std::runtime_error{"context canceled"};
    } while (::poll(&watch, 1, 10) == 0);
    std::string piece(64 * kibibyte, '\0');
    const ssize_t size = ::read(connection.get(), piece.data(), piece.size());
    if (size <= 0) throw std::runtime_error{"unexpected EOF"};
    return piece.substr(0, size);
  }

  static void check_status(int status) {
    if (status == 200) return;
    if (status == 401) throw std::runtime_error{"authentication required"};
    throw std::runtime_error{status >= 500
                                 ? fmt::format("received unexpected HTTP status: {} -", status)
                                 : fmt::format(R"(StatusCode: {}, "")", status)};
  }

  [[nodiscard]] image::Manifest manifest() const {
    std::string text;
    try {
      get("manifests/" + image.tag, [&text](std::string_view piece) { text += piece; });
    } catch (const std::runtime_error& error) {
      throw std::runtime_error{
          fmt::format("initializing source docker://{}: reading manifest {} in {}/{}: {}",
                      image.name, image.tag, image.registry, image.repository, error.what())};
    }
    return image::parse_manifest(text).value();
  }

  void stage(const std::string& digest, const Path& file) const {
    std::ofstream out;
    try {
      get("blobs/" + digest, [&](std::string_view piece) {
        if (!out.is_open()) out.open(file);
        if (!(out << piece).flush()) throw std::runtime_error{"no space left on device"};
      });
    } catch (const std::runtime_error& error) {
      throw std::runtime_error{
          out.is_open() ? fmt::format("writing blob: storing blob to file: {}", error.what())
                        : fmt::format("reading blob {}: fetching blob: {}", digest, error.what())};
    }
  }

  // A layer that fails does not stop the others.
  void copy_to(const Path& folder) const {
    std::vector<std::future<void>> layers;
    const auto file = [&folder](std::size_t index) { return folder / std::to_string(index + 1); };
    for (const image::Layer& layer : manifest().layers) {
      layers.push_back(
          std::async(std::launch::async, &Source::stage, this, layer.digest, file(layers.size())));
    }
    for (std::size_t index = 0; index < layers.size(); ++index) {
      layers[index].get();
      (void)read_file(file(index));
    }
  }
};

}  // namespace

std::string login_file(const std::string& pod_namespace, const std::string& repository) {
  const std::string digest = digest_of(repository);
  return pod_namespace + '-' + digest.substr(digest.find(':') + 1) + ".json";
}

FakeCrio::FakeCrio(std::string registry_host, CrioOptions options, const Path& dir)
    : registry_host_{std::move(registry_host)},
      options_{std::move(options)},
      auth_dir_{dir / "auth"},
      policy_dir_{dir / "policies"},
      grpc_{dir / "grpc.sock"},
      listener_{listen_unix(options_.socket)} {
  grpc_.always("/runtime.v1.RuntimeService/Version",
               success(wire::field(2, "cri-o") + wire::field(3, "1.34.0")));
  grpc_.on(image_method("PullImage"), [this](const RuntimeCallPtr& call) {
    const std::lock_guard lock{mutex_};
    pulls_.emplace_back([this, call] { pull(*call); });
    return std::nullopt;
  });
  grpc_.on(image_method("ImageStatus"), [this](const RuntimeCallPtr& call) {
    const std::lock_guard lock{mutex_};
    const bool found = images_.contains(call->image());
    return success(found ? wire::field(1, wire::field(1, "id-of-" + call->image())) : "");
  });
  acceptor_ = std::jthread{[this] { accept_all(); }};
}

FakeCrio::~FakeCrio() {
  ::shutdown(listener_.get(), SHUT_RDWR);
  grpc_.stop();
  pulls_.clear();
}

void FakeCrio::accept_all() {
  std::list<Descriptor> clients;
  std::list<std::jthread> threads;
  while (Descriptor client{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
    threads.emplace_back([this, &own = clients.emplace_back(std::move(client))] {
      serve(own);
      ::shutdown(own.get(), SHUT_RDWR);
    });
  }
  for (const Descriptor& client : clients) ::shutdown(client.get(), SHUT_RDWR);
}

void FakeCrio::serve(const Descriptor& client) const {
  std::array<char, 16 * kibibyte> block{};
  if (::recv(client.get(), block.data(), 1, MSG_PEEK) <= 0) return;
  if (block[0] == 'G') {
    const std::string config = fmt::format(
        "[crio.image]\nbig_files_temporary_dir = '{}'\nnamespaced_auth_dir = '{}'\n"
        "signature_policy_dir = '{}'\n",
        options_.temporary_dir_name.string(), auth_dir_.string(), policy_dir_.string());
    send_all(client,
             fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{}", config.size(), config));
    receive_all(client);
    return;
  }
  const Descriptor server = connect_unix(grpc_.socket());
  std::array<pollfd, 2> ends{{{client.get(), POLLIN}, {server.get(), POLLIN}}};
  while (server && ::poll(ends.data(), ends.size(), -1) > 0) {
    const bool from_client = ends[0].revents != 0;
    const ssize_t size = ::read((from_client ? client : server).get(), block.data(), block.size());
    if (size <= 0 ||
        !send_all(from_client ? server : client, {block.data(), static_cast<std::size_t>(size)})) {
      return;
    }
  }
}

std::string FakeCrio::take_login(const RuntimeCall& call, const std::string& repository) const {
  const std::string pod_namespace = wire::get(wire::get(wire::get(call.request, 3), 1), 3);
  const Path file = auth_dir_ / login_file(pod_namespace, repository);
  const std::string text = read_file(file);
  if (!std::filesystem::remove(file)) return {};
  const auto end = text.rfind('"');
  const auto start = text.rfind('"', end - 1) + 1;
  return "Authorization: Basic " + text.substr(start, end - start) + "\r\n";
}

void FakeCrio::pull(RuntimeCall& call) {
  const std::string name =
      image::is_short_name(call.image()) ? registry_host_ + '/' + call.image() : call.image();
  Source source{.call = call, .image = image::parse_reference(name).value()};
  source.authorization = take_login(call, source.image.registry + '/' + source.image.repository);
  std::string folder = options_.temporary_dir / "container_images_storageXXXXXX";
  Reply reply = pulled(name);
  try {
    source.copy_to(::mkdtemp(folder.data()));
    const std::lock_guard lock{mutex_};
    images_.insert(name);
  } catch (const std::runtime_error& error) {
    reply = failure(Code::unknown,
                    fmt::format("unable to pull image or OCI artifact: pull image err: {}; "
                                "artifact err: provided artifact is a container image",
                                error.what()));
  }
  std::filesystem::remove_all(folder);
  call.answer(std::move(reply));
}

}  // namespace pulld::test
