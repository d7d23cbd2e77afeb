#include "pulld/telemetry/log.hpp"

#include <spdlog/pattern_formatter.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <nlohmann/json.hpp>

#include "log_output.hpp"
#include "pulld/base/limits.hpp"
#include "pulld/base/overloaded.hpp"
#include "pulld/base/redact.hpp"
#include "pulld/base/text.hpp"

namespace pulld::telemetry::log {
namespace {

using config::LogFormat;
using config::LogLevel;

struct Severity {
  spdlog::level::level_enum level;
  std::string_view journal_prefix;
};

Severity severity_of(LogLevel level) {
  if (level == LogLevel::debug) return {spdlog::level::debug, "<7>"};
  if (level == LogLevel::info) return {spdlog::level::info, "<6>"};
  if (level == LogLevel::warning) return {spdlog::level::warn, "<4>"};
  return {spdlog::level::err, "<3>"};
}

// The variable alone is not enough: it is inherited by processes whose output goes elsewhere.
bool writes_to_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat file {};
  return stream != nullptr && ::fstat(STDERR_FILENO, &file) == 0 &&
         stream == fmt::format("{}:{}", file.st_dev, file.st_ino);
}

// Cut after escaping too, so that no line grows to where journald would split it.
std::string one_line(std::string_view text) {
  constexpr std::size_t longest = 2 * limits::shown_text_bytes;
  return abridge(printable(abridge(text, longest)), longest);
}

// The line is valid UTF-8 already. A JSON string is also a logfmt string.
std::string in_quotes(const std::string& line) {
  return nlohmann::json(line).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string format_field(const Field& field, LogFormat format) {
  const bool json = format == LogFormat::json;
  const std::string value = std::visit(
      Overloaded{
          [json](const std::string& text) {
            const std::string line = one_line(text);
            const bool bare = !json && !line.empty() && line.find_first_of(" \"=\\") == line.npos;
            return bare ? line : in_quotes(line);
          },
          [json](Duration duration) {
            return json ? fmt::format("{:.3f}", to_seconds(duration)) : format_elapsed(duration);
          },
          [](auto scalar) { return fmt::format("{}", scalar); },
      },
      field.value);
  return json ? fmt::format(",\"{}\":{}", field.key, value)
              : fmt::format(" {}={}", field.key, value);
}

class Logger {
 public:
  // Never destroyed, as other threads may log during exit, and as LogOutput requires.
  static Logger& instance() {
    static auto* const logger = new Logger;
    return *logger;
  }

  void configure(LogFormat format, LogLevel level) {
    const std::lock_guard lock{mutex_};
    format_ = format;
    threshold_ = level;
    journal_ = writes_to_journal();
    if (format == LogFormat::json) {
      layout_.set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})");
    } else {
      layout_.set_pattern(journal_ ? "%v" : "%Y-%m-%dT%H:%M:%S.%eZ %-7l %v");
    }
  }

  void write(LogLevel level, std::string_view message, const Fields& fields) {
    if (level < threshold_) return;
    const std::lock_guard lock{mutex_};
    if (unreported_drops_ > 0 &&
        emit(LogLevel::warning, "log lines were dropped", {{"lines", unreported_drops_}})) {
      unreported_drops_ = 0;
    }
    if (unreported_drops_ > 0 || !emit(level, message, fields)) {
      ++unreported_drops_;
      ++dropped_;
    }
  }

  void flush() { output_.flush(std::chrono::seconds{1}); }

  [[nodiscard]] std::uint64_t dropped() const { return dropped_; }

 private:
  Logger() {
    configure(LogFormat::text, LogLevel::info);
    // Without room for the handler, only the last lines before exit are at risk.
    static_cast<void>(std::atexit(log::flush));
  }

  bool emit(LogLevel level, std::string_view message, const Fields& fields) {
    std::string body = one_line(message);
    if (format_ == LogFormat::json) body = "\"message\":" + in_quotes(body);
    for (const Field& field : fields) body += format_field(field, format_);

    const Severity severity = severity_of(level);
    spdlog::memory_buf_t line;
    if (journal_) line.append(severity.journal_prefix);
    layout_.format(spdlog::details::log_msg{"", severity.level, body}, line);
    return output_.write({line.data(), line.size()});
  }

  LogOutput output_;
  std::atomic<LogLevel> threshold_ = LogLevel::info;
  std::atomic<std::uint64_t> dropped_ = 0;
  std::mutex mutex_;  // Guards the rest.
  LogFormat format_ = LogFormat::text;
  bool journal_ = false;
  spdlog::pattern_formatter layout_{spdlog::pattern_time_type::utc};
  std::uint64_t unreported_drops_ = 0;
};

}  // namespace

void configure(LogFormat format, LogLevel level) {
  Logger::instance().configure(format, level);
}

void debug(std::string_view message, const Fields& fields) {
  Logger::instance().write(LogLevel::debug, message, fields);
}

void info(std::string_view message, const Fields& fields) {
  Logger::instance().write(LogLevel::info, message, fields);
}

void warning(std::string_view message, const Fields& fields) {
  Logger::instance().write(LogLevel::warning, message, fields);
}

void error(std::string_view message, const Fields& fields) {
  Logger::instance().write(LogLevel::error, message, fields);
}

void flush() {
  Logger::instance().flush();
}

std::uint64_t dropped_lines() {
  return Logger::instance().dropped();
}

}  // namespace pulld::telemetry::log
