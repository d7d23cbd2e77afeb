#pragma once

#include "pulld/base/units.hpp"

namespace pulld::watch {

Duration random_between(Duration least, Duration most);

// Delays that double up to a cap. Each is drawn from the upper half of its range, so that nodes
// that failed together do not come back together.
class Backoff {
 public:
  Backoff(Duration first, Duration longest) : first_{first}, longest_{longest}, next_{first} {}

  Duration next();
  void reset() { next_ = first_; }

 private:
  Duration first_;
  Duration longest_;
  Duration next_;
};

}  // namespace pulld::watch
