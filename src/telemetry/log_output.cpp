#include "log_output.hpp"

#include <poll.h>
#include <pthread.h>
#include <spdlog/async.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <mutex>

#include "pulld/base/limits.hpp"

namespace pulld::telemetry {
namespace {

// About what a place in spdlog's queue takes. No line counts for less, so the queue never fills.
constexpr std::size_t least_line_bytes = 512;
constexpr std::size_t queue_places = limits::log_backlog_bytes / least_line_bytes;

// spdlog's own sink would hold stdio's lock while it is stuck, which exit() may wait for. It would
// also lose lines uncounted if standard error does not block.
void write_to_stderr(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(STDERR_FILENO, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd writable{.fd = STDERR_FILENO, .events = POLLOUT};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return;  // There is nowhere left to report it.
    }
  }
}

}  // namespace

// Counts the bytes that wait, because spdlog limits only the number of lines, and cannot wait for
// them to be written.
class LogOutput::Sink : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  bool reserve(std::size_t line_bytes) {
    const std::lock_guard lock{backlog_mutex_};
    const std::size_t backlog = backlog_bytes_ + std::max(line_bytes, least_line_bytes);
    if (backlog > limits::log_backlog_bytes) return false;
    backlog_bytes_ = backlog;
    return true;
  }

  void wait_until_empty(Duration patience) {
    std::unique_lock lock{backlog_mutex_};
    emptied_.wait_for(lock, patience, [this] { return backlog_bytes_ == 0; });
  }

 private:
  void sink_it_(const spdlog::details::log_msg& line) override {
    write_to_stderr({line.payload.data(), line.payload.size()});
    const std::lock_guard lock{backlog_mutex_};
    backlog_bytes_ -= std::max(line.payload.size(), least_line_bytes);
    if (backlog_bytes_ == 0) emptied_.notify_all();
  }
  void flush_() override {}

  std::mutex backlog_mutex_;
  std::condition_variable emptied_;
  std::size_t backlog_bytes_ = 0;
};

LogOutput::LogOutput() : sink_{std::make_shared<Sink>()} {
  // The thread inherits this mask, so it takes no signal, and a closed pipe is only an error.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  thread_ = std::make_shared<spdlog::details::thread_pool>(
      queue_places, 1, [] { pthread_setname_np(pthread_self(), "spdlog"); });
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  logger_ = std::make_shared<spdlog::async_logger>("pulld", sink_, thread_,
                                                   spdlog::async_overflow_policy::overrun_oldest);
}

bool LogOutput::write(std::string_view line) {
  if (!sink_->reserve(line.size())) return false;
  logger_->log(spdlog::level::info, spdlog::string_view_t{line.data(), line.size()});
  return true;
}

void LogOutput::flush(Duration patience) {
  sink_->wait_until_empty(patience);
}

}  // namespace pulld::telemetry
