#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "api.hpp"

namespace pulld::runtime {

// The ingests that a pull's next attempt would resume.
struct IngestsToEmpty {
  std::string lease;  // The pull's own.
  // A lease lists an ingest only once its pull has opened it. These two name the others.
  std::vector<std::string> earlier_leases;
  std::set<std::string> layers;
};

// Empties them, except those that a pull is writing, and tells `done` which it emptied.
void empty_ingests(boost::asio::io_context& io, Containerd& containerd, IngestsToEmpty which,
                   std::function<void(const Refs&)> done);

}  // namespace pulld::runtime
