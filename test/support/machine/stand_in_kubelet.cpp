// Machine::install_stand_in_kubelet() says what this does. It has to run on a bare distribution,
// which has no gRPC, so it writes the few HTTP/2 frames of its one call itself.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

constexpr std::string_view pulld_socket = "/run/pulld/pulld.sock";

enum class Frame : char { data = 0, headers = 1, settings = 4, goaway = 7 };
constexpr char end_stream = 1;
constexpr char end_headers = 4;

bool names_pulld(const fs::path& path) {
  if (fs::is_directory(path)) {
    for (const auto& entry : fs::directory_iterator{path}) {
      if (names_pulld(entry.path())) return true;
    }
    return false;
  }
  std::ifstream file{path};
  return std::string{std::istreambuf_iterator<char>{file}, {}}.find(pulld_socket) !=
         std::string::npos;
}

bool uses_pulld(const std::vector<std::string>& flags) {
  for (std::size_t index = 0; index < flags.size(); ++index) {
    const std::string& flag = flags[index];
    if (flag.ends_with(pulld_socket)) return true;
    if (!flag.starts_with("--config")) continue;
    const std::size_t equals = flag.find('=');
    if (names_pulld(equals == std::string::npos ? flags.at(index + 1) : flag.substr(equals + 1))) {
      return true;
    }
  }
  return false;
}

// Every payload here is shorter than 256 bytes.
std::string frame(Frame type, char flags, char stream, const std::string& payload) {
  return "\0\0"s + static_cast<char>(payload.size()) + static_cast<char>(type) + flags + "\0\0\0"s +
         stream + payload;
}

std::string header(const std::string& name, const std::string& value) {
  return "\0"s + static_cast<char>(name.size()) + name + static_cast<char>(value.size()) + value;
}

std::string first_call() {
  const std::string headers = header(":method", "POST") + header(":scheme", "http") +
                              header(":path", "/runtime.v1.ImageService/ImageFsInfo") +
                              header(":authority", "localhost") +
                              header("content-type", "application/grpc") + header("te", "trailers");
  const std::string empty_message(5, '\0');
  return "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(Frame::settings, 0, 0, "") +
         frame(Frame::headers, end_headers, 1, headers) +
         frame(Frame::data, end_stream, 1, empty_message);
}

bool receive(int socket, std::string& bytes) {
  return bytes.empty() || ::recv(socket, bytes.data(), bytes.size(), MSG_WAITALL) ==
                              static_cast<ssize_t>(bytes.size());
}

void await_goodbye(int socket) {
  std::string head(9, '\0');
  while (receive(socket, head) && static_cast<Frame>(head[3]) != Frame::goaway) {
    std::size_t size = 0;
    for (const unsigned char byte : head.substr(0, 3)) size = size * 256 + byte;
    std::string payload(size, '\0');
    if (!receive(socket, payload)) return;
  }
}

// Returns when pulld ends the connection, or false at once if there is none.
bool stay_connected() {
  sockaddr_un address{.sun_family = AF_UNIX};
  pulld_socket.copy(address.sun_path, pulld_socket.size());
  const int socket = ::socket(AF_UNIX, SOCK_STREAM, 0);
  const bool connected =
      ::connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  const std::string call = first_call();
  if (connected && ::send(socket, call.data(), call.size(), MSG_NOSIGNAL) > 0) {
    await_goodbye(socket);
  }
  ::close(socket);
  return connected;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> flags{argv + 1, argv + argc};
  std::string line;
  for (const std::string& flag : flags) line += (line.empty() ? "" : " ") + flag;
  if (line == "--version") {
    std::cout << "Kubernetes v1.34.3\n";
    return 0;
  }
  if (line == "--help") {
    std::cout << "--config-dir: a directory to specify drop-ins\n";
    return 0;
  }
  // Setup runs a kubelet in this way to read its settings, of which the stand-in has none.
  if (line.find("--exit-on-lock-contention") != std::string::npos) return 1;

  std::ofstream{"/run/kubelet.flags"} << line << '\n';
  if (!uses_pulld(flags)) ::pause();
  // A kubelet exits if its image service is missing at the start, and waits for it afterwards.
  if (!stay_connected()) return 1;
  for (;;) {
    ::usleep(100'000);
    stay_connected();
  }
}
