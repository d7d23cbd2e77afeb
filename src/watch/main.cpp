#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <variant>

#include "command_line.hpp"
#include "service.hpp"

namespace pulld::watch {
namespace {

// A core would hold credentials. The limit alone does not stop one that is piped to a collector.
void forbid_core_dumps() {
  const rlimit none{};
  ::setrlimit(RLIMIT_CORE, &none);
  ::prctl(PR_SET_DUMPABLE, 0);
}

// Left alone, glibc raises this threshold after one huge pod, and then keeps such memory for good.
void return_large_blocks() {
  ::mallopt(M_MMAP_THRESHOLD, 128 * 1024);
}

}  // namespace
}  // namespace pulld::watch

int main(int argc, char** argv) {
  using namespace pulld::watch;
  const auto parsed = parse_command_line(argc, argv);
  if (const auto* exit = std::get_if<Exit>(&parsed)) return exit->code;
  forbid_core_dumps();
  return_large_blocks();
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  serve(std::get<Options>(parsed));
}
