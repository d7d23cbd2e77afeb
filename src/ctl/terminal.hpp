#pragma once

#include <cstddef>
#include <string_view>

#include "table.hpp"

namespace pulld::ctl {

// What standard output is now. Honours NO_COLOR, and treats TERM=dumb as a pipe.
Screen current_screen();

// Both flush, and throw a Failure if standard output does not take the text.
void print(const Lines& lines);
void print(std::string_view text);

// One line on standard error, made printable.
void complain(std::string_view message);

// Lines at the bottom of a terminal that are redrawn in place. It changes no terminal mode, so
// Ctrl-C leaves nothing to restore.
class LiveLines {
 public:
  // No line may be wider than the screen. Those that do not fit its height are counted instead.
  void show(Lines lines);

 private:
  std::size_t shown_ = 0;
  std::size_t columns_ = 0;
};

}  // namespace pulld::ctl
