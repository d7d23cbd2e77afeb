#include "terminal.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "failure.hpp"
#include "pulld/base/text.hpp"

namespace pulld::ctl {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

winsize window() {
  winsize size{};
  // A serial console reports no size.
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) {
    return {.ws_row = 24, .ws_col = 80};
  }
  return size;
}

}  // namespace

Screen current_screen() {
  if (::isatty(STDOUT_FILENO) == 0 || environment("TERM") == "dumb") return {};
  return {.columns = window().ws_col, .colour = environment("NO_COLOR").empty()};
}

void print(std::string_view text) {
  if (!(std::cout << text << std::flush)) {
    throw Failure{Exit::failed, "cannot write to standard output"};
  }
}

void print(const Lines& lines) {
  std::string text;
  for (const std::string& line : lines) text.append(line).append("\n");
  print(text);
}

void complain(std::string_view message) {
  std::cerr << "pullctl: " + printable(message) + "\n";
}

void LiveLines::show(Lines lines) {
  const winsize size = window();
  const std::size_t room = std::max<std::size_t>(size.ws_row, 2) - 1;
  if (lines.size() > room) {
    const std::size_t hidden = lines.size() - room + 1;
    lines.resize(room);
    lines.back() = fit(fmt::format("... and {} more lines", hidden), size.ws_col);
  }

  std::string frame = "\r";
  if (shown_ > 0) {
    // A resize rewraps the old lines, so nobody knows any more where they begin.
    frame += size.ws_col == columns_ ? fmt::format("\x1b[{}A", shown_) : "\x1b[H\x1b[J";
  }
  // Erasing after a full line would take its last character with it.
  for (const std::string& line : lines) frame.append("\x1b[K").append(line).append("\n");
  print(frame + "\x1b[J");
  shown_ = lines.size();
  columns_ = size.ws_col;
}

}  // namespace pulld::ctl
